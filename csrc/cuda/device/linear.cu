// The three products of a linear operation, for one block of examples of every run. A block of threads takes a tile.
#include <utility>

#include "core/activation.h"
#include "cuda/device/launch.cuh"
#include "cuda/device/learn.cuh"
#include "cuda/device/tile.cuh"

namespace oe::cuda {

#define OE_TILED_KERNEL(shape) __global__ __launch_bounds__(Tile<shape>::kThreads, Tile<shape>::kBlocksPerSm) void

// y = activation(x W' + b), for x (rows, inputs) and W (outputs, inputs).
template <int kShape>
OE_TILED_KERNEL(kShape)
tiled_forward(const __grid_constant__ LinearPass pass) {
  const Tile<kShape> tile(pass.rows, pass.layer.outputs);
  const int rows = pass.runs.blocks[tile.run].rows[static_cast<int>(pass.y.rows)];
  if (tile.first_row >= rows) return;
  const float* weights = row_of(pass.runs.weights, tile.run);
  float* own = pass.runs.workspace(tile.run);
  tile.template multiply<false>(
      TileFactor<true>(own + pass.x.values, pass.x.stride, tile.first_row, rows),
      TileFactor<true>(weights + pass.layer.matrix, pass.layer.inputs, tile.first_column, pass.layer.outputs),
      pass.layer.inputs, pass.op.bias != kAbsent ? weights + pass.layer.bias + tile.first_column : nullptr);

  const auto strip = tile.strip(rows, pass.layer.outputs);
  const int64_t step = int64_t{tile.kRowsAtOnce} * pass.y.stride;
  own += int64_t{strip.row} * pass.y.stride + strip.column;
  if (pass.y.activation == kAbsent) {
    for (int k = 0; k < strip.count; ++k) own[pass.y.values + k * step] = strip[k];
  }
  Activations::visit(pass.y.activation, [&]<class Kind>(Kind) {
    OE_UNROLL_BY(2)
    for (int k = 0; k < strip.count; ++k, own += step) {
      const Activated<float> unit = activate<Kind>(strip[k]);
      own[pass.y.values] = unit.value;
      if (pass.y.slopes != kAbsent) own[pass.y.slopes] = unit.slope;
    }
  });
}

// dx = (dy W) * the slopes of x's activation.
template <int kShape>
OE_TILED_KERNEL(kShape)
tiled_backward(const __grid_constant__ LinearPass pass) {
  const Tile<kShape> tile(pass.rows, pass.layer.inputs);
  const int rows = pass.runs.blocks[tile.run].rows[static_cast<int>(pass.y.rows)];
  if (tile.first_row >= rows) return;
  const float* matrix = row_of(pass.runs.weights, tile.run) + pass.layer.matrix;
  float* own = pass.runs.workspace(tile.run);
  tile.template multiply<false>(TileFactor<true>(own + pass.y.errors, pass.y.stride, tile.first_row, rows),
                                TileFactor<false>(matrix, pass.layer.inputs, tile.first_column, pass.layer.inputs),
                                pass.layer.outputs, nullptr);

  constexpr int kAtOnce = 8;
  const auto strip = tile.strip(rows, pass.layer.inputs);
  const int64_t step = int64_t{tile.kRowsAtOnce} * pass.x.stride;
  const bool is_relu = pass.x.activation == kReluIndex;
  const int64_t kept = is_relu ? pass.x.values : pass.x.slopes;
  own += int64_t{strip.row} * pass.x.stride + strip.column;
  OE_DONT_UNROLL
  for (int done = 0; done < strip.count; done += kAtOnce, own += kAtOnce * step) {
    float slopes[kAtOnce];
    OE_UNROLL
    for (int k = 0; k < kAtOnce; ++k) slopes[k] = kept != kAbsent && done + k < strip.count ? own[kept + k * step] : 1;
    OE_UNROLL
    for (int k = 0; k < kAtOnce; ++k) {
      if (done + k < strip.count)
        own[pass.x.errors + k * step] = strip[done + k] * (is_relu ? Relu::at(slopes[k]).slope : slopes[k]);
    }
  }
}

// dW = dy' x and db = the sum of dy's rows, which go straight into the update.
template <int kShape>
OE_TILED_KERNEL(kShape)
tiled_gradient(const __grid_constant__ LinearPass pass) {
  const Tile<kShape> tile(pass.layer.outputs, pass.layer.inputs);
  const int rows = pass.runs.blocks[tile.run].rows[static_cast<int>(pass.y.rows)];
  if (rows == 0) return;
  const float* own = pass.runs.workspace(tile.run);
  const bool has_bias = pass.op.bias != kAbsent && tile.first_column == 0;
  const float bias_sum = tile.template multiply<true>(
      TileFactor<false>(own + pass.y.errors, pass.y.stride, tile.first_row, pass.layer.outputs),
      TileFactor<false>(own + pass.x.values, pass.x.stride, tile.first_column, pass.layer.inputs), rows, nullptr,
      has_bias);

  const auto strip = tile.strip(pass.layer.outputs, pass.layer.inputs);
  learn<true>(pass.runs, tile.run, pass.layer.matrix + int64_t{strip.row} * pass.layer.inputs + strip.column,
              int64_t{tile.kRowsAtOnce} * pass.layer.inputs, strip.count, strip);
  const int output = tile.first_row + thread_in_block();
  if (has_bias && thread_in_block() < tile.kRows && output < pass.layer.outputs) {
    learn_one(pass.runs, tile.run, pass.layer.bias + output, bias_sum);
  }
}

namespace {

template <int... kShapes>
auto kernel_for(Product product, int shape, std::integer_sequence<int, kShapes...> /*all*/) {
  void (*const kernels[][3])(LinearPass) = {
      {tiled_forward<kShapes>, tiled_backward<kShapes>, tiled_gradient<kShapes>}...};
  return kernels[shape][static_cast<int>(product)];
}

}  // namespace

void launch(Product product, const LinearPass& pass, const DeviceLimits& limits, cudaStream_t stream) {
  const auto [inputs, outputs, matrix, bias] = pass.layer;
  const ProductSize sizes[] = {{pass.runs.count, pass.rows, outputs, inputs},
                               {pass.runs.count, pass.rows, inputs, outputs},
                               {pass.runs.count, outputs, inputs, pass.rows}};
  const ProductSize& size = sizes[static_cast<int>(product)];
  const int index = choose_tile(size, limits);
  const TileShape& shape = kTileShapes[index];
  const auto kernel = kernel_for(product, index, std::make_integer_sequence<int, kTileShapeCount>());
  allow_shared_bytes(kernel, shape.shared_bytes(), limits);
  start(kernel, pass, size.tiles(shape), shape.threads(), shape.shared_bytes(), stream);
}

}  // namespace oe::cuda
