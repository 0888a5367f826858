// The reference back end.
#pragma once

#include "core/backend.h"

namespace oe {

// Plain scalar code that defines the right answer. Every other kernel must equal it bit for bit.
const Backend& reference_backend();

}  // namespace oe
