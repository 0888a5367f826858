// y = x table' + b, with the embedding's table (vocabulary, dim) as the matrix.
// Back: dx = dy table; dtable += dy' x and db += dy, in rising rows.
#pragma once

#include "core/multiply.h"
#include "core/ops/operation.h"

namespace oe::inline OE_TARGET {

struct TiedHead : Operation {
  static constexpr const char* kLayers[] = {"tied_head"};

  template <class Builder>
  static void lower(const oe_layer& layer, Builder& builder) {
    const Tensor table = builder.tie_table();
    builder.read(table.columns, "the embedding's dim");
    const int bias = layer.bias != 0 ? builder.tensor("bias", Role::kZeros, 1, table.rows) : kAbsent;
    builder.append({.weight = 0, .bias = bias}, table.rows);
  }

  static int64_t scratch(const Network& net, const Op& /*op*/) { return int64_t{kStrip} * net.embedding_dim; }
  static double row_operations(const Network& net, const Op& /*op*/) {
    return 6.0 * net.vocabulary * net.embedding_dim;
  }

  template <class Machine>
  static OE_SHARED void forward(Machine& machine, const Op& op) {
    using V = typename Machine::V;
    const int dim = machine.net().embedding_dim;
    const int count = machine.count(op.output);
    share_tokens(machine, op, [&](int first, int tokens, int member) {
      const Grid<V> transposed = Grid<V>::over(machine.scratch(member), kStrip);
      const Grid<V> y = machine.values(op.output).from(0, first);
      for (int c = 0; c < tokens; c += kLanesOf<V>) {
        const auto token = [&](int lane) { return first + lesser(c + lane, tokens - 1); };
        machine.weights(op.weight).transpose(token, dim, transposed.from(0, c));
        for (int r = 0; r < count && op.bias != kAbsent; ++r)
          y.store(r, c, machine.weights(op.bias).load(0, first + c));
      }
      multiply(count, tokens, dim, machine.values(op.input).along(), transposed, y,
               op.bias != kAbsent ? From::kOut : From::kZero);
    });
  }

  template <class Machine>
  static OE_SHARED void backward(Machine& machine, const Op& op) {
    const int dim = machine.net().embedding_dim;
    const int count = machine.count(op.output);
    const auto dy = machine.errors(op.output);
    const int vocabulary = machine.net().vocabulary;
    // A large table is beyond the caches, so each thread takes all its rows through one piece before the next.
    const int rows = padded(divide_up(lesser(greater(count, 1), kBlockExamples), machine.crew_size()));
    machine.share(divide_up(count, rows), int64_t{2} * rows * dim * vocabulary, [&](int stretch, int /*member*/) {
      const int first = stretch * rows;
      for (int64_t token = 0; token < vocabulary; token += kPiece) {
        multiply(lesser(rows, count - first), dim, static_cast<int>(lesser<int64_t>(kPiece, vocabulary - token)),
                 dy.from(first, token).along(), machine.weights(op.weight).from(token),
                 machine.errors(op.input).from(first), token == 0 ? From::kZero : From::kOut);
      }
    });
    share_tokens(machine, op, [&](int first, int tokens, int /*member*/) {
      multiply(tokens, dim, count, dy.from(0, first).down(), machine.values(op.input),
               machine.gradient(op.weight).from(first), From::kOut);
      if (op.bias != kAbsent) add_rows(dy.from(0, first), count, tokens, machine.gradient(op.bias).from(0, first));
    });
  }

 private:
  static constexpr int kStrip = 2 * kMostLanes;  // tokens at a time
  static constexpr int kPiece = 128;             // tokens in a sum over the vocabulary

  template <class Machine, class Body>
  static OE_INLINE void share_tokens(Machine& machine, const Op& op, Body body) {
    const Network& net = machine.net();
    const int64_t operations = int64_t{2} * kStrip * net.embedding_dim * machine.count(op.output);
    machine.share(divide_up(net.vocabulary, kStrip), operations, [&](int strip, int member) {
      body(strip * kStrip, lesser(kStrip, net.vocabulary - strip * kStrip), member);
    });
  }
};

}  // namespace oe::inline OE_TARGET
