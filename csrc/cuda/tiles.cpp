#include "cuda/tiles.h"

#include <algorithm>

#include "core/number.h"
#include "cuda/plan.h"

namespace oe::cuda {
namespace {

// The cycles that the busiest multiprocessor needs. Its four schedulers each issue an instruction a cycle.
double cycles_for(const ProductSize& size, const TileShape& shape, int multiprocessors) {
  constexpr double kSchedulers = 4;
  constexpr double kCostOfALoad = 4;  // from shared memory, in multiply-adds
  constexpr double kCostOfACopy = 6;  // into it
  constexpr double kCostOfASum = 16;  // once it is complete
  constexpr double kTail = 0.5;       // of a tile: the first loads and the last stores overlap nothing
  const double tiles_each = static_cast<double>(size.tiles(shape)) / static_cast<double>(size.runs);
  const double busy_warps =
      static_cast<double>(divide_up(size.rows, shape.warp_rows())) * divide_up(size.columns, shape.warp_columns());
  const double copies = static_cast<double>(size.rows) * divide_up(size.columns, shape.columns()) +
                        static_cast<double>(size.columns) * divide_up(size.rows, shape.rows());
  const int patch = shape.patch_rows * shape.patch_columns;
  const double term = patch + kCostOfALoad * (shape.patch_rows + shape.patch_columns) / kQuad;
  const double warp = term * size.depth + kCostOfASum * patch;
  const double tile = (busy_warps * warp + kCostOfACopy * copies / kWarpSize * size.depth) / tiles_each / kSchedulers;
  const auto rounds = static_cast<double>(divide_up<int64_t>(size.tiles(shape), multiprocessors));
  return std::max((rounds + kTail) * tile, 2 * warp);  // a warp alone waits about as long as it works
}

}  // namespace

int choose_tile(const ProductSize& size, const DeviceLimits& limits) {
  const auto cost = [&](const TileShape& shape) {
    return shape.shared_bytes() <= limits.shared_bytes_per_block ? cycles_for(size, shape, limits.multiprocessors)
                                                                 : infinity<double>();
  };
  return static_cast<int>(std::ranges::min_element(kTileShapes, {}, cost) - kTileShapes);
}

}  // namespace oe::cuda
