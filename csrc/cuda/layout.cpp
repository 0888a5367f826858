#include "cuda/layout.h"

#include "core/activation.h"
#include "core/update.h"

namespace oe::cuda {
namespace {

class Cursor {
 public:
  int64_t take(int64_t floats) {
    const int64_t offset = used_;
    used_ += round_up<int64_t>(floats, kQuad);
    return offset;
  }

  // With an odd number of quads a row, threads that read neighbouring rows use different banks.
  Region take_rows(int64_t rows, int columns) {
    const int stride = (divide_up(columns, kQuad) | 1) * kQuad;
    return {take(rows * stride), stride};
  }

  [[nodiscard]] int64_t used() const { return used_; }

 private:
  int64_t used_ = 0;
};

void place_errors(const Network& net, int capacity, Cursor& cursor, std::vector<LayerLayout>& layers) {
  layers.back().output_errors = layers.back().outputs;
  for (int index = net.vocabulary != 0 ? 0 : 1; index < net.depth; ++index) {
    LayerLayout& layer = layers[index];
    const bool needs_slopes = index > 0 && net.activation != kReluIndex;
    layer.errors_reuse_outputs = !needs_slopes && index + 1 < net.depth && layer.flat.inputs == layer.flat.outputs;
    layer.input_errors = layer.errors_reuse_outputs ? layer.outputs : cursor.take_rows(capacity, layer.flat.inputs);
    if (index > 0) layers[index - 1].output_errors = layer.input_errors;
  }
}

}  // namespace

Workspace lay_out(const Shape& shape, int capacity) {
  const Network& net = shape.net;
  Layout layout{};
  std::vector<LayerLayout> layers(net.depth);
  Cursor cursor;
  cursor.take(net.layers[0].matrix);
  const int64_t table_size = cursor.used();
  for (int index = 0; index < net.depth; ++index) {
    LayerLayout& layer = layers[index];
    layer.flat = net.layers[index];
    layer.weights = cursor.take_rows(round_up(layer.flat.outputs, kQuad), layer.flat.inputs);
    layer.bias = cursor.take(layer.flat.outputs);
  }
  layout.section_size = cursor.used();

  for (int index = 0; index < net.depth; ++index) {
    layers[index].inputs = index == 0 ? cursor.take_rows(capacity, net.inputs) : layers[index - 1].outputs;
    layers[index].outputs = cursor.take_rows(capacity, layers[index].flat.outputs);
  }
  if (learns(shape.task)) place_errors(net, capacity, cursor, layers);
  layout.capacity = capacity;
  layout.tokens = cursor.take(int64_t{capacity} * net.context);
  layout.losses = cursor.take(capacity);
  layout.rights = cursor.take(capacity);
  layout.spoiled = cursor.take(1);
  layout.core_size = cursor.used();

  layout.gradient = moments_of(shape.rule) * layout.section_size;
  if (learns(shape.task))
    layout.extras_size = layout.gradient + (accumulates(shape) ? layout.section_size : table_size);
  return {layout, layers};
}

}  // namespace oe::cuda
