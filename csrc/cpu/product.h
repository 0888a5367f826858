// The matrix product behind the forward pass, the backward pass and the gradient.
//
// Each sum is one chain of fused multiply-adds in rising depth, as in the reference. Speed comes from running many
// chains at once: a tile of rows x columns vectors stays in registers, and a `finish` puts it to use from there.
#pragma once

#include "cpu/simd.h"

namespace oe::inline OE_TARGET {

// Without a vector multiply-add nothing is gained by large tiles, which take long to compile.
constexpr int kMostColumns = kRegisters >= 16 ? 8 : 2;

constexpr int most_rows(int columns) {
  int rows = kMostColumns;
  while (rows * columns + lesser(rows, columns) + 1 > kRegisters) --rows;
  return rows;
}

template <class E>
struct Rows {
  E* data;
  int64_t stride;

  OE_INLINE E* operator[](int64_t row) const { return data + row * stride; }
  [[nodiscard]] OE_INLINE Rows from_row(int64_t row) const { return {(*this)[row], stride}; }
  [[nodiscard]] OE_INLINE Rows from_column(int64_t column) const { return {data + column, stride}; }
};

// A factor of a product. Its entries are vectors, or numbers that stand for a vector of copies.
template <class E, bool kDepthIsContiguous>
struct Factor {
  // A few numbers from each of many rows, which no hardware prefetcher follows.
  static constexpr bool kIsScattered = !kDepthIsContiguous && sizeof(E) < kVectorBytes;

  const E* data;
  int64_t stride;

  template <class V>
  [[nodiscard]] OE_INLINE V at(int index, int64_t depth) const {
    const E entry = kDepthIsContiguous ? data[index * stride + depth] : data[depth * stride + index];
    if constexpr (sizeof(E) == sizeof(V)) {
      return entry;
    } else {
      return splat<V>(entry);
    }
  }

  OE_INLINE void skip(int count) { data += kDepthIsContiguous ? count * stride : count; }
};

// The sum runs along each row.
template <class E>
OE_INLINE Factor<E, true> along(Rows<E> rows) {
  return {rows.data, rows.stride};
}

// The sum runs down each column.
template <class E>
OE_INLINE Factor<E, false> down(Rows<E> rows) {
  return {rows.data, rows.stride};
}

template <class V, int kRows, int kColumns>
struct Tile {
  V sums[kRows][kColumns];

  template <class Use>
  OE_INLINE void for_each(Use use) const {
    OE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      OE_UNROLL
      for (int c = 0; c < kColumns; ++c) use(r, c, sums[r][c]);
    }
  }
};

namespace tiling {

// The shorter side is held in registers while the longer one streams past.
template <class V, int kRows, int kColumns, class Left, class Right>
OE_INLINE void add_terms(Tile<V, kRows, kColumns>& tile, Left left, Right right, int64_t depth) {
  constexpr bool kHoldsRight = kColumns <= kRows;
  constexpr int kHeld = kHoldsRight ? kColumns : kRows;
  constexpr int kStreamed = kHoldsRight ? kRows : kColumns;
  V held[kHeld];
  OE_UNROLL
  for (int h = 0; h < kHeld; ++h)
    held[h] = kHoldsRight ? right.template at<V>(h, depth) : left.template at<V>(h, depth);
  OE_UNROLL
  for (int s = 0; s < kStreamed; ++s) {
    V streamed = kHoldsRight ? left.template at<V>(s, depth) : right.template at<V>(s, depth);
    if constexpr (kHeld > 1) streamed = loaded_once(streamed);
    OE_UNROLL
    for (int h = 0; h < kHeld; ++h) {
      V& sum = kHoldsRight ? tile.sums[s][h] : tile.sums[h][s];
      sum = fma(streamed, held[h], sum);
    }
  }
}

// `count` tiles, each below the one before.
template <int kRows, int kColumns, class Left, class Right, class Finish>
__attribute__((noinline)) void run_tiles(int first_row, int count, int depth, Left left, Right right,
                                         const Finish& all_rows) {
  using V = typename Finish::V;
  left.skip(first_row);
  Finish finish = all_rows;
  finish.skip(first_row);
  // What the finish will need is asked for bit by bit, since most requests of a burst would be dropped.
  constexpr bool kPrefetches = requires { finish.prefetch(0); };
  constexpr int kLines = divide_up(kRows * kColumns * kVectorBytes, kCacheLineBytes);
  const int stretch = kPrefetches ? greater(depth / kLines, 8) : depth;
  [[maybe_unused]] const int lines_a_stretch = lesser(divide_up(kLines, divide_up(depth, stretch)), depth);
  // In a deep product, a dozen terms on; in a shallow one, the next tile.
  [[maybe_unused]] const int64_t left_ahead = (depth >= 48 ? 12 * left.stride : kRows) + kRows - 1;
  do {
    Tile<V, kRows, kColumns> tile{};
    int64_t term = 0;
    [[maybe_unused]] int64_t line = 0;  // NOLINT(misc-const-correctness): only prefetching advances it
    do {
      if constexpr (kPrefetches) {
        for (const int64_t end = line + lines_a_stretch; line < end; ++line) finish.prefetch(line * kCacheLineBytes);
      }
      const int64_t end = lesser<int64_t>(term + stretch, depth);
      do {
        if constexpr (Left::kIsScattered) __builtin_prefetch(left.data + term * left.stride + left_ahead);
        add_terms(tile, left, right, term);
      } while (++term < end);
    } while (kPrefetches && term < depth);
    finish(tile);
    left.skip(kRows);
    finish.skip(kRows);
  } while (--count > 0);
}

// Leaves a tile's sums in memory, row after row.
template <class Vec>
struct Spill {
  using V = Vec;
  V* to;

