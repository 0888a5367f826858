// The interface between the host's training loop and a kernel.
#pragma once

#include "core/loss.h"
#include "core/masks.h"
#include "core/problem.h"
#include "core/update.h"
#include "host/sheets.h"
#include "host/worker.h"

namespace oe {

constexpr int kMaxLanes = 16;
constexpr int kEveryLane = -1;

// The parts of a run's training state. Each has one entry a weight.
enum class Section : int32_t { kWeights, kFirstMoment, kSecondMoment, kThirdMoment, kGradient };

struct GroupShape {
  Network net;
  Rule rule;
  int batch;                             // the usual number of examples in a block, which the layout is tuned for
  int capacity;                          // the most examples in a block; at most net.block_examples
  bool accumulates;                      // into a gradient section; otherwise each step is one call of Group::step
  const Optimizer* optimizer = nullptr;  // unless it never moves; a kernel reads it only while it is made
};

// One block of examples for each lane.
template <class T>
struct Block {
  const int64_t* examples;  // of lane 0
  int64_t lane_stride;
  const int64_t* upcoming;  // a guess at the next block's `examples`, for prefetching; any numbers, or null
  int count[kMaxLanes];
  T error_scale[kMaxLanes];
  int fewest;
  int most;          // at least 1
  MaskSource masks;  // of lane 0, since no kernel with more lanes has dropout

  const T* example_weights[kMaxLanes];  // by the examples' numbers; null in every lane or in none
  bool is_smoothed;
  T kept[kMaxLanes];  // the fields of a Smoothing
  T spread[kMaxLanes];
  double* each_loss[kMaxLanes];  // if not null, `score` adds each example's loss to its entry here
};

template <class T>
OE_INLINE Smoothing<T> smoothing_in(const Block<T>& block) {
  return block.is_smoothed ? Smoothing<T>{block.kept[0], block.spread[0]} : Smoothing<T>{1, 0};
}

// Running totals, to which a kernel adds one example after another.
struct Totals {
  double loss[kMaxLanes];
  double right[kMaxLanes];
};

// One run, or one run a SIMD lane, held in a kernel's own layout.
template <class T>
class Group {
 public:
  Group();
  virtual ~Group();
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  // Copy from and to the public flat layout. `flats` has a row for each lane, or null to pass over that lane.
  virtual void load(Section section, const T* const* flats) = 0;
  virtual void store(Section section, T* const* flats) = 0;
  // Only a kernel that holds one run has it.
  virtual void store_sheets(Section section, const Sheets& layout, T* sheets);
  virtual void clear(Section section) = 0;

  virtual void set_loss(Loss loss) = 0;

  // Holds until the next call. `lane` may be kEveryLane. A lane with no examples must have idle_update().
  virtual void set_update(int lane, int group, const Update<T>& update) = 0;
  // Gives a lane what of a run's optimizer doesn't change by the step, such as its frozen tensors.
  virtual void restrain(int lane, const Optimizer& optimizer, int64_t run) = 0;

  // A whole step of one block. A lane with a weight that is not finite gets a loss that is not finite.
  virtual void step(const Data<T>& data, const Block<T>& block, Totals& totals) = 0;

  // Or else: add each block to the gradient section, then update from it, which clears it.
  virtual void accumulate(const Data<T>& data, const Block<T>& block, Totals& totals) = 0;
  virtual void apply_accumulated() = 0;

  // A forward pass with the same examples in every lane.
  virtual void score(const Data<T>& data, const Block<T>& block, bool count_right, Totals& totals) = 0;
  // `outputs` has a (count, outputs) or (count, context, outputs) array or null a lane. All lanes have the same count.
  virtual void predict(const Data<T>& data, const Block<T>& block, T* const* outputs) = 0;
};

extern template class Group<float>;
extern template class Group<double>;

// A kernel, as built for one instruction set.
template <class T>
struct Kernel {
  int lanes;
  Group<T>* (*create)(const GroupShape& shape, Worker& worker);
  void (*expand)(const Orders& orders, int64_t run, int64_t first, int64_t count, int64_t* out);
};

}  // namespace oe
