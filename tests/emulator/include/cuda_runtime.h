// Stands in for the CUDA runtime and the device's built-ins, so that the real kernels and their launch code compile
// for the host. It has just what they use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,performance-enum-size): CUDA's names
#define CUDART_VERSION 13000
#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

struct dim3 {
  unsigned x;
  explicit constexpr dim3(unsigned size = 1) noexcept : x(size) {}
};

struct alignas(16) float4 {
  float x, y, z, w;
};

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorInvalidConfiguration,
  cudaErrorMemoryAllocation,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorDevicesUnavailable,
  cudaErrorNoKernelImageForDevice,
  cudaErrorUnsupportedPtxVersion,
  cudaErrorJitCompilerNotFound,
  cudaErrorJitCompilationDisabled,
  cudaErrorCallRequiresNewerDriver,
  cudaErrorInvalidResourceHandle,
  cudaErrorNotReady,
  cudaErrorNotSupported,
};

enum cudaDeviceAttr {
  cudaDevAttrClockRate,
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrMaxSharedMemoryPerMultiprocessor,
  cudaDevAttrReservedSharedMemoryPerBlock,
};

enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeDevice, cudaMemoryTypeManaged };
enum cudaMemcpyKind { cudaMemcpyDefault };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
constexpr unsigned cudaEventDisableTiming = 2;
constexpr unsigned cudaStreamNonBlocking = 1;

struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
};

enum cudaMemAllocationType { cudaMemAllocationTypePinned = 1 };
enum cudaMemLocationType { cudaMemLocationTypeDevice = 1 };
enum cudaMemPoolAttr {
  cudaMemPoolAttrReleaseThreshold,
  cudaMemPoolAttrReservedMemCurrent,
  cudaMemPoolAttrUsedMemCurrent
};

struct cudaMemPoolProps {
  cudaMemAllocationType allocType;
  struct {
    cudaMemLocationType type;
    int id;
  } location;
};

using cudaMemPool_t = struct EmulatedPool*;
using cudaStream_t = struct EmulatedStream*;
using cudaEvent_t = struct EmulatedEvent*;

cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value);
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value);
cudaError_t cudaMallocFromPoolAsync(void** memory, size_t bytes, cudaMemPool_t pool, cudaStream_t stream);
cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventQuery(cudaEvent_t event);

namespace emulator {

struct Launch {
  uintptr_t kernel;
  unsigned blocks;
  unsigned threads;
  size_t shared_bytes;
  std::function<void()> body;
};

cudaError_t enqueue(Launch launch, cudaStream_t stream);
cudaError_t allow_shared_bytes(uintptr_t kernel, int bytes);

void* shared_memory();
void sync_block();
// A copy spoils its target at once, and fills it only when the thread waits for its group.
void start_copy(float* to, const float* from);
void commit_copies();
void wait_for_copies(unsigned pending_groups);
// Waits for the mask's lanes, and returns what each lane brought.
const uint64_t* exchange(unsigned mask, uint64_t value);

template <class T>
T shuffle(unsigned mask, T value, unsigned lane) {
  uint64_t word = 0;
  std::memcpy(&word, &value, sizeof(value));
  std::memcpy(&value, exchange(mask, word) + lane, sizeof(value));
  return value;
}

}  // namespace emulator

template <class Arguments>
cudaError_t cudaLaunchKernel(void (*kernel)(Arguments), dim3 grid, dim3 block, void** pointers, size_t shared_bytes,
                             cudaStream_t stream) {
  const auto body = [kernel, arguments = *static_cast<Arguments*>(pointers[0])] { kernel(arguments); };
  return emulator::enqueue({reinterpret_cast<uintptr_t>(kernel), grid.x, block.x, shared_bytes, body}, stream);
}

template <class Arguments>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Arguments), cudaFuncAttribute /*attribute*/, int bytes) {
  return emulator::allow_shared_bytes(reinterpret_cast<uintptr_t>(kernel), bytes);
}

// Only one thread runs at a time, so these need no more than plain variables.
inline dim3 threadIdx;
inline dim3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;

inline void __syncthreads() { emulator::sync_block(); }
inline void __syncwarp(unsigned mask = 0xFFFFFFFFU) { emulator::exchange(mask, 0); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline void atomicAdd(unsigned long long* sum, unsigned long long term) { *sum += term; }
inline unsigned atomicOr(unsigned* bits, unsigned more) { return std::exchange(*bits, *bits | more); }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width) {
  const auto group = static_cast<unsigned>(width);
  return emulator::shuffle(mask, value, threadIdx.x % 32 / group * group + static_cast<unsigned>(lane) % group);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return emulator::shuffle(mask, value, threadIdx.x % 32 ^ static_cast<unsigned>(distance));
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  const uint64_t* votes = emulator::exchange(mask, vote != 0 ? 1 : 0);
  unsigned bits = 0;
  for (unsigned lane = 0; lane < 32; ++lane) bits |= static_cast<unsigned>(votes[lane]) << lane;
  return bits;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,performance-enum-size)
