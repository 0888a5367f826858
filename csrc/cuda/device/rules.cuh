// The forms of the update that the kernels hold. Four serve the six rules of `FusedOptimizers`, since a richer one
// gives the same bits.
#pragma once

#include "cuda/device/quad.cuh"

namespace oe::cuda {

template <class Body>
OE_DEVICE void visit_device_rule(Rule rule, Body body) {
  if (rule == kRuleOf<PlainDescent>) return body(PlainDescent{});
  if (rule == kRuleOf<DecayingDescent>) return body(DecayingDescent{});
  if (moments_of(rule) == 1) return body(FullMomentum{});
  body(DecayingAdam{});
}

}  // namespace oe::cuda
