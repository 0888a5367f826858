// Seeded test inputs that are the same on every system, which those of <random>'s distributions are not.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace oe::test {

// SplitMix64.
class Draws {
 public:
  explicit Draws(uint64_t seed) : state_(seed) {}

  uint64_t bits() {
    uint64_t x = state_ += 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  }

  // Both ends included.
  int between(int lowest, int highest) {
    return lowest + static_cast<int>(bits() % static_cast<uint64_t>(highest - lowest + 1));
  }

  bool one_in(int count) { return between(1, count) == 1; }

  const char* among(std::initializer_list<const char*> names) { return names.begin()[bits() % names.size()]; }

  double uniform(double lowest, double highest) {
    return lowest + (highest - lowest) * (static_cast<double>(bits() >> 11) * 0x1p-53);
  }

 private:
  uint64_t state_;
};

}  // namespace oe::test
