// The C API's memory on a GPU, for callers who don't use CUDA themselves.
#include "api/boundary.h"
#include "api/input_array.h"
#include "cuda/backend.h"

oe_status oe_cuda_allocate(int32_t device, size_t bytes, void** memory) {
  return oe::guarded([&] {
    oe::require_between(device, 0, INT32_MAX, "device");
    void*& result = oe::required(memory, "memory");
    result = oe::cuda::allocate_on(device, bytes);
  });
}

void oe_cuda_free(int32_t device, void* memory) {
  if (memory != nullptr) oe::cuda::free_on(device, memory);
}

oe_status oe_cuda_copy(int32_t device, void* to, const void* from, size_t bytes) {
  return oe::guarded([&] {
    oe::require_between(device, 0, INT32_MAX, "device");
    if (bytes == 0) return;
    if (to == nullptr || from == nullptr) oe::refuse(to == nullptr ? "to" : "from", " is NULL");
    oe::cuda::copy_on(device, to, from, bytes);
  });
}

oe_status oe_cuda_take_rows(const oe_array* from, const int64_t* rows, int64_t count, float* to) {
  return oe::guarded([&] {
    oe::check_layout(oe::required(from, "from"), "from");
    if (from->memory != OE_CUDA || from->type != OE_FLOAT32) oe::refuse("from must be float32 on a GPU");
    oe::require_between(count, 1, oe::kLargestCount / oe::greater<int64_t>(from->columns, 1), "count");
    oe::required(rows, "rows");
    oe::required(to, "to");
    for (int64_t index = 0; index < count; ++index)
      oe::require_between(rows[index], 0, from->rows - 1, "a row's number");
    oe::cuda::convert(*from, rows, {to, OE_FLOAT32, 2, count, from->columns, from->columns, OE_CUDA, from->device});
  });
}
