// y[position] = x[position] + table[position], for a table (context, dim). Back: dx = dy, and
// dtable[position] += dy[position], in rising rows.
#pragma once

#include "core/ops/operation.h"

namespace oe::inline OE_TARGET {

struct Positions : Operation {
  static constexpr const char* kLayers[] = {"positions"};

  template <class Builder>
  static void lower(const oe_layer& layer, Builder& builder) {
    builder.require_sequence();
    const int context = builder.fix_context(layer.context);
    const int dim = builder.read(layer.inputs, "dim");
    builder.append({.weight = builder.tensor("weight", Role::kTable, context, dim)}, dim);
  }

  template <class Machine>
  static OE_SHARED void forward(Machine& machine, const Op& op) {
    const auto table = machine.weights(op.weight);
    const auto x = machine.values(op.input);
    const auto y = machine.values(op.output);
    const auto* places = machine.places(op.output);
    for_each_vector(machine, op.output, 8,
                    [=](int64_t r, int c) { y.store(r, c, x.load(r, c) + table.load(places[r].position, c)); });
  }

  template <class Machine>
  static OE_SHARED void backward(Machine& machine, const Op& op) {
    const auto gradient = machine.gradient(op.weight);
    const auto dy = machine.errors(op.output);
    const auto dx = machine.errors(op.input);
    const auto* places = machine.places(op.output);
    const int count = machine.count(op.output);
    for_each_vector(machine, op.output, 4, [=](int64_t r, int c) { dx.store(r, c, dy.load(r, c)); });
    share_table(machine, width_of(machine.net(), op.output), count, [=](int c, auto owns) {
      for (int r = 0; r < count; ++r) {
        const int position = places[r].position;
        if (owns(position)) gradient.store(position, c, gradient.load(position, c) + dy.load(r, c));
      }
    });
  }
};

}  // namespace oe::inline OE_TARGET
