// y = f(a) b, where a and b are the halves of x (rows, 2 width). Back: da = dy b f'(a), and db = dy f(a).
#pragma once

#include "core/ops/activate.h"

namespace oe::inline OE_TARGET {

struct Gated : Operation {
  static constexpr const char* kLayers[] = {"gated"};

  template <class Builder>
  static void lower(const oe_layer& layer, Builder& builder) {
    if (builder.width() == 0) builder.refuse("it needs a layer before it that states a width");
    if (builder.width() % 2 != 0) builder.refuse("it needs two halves, but the layer before gives ", builder.width());
    builder.append({.activation = builder.activation(layer.activation)}, builder.width() / 2);
  }

  // Each row has f(a), and then f'(a).
  static int64_t kept(const Network& net, const Op& op, int examples) {
    return int64_t{2} * most_rows_of(net, op.output, examples) * padded(width_of(net, op.output));
  }

  template <class Machine>
  static OE_SHARED void forward(Machine& machine, const Op& op) {
    const int width = width_of(machine.net(), op.output);
    const auto gates = machine.kept(op, 2 * padded(width));
    const auto x = machine.values(op.input);
    const auto y = machine.values(op.output);
    share_rows(machine, op.output, 40, [&](int first, int end) {
      activate_rows(op.activation, end - first, width, x.from(first), gates.from(first),
                    gates.from(first, padded(width)));
      for (int r = first; r < end; ++r) {
        y.fill_exactly(r, width, [&](int c) { return gates.load(r, c) * x.load(r, width + c); });
      }
    });
  }

  template <class Machine>
  static OE_SHARED void backward(Machine& machine, const Op& op) {
    const int width = width_of(machine.net(), op.output);
    const auto gates = machine.kept(op, 2 * padded(width));
    const auto slopes = gates.from(0, padded(width));
    const auto b = machine.values(op.input).from(0, width);
    const auto dy = machine.errors(op.output);
    const auto dx = machine.errors(op.input);
    share_rows(machine, op.output, 12, [&](int first, int end) {
      for (int r = first; r < end; ++r) {
        dx.fill_exactly(r, width, [&](int c) { return dy.load(r, c) * b.load(r, c) * slopes.load(r, c); });
        dx.from(0, width).fill_exactly(r, width, [&](int c) { return dy.load(r, c) * gates.load(r, c); });
      }
    });
  }
};

}  // namespace oe::inline OE_TARGET
