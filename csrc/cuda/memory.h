// Device memory. Scratch comes from a pool of our own for each device, which keeps some for the next call.
#pragma once

#include <vector>

#include "cuda/runtime.h"

namespace oe::cuda {

// Of the current device, counting what the pool keeps.
double free_bytes();

// For arrays that leave the library. Unlike a pool's memory, other devices and processes can be given access to it.
void* allocate_plain(size_t bytes);

// Allocations that any stream may use at once, and that are freed together, by when nothing may be using them.
class DeviceMemory {
 public:
  explicit DeviceMemory(cudaStream_t idle_stream) : stream_(idle_stream) {}
  ~DeviceMemory();
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  // Null for a count of 0.
  template <class T>
  T* take(int64_t count) {
    return static_cast<T*>(take_bytes(static_cast<size_t>(count) * sizeof(T)));
  }

  template <class T>
  const T* copy_of(const T* values, int64_t count, cudaStream_t stream) {
    T* memory = take<T>(count);
    if (count > 0) copy(memory, values, static_cast<size_t>(count) * sizeof(T), stream);
    return memory;
  }

  void give_back(void* memory);

 private:
  void* take_bytes(size_t bytes);

  cudaStream_t stream_;
  std::vector<void*> taken_;
};

// A piece of a DeviceMemory that is used again and again, and only grows.
class DeviceBuffer {
 public:
  // Both wait, if they free anything, for `user`, the stream whose work may still use the old piece.
  template <class T>
  T* reserve(DeviceMemory& memory, int64_t count, cudaStream_t user) {
    const size_t bytes = static_cast<size_t>(count) * sizeof(T);
    if (bytes > bytes_) {
      clear(memory, user);
      data_ = memory.take<T>(count);
      bytes_ = bytes;
    }
    return static_cast<T*>(data_);
  }

  void clear(DeviceMemory& memory, cudaStream_t user);

 private:
  void* data_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace oe::cuda
