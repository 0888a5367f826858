// Each lane's order, for a stretch of steps that all lanes take together.
#pragma once

#include <algorithm>
#include <vector>

#include "core/problem.h"

namespace oe {

class OrderWindow {
 public:
  OrderWindow(int lanes, int64_t batch_size, int64_t steps)
      : batch_size_(batch_size),
        capacity_(std::max<int64_t>(1, std::min(kSlots / batch_size, steps))),
        lane_stride_((capacity_ * batch_size_ + kSlotsPerLine) | kSlotsPerLine),
        slots_(static_cast<size_t>(lanes * lane_stride_ + kBlockExamples)),  // and room for Block::upcoming
        is_full_(static_cast<size_t>(capacity_)) {}

  [[nodiscard]] bool is_spent() const { return next_ == steps_; }
  [[nodiscard]] int64_t lane_stride() const { return lane_stride_; }
  [[nodiscard]] int64_t* slots() { return slots_.data() + next_ * batch_size_; }
  [[nodiscard]] bool is_full() const { return is_full_[static_cast<size_t>(next_)] != 0; }

  void move_on() { ++next_; }
  void discard() { next_ = steps_; }
  void vacate(int lane) { std::fill_n(slots_.begin() + lane * lane_stride_, lane_stride_, 0); }

  // Begins a stretch of at most so many steps. Each lane that has a run must then be filled.
  void begin(int64_t most_steps) {
    next_ = 0;
    steps_ = std::min(capacity_, most_steps);
    std::ranges::fill(is_full_, 1);
  }

  // expand(count, out) supplies the slots.
  template <class Expand>
  void fill(int lane, int64_t examples, Expand expand) {
    int64_t* slots = slots_.data() + lane * lane_stride_;
    expand(steps_ * batch_size_, slots);
    if (are_examples(slots, steps_ * batch_size_, examples)) return;
    for (int64_t step = 0; step < steps_; ++step) {
      if (!are_examples(slots + step * batch_size_, batch_size_, examples)) is_full_[static_cast<size_t>(step)] = 0;
    }
  }

 private:
  static constexpr int64_t kSlots = 1024;
  static constexpr int64_t kSlotsPerLine = 8;  // lanes an odd number of lines apart use different sets of the cache

  static bool are_examples(const int64_t* slots, int64_t count, int64_t examples) {
    uint64_t signs = 0;
    for (int64_t k = 0; k < count; ++k) {
      const auto slot = static_cast<uint64_t>(slots[k]);
      signs |= slot | (static_cast<uint64_t>(examples - 1) - slot);
    }
    return signs >> 63 == 0;
  }

  int64_t batch_size_;
  int64_t capacity_;
  int64_t lane_stride_;
  std::vector<int64_t> slots_;
  std::vector<char> is_full_;
  int64_t next_ = 0;
  int64_t steps_ = 0;
};

}  // namespace oe
