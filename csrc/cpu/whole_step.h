// The end of a step whose gradient has been gathered whole: each group of tensors has its own coefficients, some are
// frozen, and the gradient may be clipped.
#pragma once

#include "cpu/parameters.h"
#include "host/arena.h"

namespace oe::inline OE_TARGET {

// Some units of one tensor, as contiguous rows of `width` vectors. core/update.h says what a unit is.
template <class V>
struct Stretch {
  int tensor;
  const Parameters<V>* sections;
  V* weights;
  int64_t rows;
  int width;
  int first;  // the vectors of each row that earlier stretches hold
  int units;  // of the whole tensor

  [[nodiscard]] OE_INLINE V* gradient() const { return sections->gradient_of(weights); }
};

template <class V, bool kLanesAreRuns>
class WholeStep {
  using T = ScalarOf<V>;

 public:
  explicit WholeStep(const GroupShape& shape)
      : program_(*shape.net.program),
        groups_(shape.optimizer != nullptr ? count_groups(*shape.optimizer) : 1, [](int) { return GroupState{}; }),
        group_of_(program_.tensors.count,
                  [&](int tensor) { return shape.optimizer != nullptr ? group_of(*shape.optimizer, tensor) : 0; }),
        clips_(shape.optimizer != nullptr && shape.optimizer->clip_norm.data != nullptr) {}

  [[nodiscard]] OE_INLINE Update<V>& update(int group) const { return groups_[group].update; }
  [[nodiscard]] OE_INLINE const Update<V>& update_of(int tensor) const { return update(group_of_[tensor]); }

  // In any lane. The gradient of a tensor that doesn't is never read.
  [[nodiscard]] OE_INLINE bool learns(int tensor) const {
    return tensor != kAbsent && (groups_[group_of_[tensor]].frozen == 0 || groups_[group_of_[tensor]].learning != 0);
  }
  [[nodiscard]] OE_INLINE bool learns(const Op& op) const { return learns(op.weight) || learns(op.bias); }
  [[nodiscard]] OE_INLINE int first_learning_op() const { return first_learning_op_; }

  // True if the gradient section may hold what was never read, and so must be cleared.
  bool restrain(int lane, const Optimizer& optimizer, int64_t run) {
    bool had_frozen = false;
    for (int index = 0; index < count_groups(optimizer); ++index) {
      GroupState& group = groups_[index];
      const unsigned bit = 1U << lane;
      const bool freezes = is_frozen(group_at(optimizer, index), run);
      had_frozen = had_frozen || (group.frozen != 0 && group.learning == 0);
      group.frozen = freezes ? group.frozen | bit : group.frozen & ~bit;
      group.learning = freezes ? group.learning & ~bit : group.learning | bit;
    }
    const auto clip_norm = static_cast<T>(value_or(optimizer.clip_norm, run, infinity<double>()));
    if constexpr (kLanesAreRuns) {
      scalars(&clip_norm_)[lane] = clip_norm;
    } else {
      clip_norm_ = splat<V>(clip_norm);
    }
    first_learning_op_ = 0;
    while (first_learning_op_ < program_.ops.count && !learns(program_.ops[first_learning_op_])) ++first_learning_op_;
    return had_frozen;
  }

  // The gradient's factor. for_each_stretch(tensor, use) calls use(stretch) in rising units.
  template <class ForEachStretch>
  [[nodiscard]] V prepare(ForEachStretch for_each_stretch) const {
    V partial_sums[kSumVectors] = {};
    for (int tensor = 0; tensor < program_.tensors.count; ++tensor) {
      const unsigned frozen = groups_[group_of_[tensor]].frozen;
      if (!learns(tensor) || (frozen == 0 && !clips_)) continue;
      for_each_stretch(tensor, [&](const Stretch<V>& stretch) {
        if (frozen != 0) clear_lanes(stretch, frozen);
        if (clips_) add_squares(stretch, partial_sums);
      });
    }
    if (!clips_) return constant<V>(1);
    V total{};
    for (int k = 0; k < kSumsOfSquares; ++k) {
      if constexpr (kLanesAreRuns) {
        total += partial_sums[k];
      } else {
        total += splat<V>(scalars(partial_sums)[k]);
      }
    }
    return clipping_factor(clip_norm_, total);
  }

  OE_INLINE void apply(const Stretch<V>& stretch, V factor) const {
    stretch.sections->update_from(update_of(stretch.tensor), factor, stretch.gradient(), stretch.weights,
                                  stretch.rows * stretch.width);
  }

 private:
  static constexpr int kSumVectors = kLanesAreRuns ? kSumsOfSquares : kSumsOfSquares / kLanes<T>;

  struct GroupState {
    Update<V> update;
    unsigned frozen;  // a bit for each lane
    unsigned learning;
  };

  static void clear_lanes(const Stretch<V>& stretch, unsigned lanes) {
    const auto is_cleared = from_lanes<T>([&](int lane) { return static_cast<T>(lanes >> lane & 1); }) > T{0};
    V* gradient = stretch.gradient();
    for (int64_t k = 0; k < stretch.rows * stretch.width; ++k) gradient[k] = is_cleared ? V{} : gradient[k];
  }

  static __attribute__((noinline)) void add_squares(const Stretch<V>& stretch, V* partial_sums) {
    for (int first = 0; first < stretch.width; first += kMostColumns) {
      const int count = lesser(kMostColumns, stretch.width - first);
      V sums[kMostColumns];
      tiling::with_constant<kMostColumns>(count, [&]<class Width>(Width) OE_INLINE_LAMBDA {
        V chains[Width::kInt] = {};
        const V* row = stretch.gradient() + first;
        for (int64_t r = 0; r < stretch.rows; ++r, row += stretch.width) {
          OE_UNROLL
          for (int c = 0; c < Width::kInt; ++c) chains[c] = fma(row[c], row[c], chains[c]);
        }
        OE_UNROLL
        for (int c = 0; c < Width::kInt; ++c) sums[c] = chains[c];
      });
      for (int c = 0; c < count; ++c) {
        const int vector = stretch.first + first + c;
        if constexpr (!kLanesAreRuns) sums[c] = first_lanes<T>(stretch.units - vector * kLanes<T>) ? sums[c] : V{};
        partial_sums[vector % kSumVectors] += sums[c];
      }
    }
  }

  const Program& program_;
  Array<GroupState> groups_;
  Array<int> group_of_;
  bool clips_;
  int first_learning_op_ = 0;
  V clip_norm_{};
};

}  // namespace oe::inline OE_TARGET
