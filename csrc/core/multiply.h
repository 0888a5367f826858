// A product for matrices of any alignment and any number type: out[r][c] = sum over k of left(r, k) * right[k][c], as
// one chain of fused multiply-adds in rising k. Linear operations have the tuned cpu/product.h instead.
#pragma once

#include "core/grid.h"

namespace oe::inline OE_TARGET {

enum class From { kZero, kOut };  // where the chains start

namespace multiplying {

// A tile of kRows x kVectors sums in registers, of whose last vector `last_lanes` count.
template <int kRows, int kVectors, class V>
OE_OUT_OF_LINE void tiles(int count, int last_lanes, int depth, Entries<V> left, Grid<V> right, Grid<V> out,
                          From start) {
  constexpr int kLanes = kLanesOf<V>;
  const bool is_whole = last_lanes == kLanes;
  for (; count > 0; --count, left.data += kRows * left.index_stride, out = out.from(kRows)) {
    V sums[kRows][kVectors];
    const auto for_each = [&](auto use) OE_INLINE_LAMBDA {
      OE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        OE_UNROLL
        for (int v = 0; v < kVectors; ++v) use(sums[r][v], r, v * kLanes, v + 1 < kVectors || is_whole);
      }
    };
    if (start == From::kZero) {
      for_each([&](V& sum, int, int, bool) OE_INLINE_LAMBDA { sum = V{}; });
    } else {
      for_each([&](V& sum, int r, int c, bool whole)
                   OE_INLINE_LAMBDA { sum = whole ? out.load(r, c) : out.load_first(r, c, last_lanes); });
    }
    int64_t k = 0;
    do {
      V held[kVectors];
      OE_UNROLL
      for (int v = 0; v < kVectors; ++v) held[v] = right.load(k, v * kLanes);
      for_each([&](V& sum, int r, int c, bool) OE_INLINE_LAMBDA { sum = fma(left.at(r, k), held[c / kLanes], sum); });
    } while (++k < depth);
    for_each([&](V& sum, int r, int c, bool whole)
                 OE_INLINE_LAMBDA { whole ? out.store(r, c, sum) : out.store_first(r, c, sum, last_lanes); });
  }
}

// Rows that fill no tile take ones of half the height.
template <int kRows, int kVectors, class V>
OE_INLINE void strip(int rows, int last_lanes, int depth, Entries<V> left, Grid<V> right, Grid<V> out, From start) {
  if (rows >= kRows) tiles<kRows, kVectors>(rows / kRows, last_lanes, depth, left, right, out, start);
  if constexpr (kRows > 1) {
    const int done = rows - rows % kRows;
    left.data += done * left.index_stride;
    if (done < rows) strip<kRows / 2, kVectors>(rows - done, last_lanes, depth, left, right, out.from(done), start);
  }
}

}  // namespace multiplying

// The depth is at least 1. Of `out` it touches nothing beyond rows x columns.
template <class V>
OE_OUT_OF_LINE void multiply(int rows, int columns, int depth, Entries<V> left, Grid<V> right, Grid<V> out,
                             From start = From::kZero) {
  constexpr int kLanes = kLanesOf<V>;
  constexpr int kSums = Lanes<PlainOf<V>>::kAccumulators / Planes<V>::kCount;
  int first = 0;
  for (; first + kLanes < columns; first += 2 * kLanes) {
    multiplying::strip<kSums / 2, 2>(rows, lesser(kLanes, columns - first - kLanes), depth, left, right.from(0, first),
                                     out.from(0, first), start);
  }
  if (first >= columns) return;
  multiplying::strip<lesser(kSums, 8), 1>(rows, columns - first, depth, left, right.from(0, first), out.from(0, first),
                                          start);
}

}  // namespace oe::inline OE_TARGET
