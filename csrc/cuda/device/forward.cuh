// The forward pass of one block of examples.
#pragma once

#include "core/activation.h"
#include "cuda/device/loss.cuh"
#include "cuda/device/product.cuh"
#include "cuda/device/resident.cuh"

namespace oe::cuda {

struct UnitSums {
  static constexpr bool kByQuads = false;
  static constexpr bool kRevisits = true;
  const float* bias;
  Matrix<> values;
  Matrix<> slopes;
  int activation;  // negative for none
  bool keeps_slopes;

  [[nodiscard]] OE_DEVICE float start(int unit) const { return bias[unit]; }

  OE_DEVICE void finish(int e, int unit, float sum) const {
    values[e][unit] = activation == kReluIndex ? activate<Relu>(sum).value : sum;
  }

  [[nodiscard]] OE_DEVICE bool revisits() const { return activation > kReluIndex; }

  OE_DEVICE void revisit(int e, int unit) const {
    const float sum = values[e][unit];
    Activated<float> result{};
    Activations::visit(activation, [&](auto kind) { result = activate<decltype(kind)>(sum); });
    values[e][unit] = result.value;
    if (keeps_slopes) slopes[e][unit] = result.slope;
  }
};

template <class Team>
OE_DEVICE void gather_inputs(const Resident<Team>& run, Examples examples) {
  const Network& net = run.pass.net;
  const Data<float>& data = run.pass.data;
  const auto inputs = run.matrix(run.pass.layers[0].inputs);
  for_each_cell(run.team, examples.count, net.inputs, [&](int e, int i) {
    const int64_t row = examples[e] * data.x_stride;
    if (net.vocabulary == 0) {
      inputs[e][i] = data.features[row + i];
      return;
    }
    const int position = i / net.embedding_dim;
    const int entry = i - position * net.embedding_dim;
    const int token = token_at(run.pass, row + position);
    inputs[e][i] = run.core[token * net.embedding_dim + entry];
    if (entry == 0) run.at(run.pass.layout.tokens)[e * net.context + position] = bit_cast<float>(token);
  });
}

template <class Team>
OE_DEVICE void forward_layer(const Resident<Team>& run, int index, int count) {
  const Network& net = run.pass.net;
  const LayerLayout& layer = run.pass.layers[index];
  const bool is_hidden = index + 1 < net.depth;
  const UnitSums sums{run.at(layer.bias), run.matrix(layer.outputs), run.matrix(layer.output_errors),
                      is_hidden ? net.activation : -1,
                      is_hidden && net.activation != kReluIndex && learns(run.pass.task)};
  product(run.team, along(run.matrix(layer.inputs), count), along(run.matrix(layer.weights), layer.flat.outputs),
          round_up(layer.flat.inputs, kQuad), sums);
  run.team.sync();  // the layer's outputs are in place
}

}  // namespace oe::cuda
