// A team's matrix product in shared memory: sum over k < depth of left(r, k) * right(c, k).
//
// `sums.start(c)` gives the value that a chain starts from. `sums.finish(r, c, sum)` takes the result; if
// Sums::kByQuads it takes those of four neighbouring columns at once. If Sums::kRevisits, the same thread may then do
// longer work on each result in `sums.revisit(r, c)`, which is not unrolled.
#pragma once

#include "cuda/device/patch.cuh"

namespace oe::cuda {
namespace products {

// Where a thread's patch lies in the whole product.
template <class Left, class Right, int kRows, int kColumns>
struct Place {
  Side<Left::kAlong, kRows> rows;
  Side<Right::kAlong, kColumns> columns;

  template <class Sums>
  [[nodiscard]] OE_DEVICE Patch<kRows, kColumns> start(Right right, const Sums& sums) const {
    Patch<kRows, kColumns> patch;
    OE_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      const float value = sums.start(lesser(columns[c], right.count - 1));
      OE_UNROLL
      for (int r = 0; r < kRows; ++r) patch.sums[r][c] = value;
    }
    return patch;
  }

  // Rows take turns in the first row's registers, so that a long `finish` is compiled once and not for each.
  template <class Sums>
  OE_DEVICE void finish(Patch<kRows, kColumns> patch, Left left, Right right, const Sums& sums) const {
    constexpr int kStep = Sums::kByQuads ? kQuad : 1;
    OE_DONT_UNROLL
    for (int r = 0; r < kRows && rows[r] < left.count; ++r, patch.move_up()) {
      const int row = rows[r];
      OE_UNROLL
      for (int c = 0; c < kColumns; c += kStep) {
        const int column = columns[c];
        if (column >= right.count) continue;
        if constexpr (Sums::kByQuads) {
          sums.finish(row, column, patch.sums[0]);
        } else {
          sums.finish(row, column, patch.sums[0][c]);
        }
      }
      if constexpr (Sums::kRevisits) {
        OE_DONT_UNROLL
        for (int c = 0; sums.revisits() && c < kColumns && columns[c] < right.count; ++c) {
          sums.revisit(row, columns[c]);
        }
      }
    }
  }
};

template <int kRows, int kColumns, class Team, class Left, class Right, class Sums>
OE_DEVICE void direct(const Team& team, Left left, Right right, int depth, const Sums& sums) {
  const int row_groups = divide_up(left.count, kRows);
  const int column_groups = divide_up(right.count, kColumns);
  for_each_cell(team, row_groups, column_groups, [&](int row_group, int column_group) {
    const Place<Left, Right, kRows, kColumns> place{{row_group, row_groups}, {column_group, column_groups}};
    Patch<kRows, kColumns> patch = place.start(right, sums);
    patch.add(left, place.rows, right, place.columns, depth);
    place.finish(patch, left, right, sums);
  });
}

}  // namespace products

// A larger patch loads less for each multiply-add, so take the largest that leaves at most half the threads idle.
template <class Team, class Left, class Right, class Sums>
OE_DEVICE void product(const Team& team, Left left, Right right, int depth, const Sums& sums) {
  const int twice_the_sums = 2 * left.count * right.count;
  if (left.count > 2 && twice_the_sums >= kQuad * kQuad * team.size()) {
    products::direct<kQuad, kQuad>(team, left, right, depth, sums);
  } else if (Sums::kByQuads || twice_the_sums >= kQuad * team.size()) {
    products::direct<1, kQuad>(team, left, right, depth, sums);
  } else if constexpr (!Sums::kByQuads) {
    products::direct<1, 1>(team, left, right, depth, sums);
  }
}

}  // namespace oe::cuda
