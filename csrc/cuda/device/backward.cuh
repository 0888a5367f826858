// The backward pass of one block of examples. A weight's gradient goes from registers straight into its update,
// unless the step has more blocks.
#pragma once

#include "cuda/device/forward.cuh"

namespace oe::cuda {

struct ErrorSums {
  static constexpr bool kByQuads = false;
  static constexpr bool kRevisits = false;
  Matrix<> errors;  // they replace the slopes
  Matrix<> values;
  int activation;  // negative for none

  [[nodiscard]] OE_DEVICE float start(int /*unit*/) const { return 0; }

  OE_DEVICE void finish(int e, int unit, float sum) const {
    if (activation >= 0) sum *= activation == kReluIndex ? Relu::at(values[e][unit]).slope : errors[e][unit];
    errors[e][unit] = sum;
  }
};

template <class Team>
struct GradientSums {
  static constexpr bool kByQuads = true;
  static constexpr bool kRevisits = false;
  const Resident<Team>& run;
  const Update<float>& update;
  int offset;
  int stride;
  int inputs;

  [[nodiscard]] OE_DEVICE float start(int /*input*/) const { return 0; }

  OE_DEVICE void finish(int output, int input, const float (&sums)[kQuad]) const {
    const int place = offset + output * stride + input;
    if (!run.pass.accumulates) return run.update_quad(update, place, sums, inputs - input);
    Quad gradient = load_quad(run.gradient() + place);
    OE_UNROLL
    for (int k = 0; k < kQuad; ++k) gradient.at[k] += sums[k];
    store_quad(run.gradient() + place, gradient);
  }
};

template <class Team>
OE_DEVICE void learn_layer(const Resident<Team>& run, const LayerLayout& layer, int count,
                           const Update<float>& update) {
  const auto errors = run.matrix(layer.output_errors);
  const GradientSums<Team> sums{run, update, static_cast<int>(layer.weights.offset), layer.weights.stride,
                                layer.flat.inputs};
  product(run.team, down(errors, layer.flat.outputs), down(run.matrix(layer.inputs), layer.flat.inputs), count, sums);
  for_each_index(run.team, run.pass.net.has_bias ? layer.flat.outputs : 0, [&](int o) {
    float sum = 0;
    OE_UNROLL_BY(4)
    for (int e = 0; e < count; ++e) sum += errors[e][o];
    const int place = static_cast<int>(layer.bias) + o;
    if (run.pass.accumulates) {
      run.gradient()[place] += sum;
    } else {
      run.update_one(update, place, sum);
    }
  });
}

// Each entry of the table has one owner, who visits its uses in (example, position) order: no atomics are needed.
template <class Team, class Body>
OE_DEVICE void for_each_own_use(const Resident<Team>& run, int count, Body body) {
  constexpr int kMostClasses = 64;
  const Network& net = run.pass.net;
  int classes = 1;  // of tokens, by their low bits
  while (classes < kMostClasses && 2 * classes * net.embedding_dim <= run.team.size()) classes *= 2;
  for_each_cell(run.team, classes, net.embedding_dim, [&](int own_class, int entry) {
    const float* tokens = run.at(run.pass.layout.tokens);
    OE_DONT_UNROLL
    for (int e = 0; e < count; ++e) {
      OE_DONT_UNROLL
      for (int position = 0; position < net.context; ++position) {
        const auto token = bit_cast<int32_t>(*tokens++);
        if ((token & (classes - 1)) != own_class) continue;
        body(token * net.embedding_dim + entry, e, position * net.embedding_dim + entry);
      }
    }
  });
}

template <class Team>
OE_DEVICE void learn_embedding(const Resident<Team>& run, int count, const Update<float>& update) {
  const Pass& pass = run.pass;
  const auto errors = run.matrix(pass.layers[0].input_errors);
  for_each_own_use(run, count, [&](int place, int e, int input) { run.gradient()[place] += errors[e][input]; });
  if (pass.accumulates) return;
  // Plain SGD leaves unread rows as they are. A repeated token finds its gradient already cleared.
  if (pass.rule == kRuleOf<PlainDescent> && int64_t{4} * count * pass.net.context < pass.net.vocabulary) {
    for_each_own_use(run, count, [&](int place, int, int) { run.update_from_gradient(update, place); });
    return;
  }
  run.team.sync();  // the table's gradient is complete
  for_each_index(run.team, run.table_size(), [&](int place) { run.update_from_gradient(update, place); });
}

// A layer's update overlaps the errors of the layer before it, which read other memory.
template <class Team>
OE_DEVICE void backward_layer(const Resident<Team>& run, int index, int count, const Update<float>& update) {
  const Network& net = run.pass.net;
  const LayerLayout& layer = run.pass.layers[index];
  if (index > 0 || net.vocabulary != 0) {
    if (layer.errors_reuse_outputs) run.team.sync();  // the layer after has finished with them
    const ErrorSums sums{run.matrix(layer.input_errors), run.matrix(layer.inputs), index > 0 ? net.activation : -1};
    product(run.team, along(run.matrix(layer.output_errors), count), down(run.matrix(layer.weights), layer.flat.inputs),
            round_up(layer.flat.outputs, kQuad), sums);
    run.team.sync();  // the errors are in place, and the old weights no longer needed
  }
  learn_layer(run, layer, count, update);
}

}  // namespace oe::cuda
