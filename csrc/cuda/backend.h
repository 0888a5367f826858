// The CUDA back end. Without nvcc, absent.cpp stands in, and everything here throws OE_BACKEND_UNAVAILABLE.
#pragma once

#include "core/array_types.h"
#include "core/backend.h"

namespace oe::cuda {

const Backend& backend();

// These wait for the device's default stream, and for their own work. Freeing, summarising and converting wait for all
// its streams, since they can't know which one uses the array.
void* allocate_on(int device, size_t bytes);
void free_on(int device, void* memory) noexcept;

struct FreeOn {
  int device;
  void operator()(void* memory) const { free_on(device, memory); }
};

void copy_on(int device, void* to, const void* from, size_t bytes);
ArraySummary summarize(const oe_array& array);
// Fills `to`, of OE_FLOAT32, OE_INT32 or OE_INT64, with the given rows of `from`, or all. `rows` is on the host.
void convert(const oe_array& from, const int64_t* rows, const oe_array& to);

struct RunsAndSteps {
  int64_t first_run;
  int64_t runs;
  int64_t start_step;
  int64_t stop_step;
};

void expand_orders(const Orders& orders, const RunsAndSteps& wanted, const Execution& execution, int64_t* indices);

// convert() for all rows, but on a stream, and without waiting or allocating.
void queue_conversion(const oe_array& from, const oe_array& to, void* stream);

}  // namespace oe::cuda
