// One thread's share of a matrix product: a patch of up to 4 x 4 sums in registers. Each sum is one chain of fused
// multiply-adds in rising depth, as in the reference.
#pragma once

#include "cuda/device/team.cuh"

namespace oe::cuda {

// A factor of a product with `count` rows or columns. With kAlong the sum runs along each row of the matrix, and its
// depth must be whole quads; otherwise it runs down each column.
template <bool kAlongRows>
struct Factor {
  static constexpr bool kAlong = kAlongRows;
  Matrix<> matrix;
  int count;
};

OE_DEVICE Factor<true> along(Matrix<> matrix, int rows) { return {matrix, rows}; }

OE_DEVICE Factor<false> down(Matrix<> matrix, int columns) { return {matrix, columns}; }

// The kSize rows or columns of one of `groups` threads: neighbours if one load can fetch them all, and otherwise
// spread out, so that neighbouring threads use different banks.
template <bool kAlong, int kSize>
struct Side {
  int group;
  int groups;

  OE_DEVICE int operator[](int k) const { return kAlong ? group + k * groups : group * kSize + k; }
};

template <int kRows, int kColumns>
struct Patch {
  float sums[kRows][kColumns];

  template <class Left, class Right>
  OE_DEVICE void add(Left left, Side<Left::kAlong, kRows> rows, Right right, Side<Right::kAlong, kColumns> columns,
                     int depth) {
    constexpr int kTerms = Left::kAlong || Right::kAlong ? kQuad : 1;
    constexpr int kUnrolled = kRows * kTerms == kQuad * kQuad ? 1 : 2;
    OE_UNROLL_BY(kUnrolled)
    for (int term = 0; term < depth; term += kTerms) {
      float a[kRows][kTerms];
      float b[kColumns][kTerms];
      load(left, rows, term, a);
      load(right, columns, term, b);
      OE_UNROLL
      for (int k = 0; k < kTerms; ++k) {
        OE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          OE_UNROLL
          for (int c = 0; c < kColumns; ++c) sums[r][c] = fma(a[r][k], b[c][k], sums[r][c]);
        }
      }
    }
  }

  OE_DEVICE void move_up() {
    OE_UNROLL
    for (int r = 1; r < kRows; ++r) {
      OE_UNROLL
      for (int c = 0; c < kColumns; ++c) sums[r - 1][c] = sums[r][c];
    }
  }

 private:
  // Past the edge it reads the last row again, or padding; those sums are thrown away.
  template <class From, int kSize, int kTerms>
  static OE_DEVICE void load(From from, Side<From::kAlong, kSize> side, int term, float (&to)[kSize][kTerms]) {
    constexpr int kLoads = From::kAlong ? kSize : kTerms;
    OE_UNROLL
    for (int j = 0; j < kLoads; ++j) {
      if constexpr (From::kAlong) {
        const Quad quad = load_quad(from.matrix[lesser(side[j], from.count - 1)] + term);
        OE_UNROLL
        for (int k = 0; k < kQuad; ++k) to[j][k] = quad.at[k];
      } else if constexpr (kSize == kQuad) {
        const Quad quad = load_quad(from.matrix[term + j] + side[0]);
        OE_UNROLL
        for (int k = 0; k < kQuad; ++k) to[k][j] = quad.at[k];
      } else {
        to[0][j] = from.matrix[term + j][side[0]];
      }
    }
  }
};

}  // namespace oe::cuda
