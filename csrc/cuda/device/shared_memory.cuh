// Shared memory, and copies into it that run beside the arithmetic. The emulator has a header in place of this one.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace oe::cuda {

// The launch's dynamic shared memory.
__device__ __forceinline__ float* shared_memory() {
  extern __shared__ float4 quads[];
  return reinterpret_cast<float*>(quads);
}

// Starts copying a float from global memory, if `wanted`.
__device__ __forceinline__ void start_copy(float* to, const float* from, bool wanted) {
#if __CUDA_ARCH__ >= 800
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.ca.shared.global.L2::128B [%0], [%1], 4; }" ::"r"(address),
      "l"(from), "r"(static_cast<int>(wanted))
      : "memory");
#else
  if (wanted) *to = *from;
#endif
}

// Closes a group of the thread's copies.
__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all the thread's groups but the last kPending.
template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

}  // namespace oe::cuda
