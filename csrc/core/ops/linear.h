// y = activation(x W' + b), for x (rows, inputs), W (outputs, inputs) and b (outputs).
// Back: dx = (dy W) * the slopes of x's activation, dW = dy' x, and db = the sum of dy's rows.
//
// Nearly all of the time goes here, so each machine keeps W in a layout of its own, and supplies the products.
#pragma once

#include "core/ops/operation.h"

namespace oe::inline OE_TARGET {

struct Linear : Operation {
  static constexpr const char* kLayers[] = {"linear"};

  template <class Builder>
  static void lower(const oe_layer& layer, Builder& builder) {
    builder.read(layer.inputs, "inputs");
    builder.linear("", builder.size(layer.outputs, "outputs"), Role::kMatrix, layer.bias != 0, Role::kBias);
  }

  static double row_operations(const Network& net, const Op& op) {
    return (op.passes_back ? 6.0 : 4.0) * width_of(net, op.input) * width_of(net, op.output);
  }

  template <class Machine>
  static OE_INLINE void forward(Machine& machine, const Op& op) {
    machine.linear_forward(op);
  }

  template <class Machine>
  static OE_INLINE void backward(Machine& machine, const Op& op) {
    machine.linear_backward(op);
  }
};

}  // namespace oe::inline OE_TARGET
