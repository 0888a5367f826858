// y[position] = table[token], for a table (vocabulary, dim). Back: dtable[token] += dy[position], in rising rows.
// When it is flattened at once, a row of y holds all of an example's positions.
#pragma once

#include "core/ops/operation.h"

namespace oe::inline OE_TARGET {

struct Embedding : Operation {
  static constexpr const char* kLayers[] = {"embedding"};

  template <class Builder>
  static void lower(const oe_layer& layer, Builder& builder) {
    const int vocabulary = builder.read_tokens(layer.inputs);
    const int dim = builder.size(layer.outputs, "dim");
    builder.append({.weight = builder.tensor("weight", Role::kTable, vocabulary, dim)}, dim, RowsOf::kPositions);
  }

  // Columns go backwards, so that what overruns one token's place is overwritten.
  template <class Machine>
  static void forward(Machine& machine, const Op& op) {
    const auto table = machine.weights(op.weight);
    const auto y = machine.values(op.output);
    for_each_use(machine, op, [=](int r, int64_t place, int64_t token, int c) OE_INLINE_LAMBDA {
      y.store(r, place + c, table.load(token, c));
    });
  }

  template <class Machine>
  static void backward(Machine& machine, const Op& op) {
    const auto gradient = machine.gradient(op.weight);
    const auto dy = machine.errors(op.output);
    for_each_use(machine, op, [=](int r, int64_t place, int64_t token, int c) OE_INLINE_LAMBDA {
      gradient.store(token, c, gradient.load(token, c) + dy.load(r, place + c));
    });
  }

 private:
  // Calls use(row, the token's first column in it, token, column of the table).
  template <class Machine, class Use>
  static OE_INLINE void for_each_use(Machine& machine, const Op& op, Use use) {
    constexpr int kLanes = kLanesOf<typename Machine::V>;
    const int dim = machine.net().embedding_dim;
    const int width = width_of(machine.net(), op.output);
    const int count = machine.count(op.output);
    for (int r = 0; r < count; ++r) {
      const int32_t* tokens = machine.tokens_from(machine.place(op.output, r));
      for (int c = (dim - 1) / kLanes * kLanes; c >= 0; c -= kLanes) {
        const int32_t* token = tokens;
        for (int64_t place = 0; place < width; place += dim) use(r, place, *token++, c);
      }
    }
  }
};

}  // namespace oe::inline OE_TARGET
