// y = f(x) and dx = dy f'(x), unit by unit. One that stands between two linear operations is folded into them instead.
#pragma once

#include "core/ops/operation.h"

namespace oe::inline OE_TARGET {

// The one loop over activations for each number type, so that a new one adds little to the build. `values` may be `z`.
template <class V>
OE_OUT_OF_LINE void activate_rows(int activation, int rows, int columns, Grid<V> z, Grid<V> values, Grid<V> slopes) {
  Activations::visit(activation, [&]<class Kind>(Kind) OE_INLINE_LAMBDA {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns; c += kLanesOf<V>) {
        const Activated<V> unit = activate<Kind>(z.load(r, c));
        values.store(r, c, unit.value);
        slopes.store(r, c, unit.slope);
      }
    }
  });
}

struct Activate : Operation {
  static constexpr const char* kLayers[] = {"activation"};

  template <class Builder>
  static void lower(const oe_layer& layer, Builder& builder) {
    builder.append({.activation = builder.activation(layer.activation)}, builder.width());
  }

  static int64_t kept(const Network& net, const Op& op, int examples) {
    return int64_t{most_rows_of(net, op.output, examples)} * padded(width_of(net, op.output));
  }

  template <class Machine>
  static OE_SHARED void forward(Machine& machine, const Op& op) {
    const int width = width_of(machine.net(), op.output);
    const auto slopes = machine.kept(op, padded(width));
    share_rows(machine, op.output, 40, [&](int first, int end) {
      activate_rows(op.activation, end - first, width, machine.values(op.input).from(first),
                    machine.values(op.output).from(first), slopes.from(first));
    });
  }

  template <class Machine>
  static OE_SHARED void backward(Machine& machine, const Op& op) {
    const auto slopes = machine.kept(op, padded(width_of(machine.net(), op.output)));
    const auto dy = machine.errors(op.output);
    const auto dx = machine.errors(op.input);
    for_each_vector(machine, op.output, 8,
                    [=](int64_t r, int c) { dx.store(r, c, dy.load(r, c) * slopes.load(r, c)); });
  }
};

}  // namespace oe::inline OE_TARGET
