// Scratch memory for kernels.
#pragma once

#include <cstddef>

#include "core/target.h"

namespace oe {

constexpr int kCacheLineBytes = 64;

// Keeps the compiler from vectorising an address, or from turning a short loop into a call to memcpy.
template <class E>
OE_INLINE E* in_register(E* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// Zeroed bytes that share no cache line with anything else.
class Buffer {
 public:
  explicit Buffer(size_t bytes);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  template <class T>
  [[nodiscard]] OE_INLINE T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_ = nullptr;
};

}  // namespace oe
