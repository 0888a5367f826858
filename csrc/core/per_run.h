// Inputs that differ by run, or that all runs share.
#pragma once

#include <cstdint>

#include "core/target.h"

namespace oe {

// A value or a row for each run. A stride of 0 shares one among all runs.
template <class T>
struct PerRun {
  const T* data;
  int64_t stride;
};

}  // namespace oe

namespace oe::inline OE_TARGET {

template <class T>
OE_INLINE const T* row_of(PerRun<T> values, int64_t run) {
  return values.data + run * values.stride;
}

template <class T>
OE_INLINE T value_of(PerRun<T> values, int64_t run) {
  return *row_of(values, run);
}

template <class T>
OE_INLINE T value_or(PerRun<T> values, int64_t run, T if_absent) {
  return values.data != nullptr ? value_of(values, run) : if_absent;
}

}  // namespace oe::inline OE_TARGET
