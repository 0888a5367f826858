// Chooses where a job runs.
#pragma once

#include "core/backend.h"

namespace oe {

// What about a job bears on the choice.
struct Needs {
  Needs() = default;
  Needs(const Network& net, int64_t run_count, int64_t step_count, int64_t batch_size, size_t number_bytes);

  // Notes an input that is on a GPU. Refuses inputs on two.
  void include(const oe_array& array, const char* name);

  double runs = 0;
  double steps = 0;
  double operations_per_step = 0;  // of one run
  bool is_float32 = true;
  int device = -1;
  const char* array_on_device = nullptr;
};

struct Placement {
  const Backend& backend;
  Execution execution;
};

// Fills in the defaults. `requested` may be null.
Execution execution_of(const oe_execution* requested);

Placement place(const oe_execution* requested, const Needs& needs);

}  // namespace oe
