// What the values of an ensemble's batch may be, and the refusal of one that isn't.
#pragma once

#include <cstdint>
#include <string>

namespace oe {

struct Bounds {
  const char* name;  // of the array
  double lowest;
  double highest;
  const char* noun;  // of an id, which must be whole; null for numbers
};

// `column` is negative for a vector, and `value` is already text.
std::string describe_outlier(const Bounds& bounds, int64_t run, int64_t example, int64_t column,
                             const std::string& value);

}  // namespace oe
