// Queued work is put off for as long as CUDA's rules allow, so code that forgets to wait for it reads stale data.
// Under ASan, device memory has its exact size and is poisoned whenever the host's code is running.
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "emulator.h"

struct EmulatedStream {
  int device = 0;
  std::deque<std::function<void()>> queue;
};

struct EmulatedEvent {
  EmulatedStream* stream = nullptr;
  std::shared_ptr<bool> has_passed = std::make_shared<bool>(true);
};

struct EmulatedPool {
  int device;
};

namespace emulator {
namespace {

struct Model {
  int attributes[5];  // in the order of cudaDeviceAttr
  size_t memory;
};

constexpr Model kModels[kDevices] = {
    {{20'000, 4, 227 << 10, 228 << 10, 1 << 10}, size_t{1} << 30},
    {{1, 1, 48 << 10, 64 << 10, 0}, size_t{4} << 20},
    {{20'000, 1, 99 << 10, 100 << 10, 1 << 10}, size_t{1} << 30},
};

struct Allocation {
  int device;
  size_t bytes;
};

struct Machine {
  std::mutex mutex;
  std::map<char*, Allocation, std::greater<>> allocations;
  size_t used[kDevices] = {};
  EmulatedStream default_streams[kDevices] = {{0, {}}, {1, {}}, {2, {}}};
  std::set<EmulatedStream*> streams{default_streams, default_streams + 1, default_streams + 2};
  std::map<std::pair<int, uintptr_t>, size_t> shared_limits;
  EmulatedPool pools[kDevices] = {{0}, {1}, {2}};
  Counts counts{};
  int64_t calls_until_failure = 0;
};

// Never destroyed, since other threads may still be calling at exit.
Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;

template <class Body>
cudaError_t infallible(Body body) {
  const std::lock_guard lock(machine().mutex);
  const cudaError_t status = body(machine());
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error = status;
  return status;
}

template <class Body>
cudaError_t fallible(Body body) {
  return infallible([&](Machine& m) {
    return m.calls_until_failure > 0 && --m.calls_until_failure == 0 ? cudaErrorInvalidValue : body(m);
  });
}

// Calls body(stream), which must belong to the current device.
template <class Body>
cudaError_t on_stream(cudaStream_t handle, Body body) {
  return fallible([&](Machine& m) {
    EmulatedStream& stream = handle != nullptr ? *handle : m.default_streams[current_device];
    return stream.device == current_device ? body(m, stream) : cudaErrorInvalidResourceHandle;
  });
}

const Allocation* allocation_of(const void* pointer) {
  char* address = static_cast<char*>(const_cast<void*>(pointer));
  const auto found = machine().allocations.lower_bound(address);
  return found != machine().allocations.end() && address < found->first + found->second.bytes ? &found->second
                                                                                              : nullptr;
}

void as_device(int device, const std::function<void()>& work) {
  for (const auto& [start, allocation] : machine().allocations) {
    if (allocation.device == device) ASAN_UNPOISON_MEMORY_REGION(start, allocation.bytes);
  }
  work();
  for ([[maybe_unused]] const auto& [start, allocation] : machine().allocations) {
    ASAN_POISON_MEMORY_REGION(start, allocation.bytes);
  }
}

void run_next(EmulatedStream& stream) {
  as_device(stream.device, stream.queue.front());
  stream.queue.pop_front();
}

cudaError_t drain(EmulatedStream& stream) {
  while (!stream.queue.empty()) run_next(stream);
  return cudaSuccess;
}

}  // namespace

Counts counts() {
  const std::lock_guard lock(machine().mutex);
  machine().counts.allocations = std::ssize(machine().allocations);
  return machine().counts;
}

int64_t fail_after(int64_t calls) {
  const std::lock_guard lock(machine().mutex);
  return std::exchange(machine().calls_until_failure, calls);
}

cudaError_t allow_shared_bytes(uintptr_t kernel, int bytes) {
  return fallible([&](Machine& m) {
    if (bytes > kModels[current_device].attributes[cudaDevAttrMaxSharedMemoryPerBlockOptin])
      return cudaErrorInvalidValue;
    m.shared_limits[{current_device, kernel}] = static_cast<size_t>(bytes);
    return cudaSuccess;
  });
}

cudaError_t enqueue(Launch launch, cudaStream_t stream) {
  return on_stream(stream, [&](Machine& m, EmulatedStream& target) {
    if (launch.blocks == 0 || launch.threads == 0 || launch.threads > 1024 || launch.threads % 32 != 0)
      return cudaErrorInvalidConfiguration;
    if (launch.shared_bytes > m.shared_limits.try_emplace({current_device, launch.kernel}, 48 << 10).first->second)
      return cudaErrorInvalidValue;
    ++m.counts.launches;
    m.counts.launches_on_default_stream += stream == nullptr ? 1 : 0;
    target.queue.emplace_back([queued = std::move(launch)] { execute(queued); });
    return cudaSuccess;
  });
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "an emulated error";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return fallible([](Machine&) { return cudaSuccess; });
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return fallible([](Machine&) { return cudaSuccess; });
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return last_error = cudaErrorInvalidValue;
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return fallible([&](Machine&) {
    *value = kModels[device].attributes[attribute];
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return fallible([&](Machine& m) {
    *total = kModels[current_device].memory;
    *free = *total - m.used[current_device];
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return infallible([&](Machine& m) {
    for (EmulatedStream* stream : m.streams) {
      if (stream->device == current_device) drain(*stream);
    }
    return cudaSuccess;
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return fallible([&](Machine& m) {
    *pool = &m.pools[properties->location.id];
    return cudaSuccess;
  });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/, void* /*value*/) {
  return fallible([](Machine&) { return cudaSuccess; });
}

// It keeps nothing, so that ASan sees each buffer's end.
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr /*attribute*/, void* value) {
  return fallible([&](Machine& m) {
    *static_cast<uint64_t*>(value) = m.used[pool->device];
    return cudaSuccess;
  });
}

cudaError_t cudaMallocFromPoolAsync(void** memory, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  return on_stream(stream, [&](Machine& m, EmulatedStream&) {
    if (bytes > kModels[pool->device].memory - m.used[pool->device]) return cudaErrorMemoryAllocation;
    if (posix_memalign(memory, 256, bytes) != 0) return cudaErrorMemoryAllocation;
    std::memset(*memory, 0xFF, bytes);
    ASAN_POISON_MEMORY_REGION(*memory, bytes);
    m.allocations[static_cast<char*>(*memory)] = {pool->device, bytes};
    m.used[pool->device] += bytes;
    return cudaSuccess;
  });
}

// It waits for no other stream.
cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  return infallible([&](Machine& m) {
    drain(stream != nullptr ? *stream : m.default_streams[current_device]);
    const auto found = m.allocations.extract(static_cast<char*>(memory));
    if (found.empty()) crash("freeing memory that the pool did not give");
    m.used[found.mapped().device] -= found.mapped().bytes;
    m.counts.frees_beside_work += std::ranges::count_if(m.streams, [](auto* other) { return !other->queue.empty(); });
    std::free(memory);
    return cudaSuccess;
  });
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return cudaMallocFromPoolAsync(memory, bytes, &machine().pools[current_device], nullptr);
}

// CUDA says only that it may wait for other streams.
cudaError_t cudaFree(void* memory) { return cudaFreeAsync(memory, nullptr); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return fallible([&](Machine&) {
    const Allocation* allocation = allocation_of(pointer);
    *attributes = {cudaMemoryTypeUnregistered, -2};
    if (allocation != nullptr) *attributes = {cudaMemoryTypeDevice, allocation->device};
    return cudaSuccess;
  });
}

// As with pageable host memory: the copy is done on return, after the earlier work of this stream only.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  return on_stream(stream, [&](Machine& m, EmulatedStream& target) {
    drain(target);
    as_device(current_device, [&] { std::memcpy(to, from, bytes); });
    const bool to_host = allocation_of(to) == nullptr;
    (to_host ? m.counts.bytes_to_host : m.counts.bytes_to_device) += static_cast<int64_t>(bytes);
    for (const EmulatedStream* other : m.streams) m.counts.copies_beside_kernels += other->queue.empty() ? 0 : 1;
    if (to_host && current_device == kFaulty && bytes > 100) *static_cast<char*>(to) ^= 1;
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  return on_stream(stream, [&](Machine&, EmulatedStream& target) {
    if (allocation_of(memory) == nullptr) return cudaErrorInvalidValue;
    target.queue.emplace_back([=] { std::memset(memory, value, bytes); });
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return fallible([&](Machine& m) {
    m.streams.insert(*stream = new EmulatedStream{current_device, {}});
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return infallible([&](Machine& m) {
    drain(*stream);
    m.streams.erase(stream);
    delete stream;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return on_stream(stream, [](Machine&, EmulatedStream& target) { return drain(target); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return fallible([&](Machine&) {
    *event = new EmulatedEvent;
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return on_stream(stream, [&](Machine&, EmulatedStream& target) {
    *event = {&target, std::make_shared<bool>(false)};
    target.queue.emplace_back([has_passed = event->has_passed] { *has_passed = true; });
    return cudaSuccess;
  });
}

// The device gets on by one piece of work each time that it is asked.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  return fallible([&](Machine&) {
    if (!*event->has_passed) run_next(*event->stream);
    return *event->has_passed ? cudaSuccess : cudaErrorNotReady;
  });
}
