// The tiles into which the tiled kernels cut a matrix product, and the choice among them.
#pragma once

#include "cuda/layout.h"

namespace oe::cuda {

// A block computes one tile. Its warps form a grid, a warp's lanes one of 4 x 8, and each lane holds a patch of sums.
struct TileShape {
  int patch_rows;
  int patch_columns;
  int warps_down;
  int warps_across;
  int depth;  // terms in one stage of shared memory
  int stages;
  int blocks_per_sm;  // caps the registers

  static constexpr int kLanesDown = 4;
  static constexpr int kLanesAcross = 8;

  [[nodiscard]] OE_INLINE constexpr int warp_rows() const { return kLanesDown * patch_rows; }
  [[nodiscard]] OE_INLINE constexpr int warp_columns() const { return kLanesAcross * patch_columns; }
  [[nodiscard]] OE_INLINE constexpr int rows() const { return warps_down * warp_rows(); }
  [[nodiscard]] OE_INLINE constexpr int columns() const { return warps_across * warp_columns(); }
  [[nodiscard]] OE_INLINE constexpr int threads() const { return warps_down * warps_across * kWarpSize; }

  // Rows are padded by a quad, which spreads a column over the banks.
  [[nodiscard]] OE_INLINE constexpr int stage_floats() const { return depth * (rows() + columns() + 2 * kQuad); }
  [[nodiscard]] constexpr int shared_bytes() const {
    return greater(stages * stage_floats(), rows() * (columns() + kQuad)) * static_cast<int>(sizeof(float));
  }
};

constexpr TileShape kTileShapes[] = {
    {4, 4, 4, 1, 16, 3, 7},  // 64 x 32
    {4, 4, 1, 4, 16, 3, 7},  // 16 x 128
    {8, 4, 1, 4, 16, 3, 5},  // 32 x 128
    {8, 8, 2, 2, 16, 3, 4},  // 64 x 128
    {8, 8, 4, 2, 16, 3, 2},  // 128 x 128
    {8, 4, 2, 2, 16, 3, 5},  // 64 x 64
};
constexpr int kTileShapeCount = sizeof(kTileShapes) / sizeof(TileShape);

// One product for each run: (rows, depth) times (depth, columns).
struct ProductSize {
  int64_t runs;
  int rows;
  int columns;
  int depth;

  [[nodiscard]] int64_t tiles(const TileShape& shape) const {
    return runs * divide_up(rows, shape.rows()) * divide_up(columns, shape.columns());
  }
};

struct DeviceLimits;

// The index of the shape that should be fastest.
int choose_tile(const ProductSize& size, const DeviceLimits& limits);

}  // namespace oe::cuda
