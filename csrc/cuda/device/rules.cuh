// The forms of the update that the kernels hold. Four serve all six rules, since a richer one gives the same bits.
#pragma once

#include "cuda/device/quad.cuh"

namespace oe::cuda {

template <class Body>
OE_DEVICE void visit_device_rule(Rule rule, Body body) {
  if (rule == Rule::kSgd) return body(RuleTag<Rule::kSgd>{});
  if (rule == Rule::kSgdDecay) return body(RuleTag<Rule::kSgdDecay>{});
  if (moments_of(rule) == 1) return body(RuleTag<Rule::kMomentumFull>{});
  body(RuleTag<Rule::kAdamDecay>{});
}

}  // namespace oe::cuda
