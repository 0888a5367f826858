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

enum class Direction { kForward, kBackward };

template <class Machine>
constexpr bool kHandsOver = requires { &Machine::hand_over; };

// A machine runs an operation's pass, or hands it over to be run elsewhere, or has no such operation.
template <Direction kDirection, class Machine>
OE_INLINE void run_operation(const Op& op, Machine& machine) {
  Operations::visit(op.kind, [&]<class Kind>(Kind) OE_INLINE_LAMBDA {
    if constexpr (Machine::template kRuns<Kind> && kDirection == Direction::kForward) {
      Kind::forward(machine, op);
    } else if constexpr (Machine::template kRuns<Kind>) {
      Kind::backward(machine, op);
    } else if constexpr (kHandsOver<Machine>) {
      machine.hand_over(op, kDirection);
    }
  });
}

template <class Machine>
OE_INLINE void walk_forward(const Program& program, Machine& machine) {
  for (const Op& op : program.ops) run_operation<Direction::kForward>(op, machine);
}

// Nothing before `first_op` learns.
template <class Machine>
OE_INLINE void walk_backward(const Program& program, Machine& machine, int first_op = 0) {
  for (int index = program.ops.count - 1; index >= first_op && program.ops[index].needs_errors(); --index) {
    run_operation<Direction::kBackward>(program.ops[index], machine);
  }
}

}  // namespace oe::inline OE_TARGET
