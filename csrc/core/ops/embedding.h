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

  // Places rise and columns fall, so that what overruns one token's place is overwritten.
  template <class Machine>
  static OE_SHARED void forward(Machine& machine, const Op& op) {
    constexpr int kLanes = kLanesOf<typename Machine::V>;
    const auto table = machine.weights(op.weight);
    const auto y = machine.values(op.output);
    const int dim = machine.net().embedding_dim;
    share_rows(machine, op.output, 2, [&](int first, int end) {
      for (int c = (dim - 1) / kLanes * kLanes; c >= 0; c -= kLanes) {
        for_each_use(machine, op, first, end, [=](int r, int64_t place, int token) OE_INLINE_LAMBDA {
          y.store(r, place + c, table.load(token, c));
        });
      }
    });
  }

  template <class Machine>
  static OE_SHARED void backward(Machine& machine, const Op& op) {
    const auto gradient = machine.gradient(op.weight);
    const auto dy = machine.errors(op.output);
    const int count = machine.count(op.output);
    share_table(machine, machine.net().embedding_dim, count, [&](int c, auto owns) {
      for_each_use(machine, op, 0, count, [=](int r, int64_t place, int token) OE_INLINE_LAMBDA {
        if (owns(token)) gradient.store(token, c, gradient.load(token, c) + dy.load(r, place + c));
      });
    });
  }

 private:
  // Calls use(row, the token's first column in it, token) for the rows [first, end).
  template <class Machine, class Use>
  static OE_INLINE void for_each_use(Machine& machine, const Op& op, int first, int end, Use use) {
    const int dim = machine.net().embedding_dim;
    const int width = width_of(machine.net(), op.output);
    for (int r = first; r < end; ++r) {
      const int32_t* token = machine.tokens_from(machine.place(op.output, r));
      for (int64_t place = 0; place < width; place += dim) use(r, place, *token++);
    }
  }
};

}  // namespace oe::inline OE_TARGET
