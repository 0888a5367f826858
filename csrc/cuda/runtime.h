// The CUDA runtime, with every call checked and every resource owned.
#pragma once

#include <cuda_runtime.h>

#include "cuda/plan.h"

namespace oe::cuda {

// Throws unless `status` is success. `doing` completes "while ...".
void check(cudaError_t status, const char* doing);

// The runtime also keeps an error for the next caller who asks; that must not be a later call of ours.
void forget(cudaError_t status);

// Makes a device current for its lifetime; -1 keeps the thread's own. Throws OE_BACKEND_UNAVAILABLE, with the remedy,
// if there is no such device or the kernels can't run on it.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device);
  ~CurrentDevice();
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] DeviceLimits limits() const;
  // Whether kernels can use `pointer` as it is. Refuses memory of another device.
  [[nodiscard]] bool holds(const void* pointer) const;

 private:
  [[nodiscard]] int attribute(cudaDeviceAttr which) const;

  int number_ = 0;
  int previous_ = 0;
};

// Waits for the work on every stream of a device. A failure is left for whoever queued that work.
void wait_for_device(int device) noexcept;

class Event {
 public:
  Event();
  ~Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  void record(cudaStream_t stream);
  [[nodiscard]] bool has_passed() const;

 private:
  cudaEvent_t event_ = nullptr;
};

// A stream that never waits for another.
class Stream {
 public:
  Stream();
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  [[nodiscard]] cudaStream_t get() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

template <class T>
void clear(T* memory, int64_t count, cudaStream_t stream) {
  if (count > 0) check(cudaMemsetAsync(memory, 0, static_cast<size_t>(count) * sizeof(T), stream), "clearing memory");
}

// Within the device.
template <class T>
void queue_copy(T* to, const T* from, int64_t count, cudaStream_t stream) {
  if (count > 0)
    check(cudaMemcpyAsync(to, from, static_cast<size_t>(count) * sizeof(T), cudaMemcpyDefault, stream), "copying");
}

// Copies between any two memories after the stream's earlier work, and waits for it.
void copy(void* to, const void* from, size_t bytes, cudaStream_t stream);

}  // namespace oe::cuda
