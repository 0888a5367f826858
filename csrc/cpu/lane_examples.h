// Fetches one example for each lane, and turns their rows into vectors of runs.
#pragma once

#include "cpu/product.h"
#include "cpu/transpose.h"
#include "host/group.h"

namespace oe::inline OE_TARGET {

template <class T>
class LaneExamples {
 public:
  // A lane that has run out of examples reads example 0, and has its row cleared before it can count.
  OE_INLINE LaneExamples(const Block<T>& block, int e)
      : examples_(block.examples + e), lane_stride_(block.lane_stride) {
    if (e < block.fewest) return;
    for (int lane = 0; lane < kLanes<T>; ++lane)
      filled_[lane] = e < block.count[lane] ? examples_[lane * lane_stride_] : 0;
    examples_ = filled_;
    lane_stride_ = 1;
  }

  LaneExamples(const LaneExamples&) = delete;
  LaneExamples& operator=(const LaneExamples&) = delete;

  __attribute__((noinline)) void gather(const T* table, int64_t stride, int columns, Vector<T>* to) const {
    if (columns >= kPieceLanes<T>) return transpose_rows(table, stride, columns, to);
    tiling::with_constant<kPieceLanes<T> - 1>(
        columns, [&]<class Count>(Count) OE_INLINE_LAMBDA { shift_in<Count::kInt, T>(table, stride, to); });
  }

  OE_INLINE Vector<BitsOf<T>> labels(const int32_t* table, int64_t stride) const {
    Vector<BitsOf<T>> found;
    shift_in<1, BitsOf<T>>(table, stride, &found);
    return found;
  }

 private:
  template <int kColumns, class Entry, class E>
  OE_INLINE void shift_in(const E* table, int64_t stride, Vector<Entry>* to) const {
    Vector<Entry> columns[kColumns] = {};
    const int64_t* example = examples_ + (kLanes<T> - 1) * lane_stride_;
    OE_UNROLL
    for (int lane = kLanes<T> - 1; lane >= 0; --lane) {
      const E* row = table + *example * stride;
      OE_UNROLL
      for (int c = 0; c < kColumns; ++c) columns[c] = shifted_in(static_cast<Entry>(row[c]), columns[c]);
      if (lane > 0) example = in_register(example - lane_stride_);
    }
    OE_UNROLL
    for (int c = 0; c < kColumns; ++c) to[c] = columns[c];
  }

  __attribute__((noinline)) void transpose_rows(const T* table, int64_t stride, int columns, Vector<T>* to) const {
    const T* rows[kLanes<T>];
    OE_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane)
      rows[lane] = in_register(table + examples_[lane * lane_stride_] * stride);
    for_each_column<T>(
        columns, [&](int lane) OE_INLINE_LAMBDA { return rows[lane]; },
        [&](int c, Vector<T> column) OE_INLINE_LAMBDA { to[c] = column; });
  }

  const int64_t* examples_;
  int64_t lane_stride_;
  int64_t filled_[kLanes<T>];  // NOLINT(*-member-init): only for a block with gaps
};

}  // namespace oe::inline OE_TARGET
