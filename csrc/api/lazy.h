// Conversions that a handle makes on first use, and shares between threads.
#pragma once

#include <atomic>
#include <memory>

namespace oe {

// A value made on first use. Racing threads may each make one, and all but one are dropped: unlike a lock, that
// leaves nothing for a fork to freeze.
template <class T>
class Lazy {
 public:
  Lazy() = default;
  ~Lazy() { delete value_.load(); }
  Lazy(const Lazy&) = delete;
  Lazy& operator=(const Lazy&) = delete;

  template <class Make>
  const T& get(Make make) const {
    T* current = value_.load();
    if (current != nullptr) return *current;
    auto made = std::make_unique<T>(make());
    return value_.compare_exchange_strong(current, made.get()) ? *made.release() : *current;
  }

 private:
  mutable std::atomic<T*> value_{nullptr};
};

}  // namespace oe
