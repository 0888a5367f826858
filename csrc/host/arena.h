// Carves one allocation into many arrays.
#pragma once

#include <cstdint>
#include <new>

#include "host/buffer.h"

namespace oe::inline OE_TARGET {

// A fixed number of objects that need no destructor. Unlike std::vector, it shares no code between instruction sets.
template <class Item>
class Array {
 public:
  template <class Make>
  Array(int count, Make make) : memory_(static_cast<size_t>(count) * sizeof(Item)), count_(count) {
    for (int index = 0; index < count; ++index) new (begin() + index) Item(make(index));
  }

  [[nodiscard]] OE_INLINE Item* begin() const { return memory_.as<Item>(); }
  [[nodiscard]] OE_INLINE Item* end() const { return begin() + count_; }
  OE_INLINE Item& operator[](int index) const { return begin()[index]; }

 private:
  Buffer memory_;
  int count_;
};

// Zeroed numbers. Runs lay_out(take) twice, to measure and then for real; take(n) gives n on a new cache line, with a
// spare line on either side.
template <class V>
class Arena {
 public:
  template <class LayOut>
  explicit Arena(LayOut lay_out) : memory_(hand_out(nullptr, lay_out) * sizeof(V)) {
    hand_out(memory_.as<V>(), lay_out);
  }

 private:
  template <class LayOut>
  static size_t hand_out(V* start, LayOut lay_out) {
    constexpr int64_t kLine = kCacheLineBytes / sizeof(V);
    int64_t used = kLine;  // so that the entry before an array can be written
    lay_out([&](int64_t count) {
      V* array = start != nullptr ? start + used : nullptr;
      used += round_up(count, kLine) + kLine;
      return array;
    });
    return static_cast<size_t>(used);
  }

  Buffer memory_;
};

}  // namespace oe::inline OE_TARGET
