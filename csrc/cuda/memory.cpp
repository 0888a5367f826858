#include "cuda/memory.h"

#include <atomic>
#include <utility>

#include "core/backend.h"
#include "core/error.h"

namespace oe::cuda {
namespace {

// Mapping memory anew would take longer than many a whole job.
constexpr uint64_t kShareKept = 16;

struct CardMemory {
  size_t free = 0;
  size_t total = 0;

  CardMemory() { check(cudaMemGetInfo(&free, &total), "asking for the free memory"); }
};

// Racing threads may each make one; unlike a lock, that leaves nothing for a fork to freeze.
cudaMemPool_t current_pool() {
  static std::atomic<cudaMemPool_t> pools[kMostDevices];
  int device = 0;
  check(cudaGetDevice(&device), "asking for the current device");
  if (cudaMemPool_t known = pools[device].load()) return known;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  uint64_t kept = CardMemory().total / kShareKept;
  cudaMemPool_t made = nullptr;
  check(cudaMemPoolCreate(&made, &properties), "creating a memory pool");
  check(cudaMemPoolSetAttribute(made, cudaMemPoolAttrReleaseThreshold, &kept), "creating a memory pool");
  cudaMemPool_t first = nullptr;
  return pools[device].compare_exchange_strong(first, made) ? made : first;
}

double pool_bytes(cudaMemPoolAttr which) {
  uint64_t bytes = 0;
  check(cudaMemPoolGetAttribute(current_pool(), which, &bytes), "asking for the free memory");
  return static_cast<double>(bytes);
}

void check_allocation(cudaError_t status, size_t bytes) {
  if (status != cudaErrorMemoryAllocation) return check(status, "allocating memory");
  forget(status);
  throw Error(OE_OUT_OF_MEMORY, join("the GPU could not supply ", in_units(static_cast<double>(bytes)), " of memory; ",
                                     in_units(free_bytes()), " is free"));
}

// The wait is when the pool lets go of what it doesn't keep.
void release(void* memory, cudaStream_t stream) noexcept {
  forget(cudaFreeAsync(memory, stream));
  forget(cudaStreamSynchronize(stream));
}

}  // namespace

double free_bytes() {
  return static_cast<double>(CardMemory().free) + pool_bytes(cudaMemPoolAttrReservedMemCurrent) -
         pool_bytes(cudaMemPoolAttrUsedMemCurrent);
}

void* allocate_plain(size_t bytes) {
  void* memory = nullptr;
  check_allocation(cudaMalloc(&memory, bytes), bytes);
  return memory;
}

DeviceMemory::~DeviceMemory() {
  for (void* memory : taken_) release(memory, stream_);
}

void* DeviceMemory::take_bytes(size_t bytes) {
  if (bytes == 0) return nullptr;
  taken_.reserve(taken_.size() + 1);
  void* memory = nullptr;
  check_allocation(cudaMallocFromPoolAsync(&memory, bytes, current_pool(), stream_), bytes);
  taken_.push_back(memory);
  check(cudaStreamSynchronize(stream_), "allocating memory");
  return memory;
}

void DeviceMemory::give_back(void* memory) {
  std::erase(taken_, memory);
  release(memory, stream_);
}

void DeviceBuffer::clear(DeviceMemory& memory, cudaStream_t user) {
  if (data_ == nullptr) return;
  check(cudaStreamSynchronize(user), "running a kernel");
  memory.give_back(std::exchange(data_, nullptr));
  bytes_ = 0;
}

}  // namespace oe::cuda
