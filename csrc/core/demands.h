// For planning, on the host.
#pragma once

#include "core/walk.h"

namespace oe::inline OE_TARGET {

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

}  // namespace oe::inline OE_TARGET
