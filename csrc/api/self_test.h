// What a GPU must pass before "auto" trusts it with a job.
#pragma once

#include "core/backend.h"

namespace oe {

// Compares each of a GPU's kernels with the CPU, once for each device. Returns the name of one that differs, or null.
const char* self_test(const Backend& gpu, const Execution& execution);

}  // namespace oe
