// A matrix as operations see it: rows of scalars, read and written a number `V` at a time, which may be a scalar, a
// vector of neighbouring columns, or the dual of either. A dual's changes fill the second half of each row.
//
// Rows are padded, so a whole vector may be read or written at any column. Padding may hold anything, and never reaches
// a real column.
#pragma once

#include "core/dual.h"
#include "core/lanes.h"

namespace oe::inline OE_TARGET {

template <class V>
constexpr int kLanesOf = Lanes<PlainOf<V>>::kCount;

constexpr int kMostLanes = 16;  // of any instruction set

template <class V>
OE_INLINE V in_every_lane(V x, int lane) {
  return Planes<V>::make(
      [&](int p) OE_INLINE_LAMBDA { return splat<PlainOf<V>>(Lanes<PlainOf<V>>::at(Planes<V>::get(x, p), lane)); });
}

// Entry (index, depth) of a product's left factor, in every lane.
template <class V>
struct Entries {
  const ScalarOf<V>* data;
  int64_t index_stride;
  int64_t depth_stride;
  int64_t plane_stride;

  [[nodiscard]] OE_INLINE V at(int64_t index, int64_t depth) const {
    return Planes<V>::make([&](int p) OE_INLINE_LAMBDA {
      return splat<PlainOf<V>>(data[index * index_stride + depth * depth_stride + p * plane_stride]);
    });
  }
};

template <class V>
struct Grid {
  using T = ScalarOf<V>;
  using L = Lanes<PlainOf<V>>;
  static constexpr int kPlanes = Planes<V>::kCount;

  T* data;
  int64_t stride;

  // Takes rows x columns x kPlanes scalars.
  static OE_INLINE Grid over(T* memory, int64_t columns) { return {memory, columns * kPlanes}; }

  [[nodiscard]] OE_INLINE T* at(int64_t row, int64_t column, int p = 0) const {
    return data + row * stride + column + p * (stride >> 1);
  }
  [[nodiscard]] OE_INLINE Grid from(int64_t row, int64_t column = 0) const { return {at(row, column), stride}; }
  [[nodiscard]] OE_INLINE Grid<PlainOf<V>> plane(int p) const { return {at(0, 0, p), stride}; }

  // As a left factor, whose sums run along each row or down each column.
  [[nodiscard]] OE_INLINE Entries<V> along() const { return {data, stride, 1, stride >> 1}; }
  [[nodiscard]] OE_INLINE Entries<V> down() const { return {data, 1, stride, stride >> 1}; }

  [[nodiscard]] OE_INLINE V in_every_lane(int64_t row, int64_t column) const { return along().at(row, column); }

  [[nodiscard]] OE_INLINE V load(int64_t row, int64_t column) const {
    return Planes<V>::make([&](int p) OE_INLINE_LAMBDA { return L::load(at(row, column, p)); });
  }

  [[nodiscard]] OE_INLINE V load_first(int64_t row, int64_t column, int count) const {
    return Planes<V>::make([&](int p) OE_INLINE_LAMBDA { return L::load_first(at(row, column, p), count); });
  }

  OE_INLINE void store(int64_t row, int64_t column, V value) const {
    L::store(at(row, column), plain(value));
    if constexpr (kPlanes == 2) L::store(at(row, column, 1), value.change);
  }

  OE_INLINE void store_first(int64_t row, int64_t column, V value, int count) const {
    L::store_first(at(row, column), plain(value), count);
    if constexpr (kPlanes == 2) L::store_first(at(row, column, 1), value.change, count);
  }

  // Sets `count` columns of a row to value(column), and nothing beyond them.
  template <class Make>
  OE_INLINE void fill_exactly(int64_t row, int count, Make value) const {
    int column = 0;
    for (; column + L::kCount <= count; column += L::kCount) store(row, column, value(column));
    if (column < count) store_first(row, column, value(column), count - column);
  }

  // Lane l of to's row c becomes this grid's (row_of(l), c), for each c below `count`.
  template <class RowOf>
  OE_INLINE void transpose(RowOf row_of, int count, Grid to) const {
    for (int p = 0; p < kPlanes; ++p) {
      const T* rows[L::kCount];
      for (int lane = 0; lane < L::kCount; ++lane) rows[lane] = at(row_of(lane), 0, p);
      L::transpose(rows, count, to.at(0, 0, p), to.stride);
    }
  }
};

}  // namespace oe::inline OE_TARGET
