// The one walk through a network: forward over its operations, and then back. A machine supplies the memory, the
// number type and the products of linear operations. To add an operation, append it to `Operations`.
#pragma once

#include "core/ops/activate.h"
#include "core/ops/attention.h"
#include "core/ops/dropout.h"
#include "core/ops/embedding.h"
#include "core/ops/flatten.h"
#include "core/ops/gated.h"
#include "core/ops/linear.h"
#include "core/ops/norm.h"
#include "core/ops/positions.h"
#include "core/ops/residual.h"
#include "core/ops/tied_head.h"

namespace oe::inline OE_TARGET {

using Operations =
    KindList<Linear, Activate, Embedding, Positions, Flatten, Residual, Dropout, Norm, Attention, TiedHead, Gated>;

template <class Kind>
OE_INLINE bool is_a(const Op& op) {
  return op.kind == Operations::index_of<Kind>();
}

// What an operation declares of itself in core/ops/operation.h.
struct Demands {
  int64_t kept;
  int64_t scratch;
  double row_operations;
};

inline Demands demands_of(const Network& net, const Op& op, int examples) {
  Demands demands{};
  Operations::visit(op.kind, [&]<class Kind>(Kind) {
    demands = {Kind::kept(net, op, examples), Kind::scratch(net, op), Kind::row_operations(net, op)};
  });
  return demands;
}

template <class Machine>
OE_INLINE void walk_forward(const Program& program, Machine& machine) {
  for (const Op& op : program.ops) {
    Operations::visit(op.kind, [&]<class Kind>(Kind) OE_INLINE_LAMBDA {
      if constexpr (Machine::template kRuns<Kind>) Kind::forward(machine, op);
    });
  }
}

// Nothing before `first_op` learns.
template <class Machine>
OE_INLINE void walk_backward(const Program& program, Machine& machine, int first_op = 0) {
  for (int index = program.ops.count - 1; index >= first_op && program.ops[index].needs_errors(); --index) {
    const Op& op = program.ops[index];
    Operations::visit(op.kind, [&]<class Kind>(Kind) OE_INLINE_LAMBDA {
      if constexpr (Machine::template kRuns<Kind>) Kind::backward(machine, op);
    });
  }
}

}  // namespace oe::inline OE_TARGET
