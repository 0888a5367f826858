// One block's tile of a product in global memory: sums[r][c] = start[c] + the sum over k of left(r, k) right(c, k), as
// one chain of fused multiply-adds in rising k.
//
// The factors come into shared memory a stage of terms at a time, while earlier stages are in use. They come float by
// float, so they need no alignment and can be transposed on the way: all products then share one inner loop.
#pragma once

#include "cuda/device/quad.cuh"
#include "cuda/tiles.h"

namespace oe::cuda {

// A tile's share of a factor. With kAlong the sums run along the matrix's rows, and otherwise down its columns.
template <bool kAlong>
struct TileFactor {
  const float* first;
  int stride;
  int count;  // of rows or columns from `first` on, which may be more than a tile has

  // From row or column `index` of `all`.
  OE_DEVICE TileFactor(const float* matrix, int matrix_stride, int index, int all)
      : first(matrix + (kAlong ? int64_t{index} * matrix_stride : index)), stride(matrix_stride), count(all - index) {}
};

// One thread's part in copying a factor into stages of (kDepth, kExtent). What lies past an edge is left as it was, and
// reaches only sums that are thrown away.
template <bool kAlong, int kExtent, int kDepth, int kThreads>
class StageCopier {
  // Neighbouring threads read neighbouring floats, and write to different banks.
  static constexpr int kTermsAtOnce = kAlong ? 8 : kThreads / lesser(kExtent, kWarpSize);
  static constexpr int kIndicesAtOnce = kThreads / kTermsAtOnce;

 public:
  static constexpr int kStride = kExtent + kQuad;

  OE_DEVICE StageCopier(TileFactor<kAlong> factor, int depth) : stride_(factor.stride) {
    const int thread = thread_in_block();
    const int term = kAlong ? thread % kTermsAtOnce : thread / kIndicesAtOnce;
    const int index = kAlong ? thread / kTermsAtOnce : thread % kIndicesAtOnce;
    from_ = factor.first + (kAlong ? int64_t{index} * stride_ + term : int64_t{term} * stride_ + index);
    place_ = term * kStride + index;
    indices_left_ = lesser(factor.count, kExtent) - index;
    terms_left_ = depth - term;
  }

  OE_DEVICE void copy_next(float* stage) {
    OE_UNROLL
    for (int index = 0; index < kExtent; index += kIndicesAtOnce) {
      OE_UNROLL
      for (int term = 0; term < kDepth; term += kTermsAtOnce) {
        const float* from = kAlong ? from_ + int64_t{index} * stride_ + term : from_ + int64_t{term} * stride_ + index;
        start_copy(stage + place_ + term * kStride + index, from, index < indices_left_ && term < terms_left_);
      }
    }
    from_ += kAlong ? kDepth : int64_t{kDepth} * stride_;
    terms_left_ -= kDepth;
  }

 private:
  const float* from_;
  int stride_;
  int place_;
  int indices_left_;
  int terms_left_;
};

template <int kShapeIndex>
class Tile {
  static constexpr TileShape kShape = kTileShapes[kShapeIndex];
  static constexpr int kPatchRows = kShape.patch_rows;
  static constexpr int kPatchColumns = kShape.patch_columns;
  static constexpr int kWarpsAcross = kShape.warps_across;
  static constexpr int kWarpRows = kShape.warp_rows();
  static constexpr int kWarpColumns = kShape.warp_columns();
  static constexpr int kDepth = kShape.depth;
  static constexpr int kStages = kShape.stages;
  static constexpr int kStageFloats = kShape.stage_floats();

 public:
  static constexpr int kRows = kShape.rows();
  static constexpr int kColumns = kShape.columns();
  static constexpr int kThreads = kShape.threads();
  static constexpr int kBlocksPerSm = kShape.blocks_per_sm;
  static constexpr int kRowsAtOnce = kThreads / kColumns;  // when the sums are read back
  static constexpr int kStride = kColumns + kQuad;

  // Which tile this block has, of products with at most so many rows.
  OE_DEVICE Tile(int most_rows, int columns) {
    const auto across = static_cast<unsigned>(divide_up(columns, kColumns));
    const auto down = static_cast<unsigned>(divide_up(most_rows, kRows));
    run = blockIdx.x / across / down;
    first_row = static_cast<int>(blockIdx.x / across % down) * kRows;
    first_column = static_cast<int>(blockIdx.x % across) * kColumns;
  }

