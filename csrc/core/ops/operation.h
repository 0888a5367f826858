// What every operation has. One is a struct that derives from Operation and has:
//
//   kLayers                    the names of the layers that lower to it
//   lower(layer, builder)      checks a layer, and appends its tensors and operations; see api/lowering.h
//   forward(machine, op)       fills the values of op.output
//   backward(machine, op)      fills the errors of op.input from those of op.output, and adds to its tensors' gradient
//
// The passes are written once over the machine's number type; host/workspace.h lists what a machine offers. They must
// keep the order of sums of reference/operations.h. On a GPU every thread runs the pass, so it may write only inside
// `share`, and no share may read what another of the same pass writes.
#pragma once

#include <orderengine/orderengine.h>

#include "core/grid.h"
#include "core/problem.h"

namespace oe::inline OE_TARGET {

struct Operation {
  // The numbers that the forward pass over so many examples keeps for the backward pass, besides its input.
  static int64_t kept(const Network& /*net*/, const Op& /*op*/, int /*examples*/) { return 0; }
  // The numbers that each thread needs meanwhile.
  static int64_t scratch(const Network& /*net*/, const Op& /*op*/) { return 0; }
  // Useful floating-point operations in the matrix products of one row, forward and back.
  static double row_operations(const Network& /*net*/, const Op& /*op*/) { return 0; }
};

OE_INLINE int width_of(const Network& net, int value) { return net.program->values[value].width; }

OE_INLINE int padded(int count) { return round_up(count, kMostLanes); }

OE_INLINE int most_rows_of(const Network& net, int value, int examples) {
  return net.program->values[value].rows == RowsOf::kExamples ? examples : examples * net.context;
}

// Calls body(first, end) for stretches of a value's rows, on any thread. A stretch has at most kMostLanes rows.
template <class Machine, class Body>
OE_INLINE void share_rows(Machine& machine, int value, int operations_each, Body body) {
  const int count = machine.count(value);
  const int64_t operations = int64_t{operations_each} * kMostLanes * width_of(machine.net(), value);
  machine.share(divide_up(count, kMostLanes), operations, [&](int stretch, int /*member*/) {
    body(stretch * kMostLanes, lesser(count, (stretch + 1) * kMostLanes));
  });
}

// Calls body(row, column) for each vector of a value, in rising columns. `operations_each` is a unit's rough cost.
template <class Machine, class Body>
OE_INLINE void for_each_vector(Machine& machine, int value, int operations_each, Body body) {
  const int width = width_of(machine.net(), value);
  share_rows(machine, value, operations_each, [&](int first, int end) {
    const Body local = body;  // whose captures then stay in registers
    for (int64_t r = first; r < end; ++r) {
      for (int c = 0; c < width; c += kLanesOf<typename Machine::V>) local(r, c);
    }
  });
}

// For adding `terms` rows to a table's gradient, each entry's in order. Calls body(column, owns) for each vector of
// columns, on any thread, which may touch only those rows of the table for which owns(row).
template <class Machine, class Body>
OE_INLINE void share_table(Machine& machine, int width, int64_t terms, Body body) {
  constexpr int kLanes = kLanesOf<typename Machine::V>;
  const int vectors = divide_up(width, kLanes);
  int classes = 1;  // of rows, by their low bits
  while (2 * classes <= machine.crew_size() / vectors) classes *= 2;
  machine.share(vectors * classes, terms * kLanes, [&](int task, int /*member*/) {
    body(task % vectors * kLanes,
         [low_bits = classes - 1, own = task / vectors](int row) OE_INLINE_LAMBDA { return (row & low_bits) == own; });
  });
}

// sums[c] += rows[r][c] for each r in turn.
template <class V>
OE_SHARED void add_rows(Grid<V> rows, int count, int width, Grid<V> sums) {
  for (int r = 0; r < count; ++r) {
    for (int c = 0; c < width; c += kLanesOf<V>) sums.store(0, c, sums.load(0, c) + rows.load(r, c));
  }
}

}  // namespace oe::inline OE_TARGET
