// y = x + layers(x), as two operations around the layers. The one that closes adds the skip; its input shares its
// output's errors. The one that opens does nothing forward, and going back adds those errors to x's.
#pragma once

#include "core/ops/operation.h"

namespace oe::inline OE_TARGET {

struct Residual : Operation {
  static constexpr const char* kLayers[] = {"residual"};

  template <class Builder>
  static void lower(const oe_layer& layer, Builder& builder) {
    builder.residual(layer.layers);
  }

  static OE_INLINE bool opens(const Op& op) { return op.output == op.input; }

  // Past the last attention the sum has rows for the scored positions only, while x may have more.
  template <class Machine>
  static OE_SHARED void forward(Machine& machine, const Op& op) {
    if (opens(op) || machine.adds_in_product(op)) return;
    const auto x = machine.values(op.skip);
    const auto branch = machine.values(op.input);
    const auto y = machine.values(op.output);
    const int* rows = machine.rows_in(op.skip, op.output);
    for_each_vector(machine, op.output, 8,
                    [=](int64_t r, int c) { y.store(r, c, x.load(rows[r], c) + branch.load(r, c)); });
  }

  // For the one that opens, `skip` is the sum.
  template <class Machine>
  static OE_SHARED void backward(Machine& machine, const Op& op) {
    if (!opens(op) || !op.passes_back) return;
    const auto dx = machine.errors(op.input);
    const auto dy = machine.errors(op.skip);
    const int* rows = machine.rows_in(op.input, op.skip);
    for_each_vector(machine, op.skip, 8,
                    [=](int64_t r, int c) { dx.store(rows[r], c, dx.load(rows[r], c) + dy.load(r, c)); });
  }
};

}  // namespace oe::inline OE_TARGET