  // Leaves the sums in shared memory. `start` may be null for zeros. With kSumsLeft, thread r returns the sum over k of
  // left(r, k), if `wants_left_sums`.
  template <bool kSumsLeft, bool kLeftAlong, bool kRightAlong>
  OE_DEVICE float multiply(TileFactor<kLeftAlong> left, TileFactor<kRightAlong> right, int depth, const float* start,
                           bool wants_left_sums = false) const {
    StageCopier<kLeftAlong, kRows, kDepth, kThreads> left_copier(left, depth);
    StageCopier<kRightAlong, kColumns, kDepth, kThreads> right_copier(right, depth);
    const auto copy_into = [&](int stage) {
      left_copier.copy_next(shared_memory() + stage);
      right_copier.copy_next(shared_memory() + stage + kDepth * kLeftStride);
    };
    OE_DONT_UNROLL
    for (int stage = 0; stage < kStages - 1; ++stage) {
      if (stage * kDepth < depth) copy_into(stage * kStageFloats);
      commit_copies();
    }

    // A 16-byte load takes half the time if each lane shares its address with the lane 1 or 2 away.
    const int warp = thread_in_block() / kWarpSize;
    const int lane = thread_in_block() % kWarpSize;
    const int warp_row = warp / kWarpsAcross * kWarpRows;
    const int warp_column = warp % kWarpsAcross * kWarpColumns;
    const int row = warp_row + kQuad * ((lane >> 1 & 1) | (lane >> 3 & 2));
    const int column = warp_column + kQuad * ((lane & 1) | (lane >> 1 & 6));
    const bool has_work = warp_row < left.count && warp_column < right.count;

    float sums[kPatchRows][kPatchColumns];
    OE_UNROLL
    for (int c = 0; c < kPatchColumns; ++c) {
      const int own = column + column_in_patch(c);
      const float value = start != nullptr && own < right.count ? start[own] : 0.0F;
      OE_UNROLL
      for (int r = 0; r < kPatchRows; ++r) sums[r][c] = value;
    }

    float left_sum = 0;
    int spare = (kStages - 1) * kStageFloats;
    int stage = 0;
    OE_DONT_UNROLL
    for (int terms = depth; terms > 0; terms -= kDepth) {
      wait_for_copies<kStages - 2>();
      __syncthreads();  // this stage is in place, and all have finished with the one before
      if (terms > (kStages - 1) * kDepth) copy_into(spare);
      commit_copies();
      const float* lefts = shared_memory() + stage;
      const float* rights = lefts + kDepth * kLeftStride + column;
      if (has_work && terms >= kDepth) {
        OE_UNROLL
        for (int k = 0; k < kDepth; ++k) add_term(lefts + row + k * kLeftStride, rights + k * kStride, sums);
      } else if (has_work) {
        OE_DONT_UNROLL
        for (int k = 0; k < terms; ++k) add_term(lefts + row + k * kLeftStride, rights + k * kStride, sums);
      }
      if (kSumsLeft && wants_left_sums && thread_in_block() < kRows) {
        for (int k = 0; k < lesser(terms, kDepth); ++k) left_sum += lefts[k * kLeftStride + thread_in_block()];
      }
      spare = stage;
      stage = stage == (kStages - 1) * kStageFloats ? 0 : stage + kStageFloats;
    }

    __syncthreads();  // all have finished with the stages
    OE_UNROLL
    for (int r = 0; r < kPatchRows; ++r) {
      OE_UNROLL
      for (int c = 0; c < kPatchColumns; c += kQuad) {
        store_quad(shared_memory() + (row + row_in_patch(r)) * kStride + column + column_in_patch(c),
                   {{sums[r][c], sums[r][c + 1], sums[r][c + 2], sums[r][c + 3]}});
      }
    }
    __syncthreads();  // the sums are in place
    return left_sum;
  }

  // A thread's sums after multiply(): every kRowsAtOnce-th of one column, so that a warp has neighbours in a row.
  struct Strip {
    int row;  // of the first, in the whole product
    int column;
    int count;
    const float* sums;

    OE_DEVICE float operator[](int k) const { return sums[k * kRowsAtOnce * kStride]; }
  };

  [[nodiscard]] OE_DEVICE Strip strip(int rows, int columns) const {
    const int row = thread_in_block() / kColumns;
    const int column = thread_in_block() % kColumns;
    const int count = (lesser(rows - first_row, kRows) - row + kRowsAtOnce - 1) / kRowsAtOnce;
    return {first_row + row, first_column + column, first_column + column < columns ? count : 0,
            shared_memory() + row * kStride + column};
  }

  int64_t run;
  int first_row;
  int first_column;

 private:
  static constexpr int kLeftStride = kRows + kQuad;

  // A patch is made of quads, with those of the other lanes between them.
  static OE_DEVICE int row_in_patch(int r) { return r / kQuad * kQuad * TileShape::kLanesDown + r % kQuad; }
  static OE_DEVICE int column_in_patch(int c) { return c / kQuad * kQuad * TileShape::kLanesAcross + c % kQuad; }

  static OE_DEVICE void add_term(const float* left, const float* right, float (&sums)[kPatchRows][kPatchColumns]) {
    Quad a[kPatchRows / kQuad];
    Quad b[kPatchColumns / kQuad];
    OE_UNROLL
    for (int r = 0; r < kPatchRows; r += kQuad) a[r / kQuad] = load_quad(left + row_in_patch(r));
    OE_UNROLL
    for (int c = 0; c < kPatchColumns; c += kQuad) b[c / kQuad] = load_quad(right + column_in_patch(c));
    OE_UNROLL
    for (int r = 0; r < kPatchRows; ++r) {
      OE_UNROLL
      for (int c = 0; c < kPatchColumns; ++c) {
        sums[r][c] = fma(a[r / kQuad].at[r % kQuad], b[c / kQuad].at[c % kQuad], sums[r][c]);
      }
    }
  }
};

}  // namespace oe::cuda
