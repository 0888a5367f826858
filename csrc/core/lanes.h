// What operations need of a number that holds several neighbouring units. This is the case of one lane;
// cpu/vector_lanes.h supplies vectors, and cuda/device/half_warp.cuh threads.
#pragma once

#include "core/number.h"

namespace oe::inline OE_TARGET {

template <class T>
struct Lanes {
  static constexpr int kCount = 1;
  static constexpr int kAccumulators = 8;  // that a product can keep in registers
  using Words = uint32_t;                  // one a lane

  static OE_INLINE T numbers() { return 0; }
  static OE_INLINE Words word_numbers() { return 0; }
  static OE_INLINE T from_words(Words below_2_to_31) { return static_cast<T>(below_2_to_31); }
  static OE_INLINE T at(T x, int /*lane*/) { return x; }
  static OE_INLINE bool all_finite(T x) { return is_finite(x); }

  // None needs alignment. The `_first` forms touch only the first `count` lanes, from 1 to all.
  static OE_INLINE T load(const T* from) { return *from; }
  template <class Word>
  static OE_INLINE Words load_words(const Word* from) {
    return static_cast<Words>(*from);
  }
  static OE_INLINE T load_first(const T* from, int /*count*/) { return *from; }
  static OE_INLINE void store(T* to, T value) { *to = value; }
  static OE_INLINE void store_first(T* to, T value, int /*count*/) { *to = value; }

  // Lane r of the result is the sum of the lanes of rows[r]: those half the vector apart first, and neighbours last.
  static OE_INLINE T sums_of(T* rows) { return rows[0]; }

  // Lane l of the vector at to + c * stride becomes rows[l][c], for each c below `count`.
  static OE_INLINE void transpose(const T* const* rows, int count, T* to, int64_t stride) {
    for (int c = 0; c < count; ++c) to[c * stride] = rows[0][c];
  }
};

}  // namespace oe::inline OE_TARGET
