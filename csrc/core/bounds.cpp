#include "core/bounds.h"

#include <limits>

#include "core/error.h"

namespace oe {
namespace {

std::string expectation(const Bounds& bounds) {
  if (bounds.noun != nullptr)
    return join(bounds.noun, " must be a whole number from ", bounds.lowest, " to ", bounds.highest);
  if (bounds.highest == 1) return "this loss takes probabilities from 0 to 1 as targets";
  if (bounds.lowest == 0) return "must be finite and not negative";
  return join("every value must be finite in float", bounds.highest > std::numeric_limits<float>::max() ? 64 : 32);
}

}  // namespace

std::string describe_outlier(const Bounds& bounds, int64_t run, int64_t example, int64_t column,
                             const std::string& value) {
  return join(bounds.name, "[", run, ", ", example, column >= 0 ? join(", ", column) : "", "] is ", value, ", but ",
              expectation(bounds));
}

}  // namespace oe
