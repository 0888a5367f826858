// A team's matrix product: sum over k < depth of left(r, k) * right(c, k).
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
  int first_row;
  int first_column;

  template <class Sums>
  [[nodiscard]] OE_DEVICE Patch<kRows, kColumns> start(Right right, const Sums& sums) const {
    Patch<kRows, kColumns> patch;
    OE_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      const float value = sums.start(lesser(first_column + columns[c], right.count - 1));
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
    for (int r = 0; r < kRows && first_row + rows[r] < left.count; ++r, patch.move_up()) {
      const int row = first_row + rows[r];
      OE_UNROLL
      for (int c = 0; c < kColumns; c += kStep) {
        const int column = first_column + columns[c];
        if (column >= right.count) continue;
        if constexpr (Sums::kByQuads) {
          sums.finish(row, column, patch.sums[0]);
        } else {
          sums.finish(row, column, patch.sums[0][c]);
        }
      }
      if constexpr (Sums::kRevisits) {
        OE_DONT_UNROLL
        for (int c = 0; sums.revisits() && c < kColumns && first_column + columns[c] < right.count; ++c) {
          sums.revisit(row, first_column + columns[c]);
        }
      }
    }
  }
};

// For factors that are in shared memory already.
template <int kRows, int kColumns, class Team, class Left, class Right, class Sums>
OE_DEVICE void direct(const Team& team, Left left, Right right, int depth, const Sums& sums) {
  const int row_groups = divide_up(left.count, kRows);
  const int column_groups = divide_up(right.count, kColumns);
  for_each_cell(team, row_groups, column_groups, [&](int row_group, int column_group) {
    const Place<Left, Right, kRows, kColumns> place{{row_group, row_groups}, {column_group, column_groups}, 0, 0};
    Patch<kRows, kColumns> patch = place.start(right, sums);
    patch.add(left, place.rows, right, place.columns, depth);
    place.finish(patch, left, right, sums);
  });
}

// Moves kExtent rows or columns of a factor, kStageDepth terms at a time, through registers into shared memory.
template <class From, int kExtent>
class Stage {
  static constexpr int kRows = From::kAlong ? kExtent : kStageDepth;
  static constexpr int kQuadsPerRow = (From::kAlong ? kStageDepth : kExtent) / kQuad;
  static constexpr int kRowsAtOnce = kTiledKernelThreads / kQuadsPerRow;
  static constexpr int kEach = divide_up(kRows, kRowsAtOnce);

 public:
  // Takes the rows or columns from `first` on.
  OE_DEVICE Stage(float* memory, int thread, From from, int first, int depth)
      : factor{{memory, (kQuadsPerRow + 1) * kQuad}, kExtent} {
    const int row = thread / kQuadsPerRow;
    const int column = thread % kQuadsPerRow * kQuad;
    own_ = row < kRows ? static_cast<int>(factor.matrix[row] - memory) + column : -1;
    next_ = From::kAlong ? int64_t{first + row} * from.matrix.stride + column
                         : int64_t{row} * from.matrix.stride + first + column;
    indices_left_ = own_ < 0 ? 0 : from.count - first - (From::kAlong ? row : column);
    terms_left_ = depth - (From::kAlong ? column : row);
  }

  // Zeros stand in for what lies beyond an edge.
  OE_DEVICE void fetch(From from) {
    OE_UNROLL
    for (int k = 0; k < kEach; ++k) {
      const int rows_down = k * kRowsAtOnce;
      const bool exists =
          From::kAlong ? indices_left_ > rows_down && terms_left_ > 0 : indices_left_ > 0 && terms_left_ > rows_down;
      fetched_[k] = exists ? load_quad(from.matrix[rows_down] + next_) : Quad{};
    }
    next_ += From::kAlong ? kStageDepth : int64_t{kStageDepth} * from.matrix.stride;
    terms_left_ -= kStageDepth;
  }

  OE_DEVICE void publish() const {
    OE_UNROLL
    for (int k = 0; k < kEach; ++k) {
      if (own_ >= 0) store_quad(factor.matrix[k * kRowsAtOnce] + own_, fetched_[k]);
    }
  }

  Factor<int, From::kAlong> factor;

 private:
  int64_t next_;
  int own_;  // where this thread's first quad goes; negative if it has none
  int indices_left_;
  int terms_left_;
  Quad fetched_[kEach];
};

// For factors in global memory. Each block takes a tile, and fetches the next terms while it works on these.
template <int kRows, int kColumns, class Left, class Right, class Sums>
OE_DEVICE void staged(const TiledTeam& team, Left left, Right right, int depth, const Sums& sums) {
  constexpr int kHeight = kStageSide * kRows;
  constexpr int kWidth = kStageSide * kColumns;
  const int row_tiles = divide_up(left.count, kHeight);
  for_each_cell(
      team.block(), team.blocks(), row_tiles, divide_up(right.count, kWidth), [&](int tile_row, int tile_column) {
        const int thread = thread_in_block();
        const Place<Left, Right, kRows, kColumns> place{{thread / kStageSide, kStageSide},
                                                        {thread % kStageSide, kStageSide},
                                                        tile_row * kHeight,
                                                        tile_column * kWidth};
        Stage<Left, kHeight> left_stage(shared_memory(), thread, left, place.first_row, depth);
        Stage<Right, kWidth> right_stage(shared_memory() + kStageFloats, thread, right, place.first_column, depth);
        Patch<kRows, kColumns> patch = place.start(right, sums);
        OE_DONT_UNROLL
        for (int term = -kStageDepth; term < depth; term += kStageDepth) {
          if (term >= 0) {
            __syncthreads();  // all have finished with the terms before
            left_stage.publish();
            right_stage.publish();
            __syncthreads();  // these terms are in place
          }
          left_stage.fetch(left);
          right_stage.fetch(right);
          if (term < 0) continue;
          patch.add(left_stage.factor, place.rows, right_stage.factor, place.columns,
                    lesser(kStageDepth, depth - term));
        }
        place.finish(patch, left, right, sums);
      });
}

template <int kRows, int kColumns, class Team, class Left, class Right, class Sums>
OE_DEVICE void with_patch(const Team& team, Left left, Right right, int depth, const Sums& sums) {
  if constexpr (Team::kStages) {
    staged<kRows, kColumns>(team, left, right, depth, sums);
  } else {
    direct<kRows, kColumns>(team, left, right, depth, sums);
  }
}

}  // namespace products

// A larger patch loads less for each multiply-add, so take the largest that leaves at most half the threads idle.
template <class Team, class Left, class Right, class Sums>
OE_DEVICE void product(const Team& team, Left left, Right right, int depth, const Sums& sums) {
  constexpr int kFewestRows = Team::kStages ? 2 * kStageSide : 2;
  const int64_t twice_the_sums = int64_t{2} * left.count * right.count;
  if (left.count > kFewestRows && twice_the_sums >= kQuad * kQuad * team.size()) {
    products::with_patch<kQuad, kQuad>(team, left, right, depth, sums);
  } else if (Sums::kByQuads || twice_the_sums >= kQuad * team.size()) {
    products::with_patch<1, kQuad>(team, left, right, depth, sums);
  } else if constexpr (!Sums::kByQuads) {
    products::with_patch<1, 1>(team, left, right, depth, sums);
  }
}

}  // namespace oe::cuda
