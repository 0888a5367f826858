// The forward pass and the loss of one block of examples.
#pragma once

#include "core/activation.h"
#include "cuda/device/loss.cuh"
#include "cuda/device/product.cuh"
#include "cuda/device/resident.cuh"

namespace oe::cuda {

struct Examples {
  const int64_t* numbers;  // null for the data in order
  int64_t first;
  int count;

  OE_DEVICE int64_t operator[](int e) const { return numbers != nullptr ? numbers[first + e] : first + e; }
};

template <class Index>
struct UnitSums {
  static constexpr bool kByQuads = false;
  static constexpr bool kRevisits = true;
  const float* bias;
  Matrix<Index> values;
  Matrix<Index> slopes;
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
  using Index = typename Team::Index;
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
    // The caller can change an array on the device after it was checked.
    const uint32_t token =
        lesser(static_cast<uint32_t>(data.tokens[row + position]), static_cast<uint32_t>(net.vocabulary - 1));
    inputs[e][i] = run.core[static_cast<Index>(token) * net.embedding_dim + entry];
    if (entry == 0) run.at(run.pass.layout.tokens)[Index{e} * net.context + position] = bit_cast<float>(token);
  });
}

template <class Team>
OE_DEVICE void forward(const Resident<Team>& run, Examples examples) {
  const Network& net = run.pass.net;
  gather_inputs(run, examples);
  run.team.sync();  // the inputs are in place
  OE_DONT_UNROLL
  for (int index = 0; index < net.depth; ++index) {
    const LayerLayout& layer = run.pass.layers[index];
    const bool is_hidden = index + 1 < net.depth;
    const UnitSums<typename Team::Index> sums{run.at(layer.bias), run.matrix(layer.outputs),
                                              run.matrix(layer.output_errors), is_hidden ? net.activation : -1,
                                              is_hidden && net.activation != kReluIndex && learns(run.pass.task)};
    product(run.team, along(run.matrix(layer.inputs), examples.count),
            along(run.matrix(layer.weights), layer.flat.outputs), round_up(layer.flat.inputs, kQuad), sums);
    run.team.sync();  // the layer's outputs are in place
  }
}

// Turns the outputs into their errors, and adds to `totals`.
template <class Team>
OE_DEVICE void take_loss(const Resident<Team>& run, Examples examples, float error_scale, Totals& totals) {
  const Pass& pass = run.pass;
  const auto outputs = run.matrix(pass.layers[pass.net.depth - 1].outputs);
  float* losses = run.at(pass.layout.losses);
  float* rights = run.at(pass.layout.rights);
  int shift = 0;  // 2^shift lanes share an example
  while (1 << shift < lesser(kWarpSize, pass.net.outputs) && examples.count << (shift + 1) <= run.team.size()) ++shift;
  OE_DONT_UNROLL
  for (int first = run.team.rank() / kWarpSize * kWarpSize >> shift; first < examples.count;
       first += run.team.size() >> shift) {
    const int e = first + (thread_in_block() % kWarpSize >> shift);
    const ExampleTarget<float> target(pass.data, examples[lesser(e, examples.count - 1)]);
    const SharedExample example(pass.net, 1 << shift, e < examples.count ? outputs[e] : nullptr, target);
    if (pass.counts_right && example.leads()) rights[e] = right_answers<float>(pass.net, outputs[e], target);
    const float loss = example.loss_and_errors(error_scale);
    if (example.leads()) losses[e] = loss;
  }
  run.team.sync();                                     // the errors and losses are in place
  if (run.team.rank() != run.team.size() - 1) return;  // the last thread is the likeliest to be idle next
  Totals sums = examples.first > 0 ? totals : Totals{};
  OE_UNROLL_BY(4)
  for (int e = 0; e < examples.count; ++e) sums.loss += losses[e];
  OE_DONT_UNROLL
  for (int e = 0; e < examples.count && pass.counts_right; ++e) sums.right += rights[e];
  if (*run.at(pass.layout.spoiled) != 0) sums.loss = canonical_nan<double>();
  totals = sums;
}

}  // namespace oe::cuda
