// What the API asks of a back end for runs that the caller steps. Everything on the host arrives validated.
#pragma once

#include <orderengine/orderengine.h>

#include "core/bounds.h"
#include "core/optimizer.h"
#include "core/problem.h"

namespace oe {

// Absent moments are zero, and absent counts those of a fresh run.
template <class T>
struct StateIn {
  PerRun<T> weights;
  PerRun<T> moments[kMostMoments];
  PerRun<int64_t> steps_taken;
  PerRun<int64_t> diverged_at;
};

// Contiguous rows on the host. The weights and the counts are always there.
template <class T>
struct StateOut {
  T* weights;
  T* moments[kMostMoments];
  int64_t* steps_taken;
  int64_t* diverged_at;
};

// Which examples are there; all of them if `data` is null.
struct Mask {
  const uint8_t* data;
  int64_t run_stride;
  int64_t example_stride;  // 0 or 1
};

// An array on a GPU, whose values only the back end can check without waiting for it.
struct Unchecked {
  oe_array array;  // with no rows if there is none
  Bounds bounds;
};

// How a run's training loss departs from the plain mean. Either may be null.
template <class T>
struct Objective {
  PerRun<T> example_weights;  // a row a run, by the examples' numbers
  PerRun<double> label_smoothing;
};

template <class T>
struct Batch {
  Data<T> data;  // run after run
  int64_t examples_per_run;
  Mask mask;
  Loss loss;
  Unchecked unchecked[3];  // x, y and the examples' weights
  Objective<T> objective;
};

template <class T>
struct EnsembleJob {
  Network net;
  Optimizer optimizer;
  int64_t runs;
  int64_t batch_size;
  StateIn<T> state;  // on the host
  PerRun<uint64_t> dropout_seeds;
};

// It borrows the arrays of the network, the optimizer and the seeds.
template <class T>
class Ensemble {
 public:
  Ensemble() = default;
  virtual ~Ensemble() = default;
  Ensemble(const Ensemble&) = delete;
  Ensemble& operator=(const Ensemble&) = delete;

  [[nodiscard]] virtual oe_report report() const = 0;
  virtual void step(const Batch<T>& batch, double* losses) = 0;
  // With `per_run` the data has so many examples for each run, and otherwise so many in all.
  virtual void predict(const Data<T>& inputs, int64_t examples, bool per_run, T* outputs) = 0;
  // The rule, the tensors' groups and whether it clips stay the same.
  virtual void set_optimizer(const Optimizer& optimizer) = 0;
  virtual void read(int64_t first_run, int64_t runs, const StateOut<T>& out) = 0;
  virtual void read_counts(int64_t* steps_taken, int64_t* diverged_at) = 0;
  // From the first row of a state that has all the rule's moments.
  virtual void write(int64_t run, const StateIn<T>& state) = 0;
};

}  // namespace oe

namespace oe::inline OE_TARGET {

OE_INLINE bool is_present(const Mask& mask, int64_t run, int64_t example) {
  return mask.data == nullptr || mask.data[run * mask.run_stride + example * mask.example_stride] != 0;
}

// The row of a batch that fills one slot of a run's step, or -1.
OE_INLINE int64_t example_in(const Mask& mask, int64_t examples_per_run, int64_t run, int64_t slot) {
  return slot < examples_per_run && is_present(mask, run, slot) ? run * examples_per_run + slot : -1;
}

}  // namespace oe::inline OE_TARGET