  OE_INLINE void skip(int /*rows*/) {}

  template <int kRows, int kColumns>
  OE_INLINE void operator()(const Tile<V, kRows, kColumns>& tile) const {
    tile.for_each([&](int r, int c, V sum) OE_INLINE_LAMBDA { to[r * kColumns + c] = sum; });
  }
};

template <int kValue>
struct Constant {
  static constexpr int kInt = kValue;
};

// Calls body(Constant<value>{}), for a value from 1 to kLargest.
template <int kLargest, class Body>
OE_INLINE void with_constant(int value, Body body) {
  [&]<int... kBelow>(std::integer_sequence<int, kBelow...>) OE_INLINE_LAMBDA {
    static_cast<void>(
        (((value == kBelow + 1 || kBelow + 1 == kLargest) && (body(Constant<kBelow + 1>{}), true)) || ...));
  }(std::make_integer_sequence<int, kLargest>{});
}

// One tile that is not full. A product has at most two, so they leave their sums in memory, and all finishes share the
// code for each height. The exceptions end the usual batches in the planner's favourite panels, of six rows.
template <int kColumns, class Left, class Right, class Finish>
OE_INLINE void run_low_tile(int row, int height, int depth, Left left, Right right, const Finish& all_rows) {
  using V = typename Finish::V;
  constexpr int kMost = most_rows(kColumns);
  if constexpr (kMost == 6 && sizeof(ScalarOf<V>) == sizeof(float)) {
    if (height == 5) return run_tiles<5, kColumns>(row, 1, depth, left, right, all_rows);
    if (height == 4) return run_tiles<4, kColumns>(row, 1, depth, left, right, all_rows);
  }
  V sums[kMost * kColumns];
  with_constant<kMost>(height, [&]<class Height>(Height) OE_INLINE_LAMBDA {
    run_tiles<Height::kInt, kColumns>(row, 1, depth, left, right, Spill<V>{sums});
  });
  Finish finish = all_rows;
  finish.skip(row);
  if constexpr (requires { finish(sums, height, kColumns); }) {
    finish(sums, height, kColumns);
  } else {
    for (int r = 0; r < height; ++r, finish.skip(1)) {
      Tile<V, 1, kColumns> one_row;
      OE_UNROLL
      for (int c = 0; c < kColumns; ++c) one_row.sums[0][c] = sums[r * kColumns + c];
      finish(one_row);
    }
  }
}

}  // namespace tiling

// `product` for one row, which is over so soon that calls would count.
template <class E, class F, class Finish>
OE_INLINE void row_product(int columns, int depth, Factor<E, true> left, Factor<F, false> right, const Finish& finish) {
  tiling::with_constant<kMostColumns>(columns, [&]<class Width>(Width) OE_INLINE_LAMBDA {
    Tile<typename Finish::V, 1, Width::kInt> tile{};
    const auto* const end = left.data + depth;
    do {
      tiling::add_terms(tile, left, right, 0);
      right.data += right.stride;
    } while (++left.data != end);
    finish(tile);
  });
}

// One row, of which only the entries at `places` are not zero.
template <class E>
struct ListedRow {
  const E* data;
  const int* places;
};

template <class E, class F, class Finish>
__attribute__((noinline)) void row_product(int columns, int listed, ListedRow<E> left, Factor<F, false> right,
                                           const Finish& finish) {
  tiling::with_constant<kMostColumns>(columns, [&]<class Width>(Width) OE_INLINE_LAMBDA {
    Tile<typename Finish::V, 1, Width::kInt> tile{};
    for (int k = 0; k < listed; ++k) tiling::add_terms(tile, Factor<E, true>{left.data, 0}, right, left.places[k]);
    finish(tile);
  });
}

// finish gets sum over k < depth of left(r, k) * right(c, k), for r < rows and c < columns <= kMostColumns.
template <class Left, class Right, class Finish>
void product(int rows, int columns, int depth, Left left, Right right, const Finish& finish) {
  tiling::with_constant<kMostColumns>(columns, [&]<class Width>(Width) OE_INLINE_LAMBDA {
    constexpr int kMost = most_rows(Width::kInt);
    const int full = rows % kMost == 0 || rows % kMost == kMost - 1 ? rows / kMost : greater(rows / kMost - 1, 0);
    if (full > 0) tiling::run_tiles<kMost, Width::kInt>(0, full, depth, left, right, finish);
    // The last two tiles share what is left evenly, since a low tile has too few chains to hide their latency.
    for (int row = full * kMost; row < rows;) {
      const int height = rows - row > kMost ? (rows - row + 1) / 2 : rows - row;
      tiling::run_low_tile<Width::kInt>(row, height, depth, left, right, finish);
      row += height;
    }
  });
}

// The same for a depth of 1, where there are no chains and `right` can stay in registers.
template <class Left, class Right, class Finish>
void outer_product(int rows, int columns, Left left, Right right, const Finish& all_rows) {
  using V = typename Finish::V;
  tiling::with_constant<kMostColumns>(columns, [&]<class Width>(Width) OE_INLINE_LAMBDA {
    Finish finish = all_rows;
    V held[Width::kInt];
    OE_UNROLL
    for (int c = 0; c < Width::kInt; ++c) held[c] = right.template at<V>(c, 0);
    for (int row = 0; row < rows; ++row, finish.skip(1)) {
      const V factor = left.template at<V>(row, 0);
      Tile<V, 1, Width::kInt> tile;
      OE_UNROLL
      for (int c = 0; c < Width::kInt; ++c) tile.sums[0][c] = factor * held[c];
      finish(tile);
    }
  });
}

}  // namespace oe::inline OE_TARGET
