// Starting weights. They depend on the network, the scheme and the seed alone.
#pragma once

#include "core/problem.h"

namespace oe {

enum class Scheme { kPyTorch, kHe, kXavier, kGpt2 };

void init_weights(const Network& net, Scheme scheme, uint64_t seed, float* weights);

}  // namespace oe
