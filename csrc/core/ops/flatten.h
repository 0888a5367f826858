// Lays an example's positions end to end: x (examples x context, dim) becomes y (examples, context x dim).
#pragma once

#include "core/ops/operation.h"

namespace oe::inline OE_TARGET {

struct Flatten : Operation {
  static constexpr const char* kLayers[] = {"flatten"};

  template <class Builder>
  static void lower(const oe_layer& /*layer*/, Builder& builder) {
    builder.require_sequence();
    builder.flatten();
  }

  template <class Machine>
  static OE_SHARED void forward(Machine& machine, const Op& op) {
    const auto x = machine.values(op.input);
    const auto y = machine.values(op.output);
    for_each_piece(machine, op, [=](int e, int to, int r, int c) { y.store(e, to, x.load(r, c)); });
  }

  template <class Machine>
  static OE_SHARED void backward(Machine& machine, const Op& op) {
    const auto dx = machine.errors(op.input);
    const auto dy = machine.errors(op.output);
    for_each_piece(machine, op, [=](int e, int from, int r, int c) { dx.store(r, c, dy.load(e, from)); });
  }

 private:
  // Calls use(row and column of y, row and column of x). Columns rise, so that an overrun is overwritten.
  template <class Machine, class Use>
  static OE_INLINE void for_each_piece(Machine& machine, const Op& op, Use use) {
    const int dim = width_of(machine.net(), op.input);
    const int context = machine.net().context;
    machine.share(machine.examples(), int64_t{context} * dim, [&](int example, int /*member*/) {
      const int first = machine.first_row(op.input, example);
      for (int position = 0; position < context; ++position) {
        for (int c = 0; c < dim; c += kLanesOf<typename Machine::V>)
          use(example, position * dim + c, first + position, c);
      }
    });
  }
};

}  // namespace oe::inline OE_TARGET
