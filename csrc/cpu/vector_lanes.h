// core/lanes.h for this instruction set's vectors.
#pragma once

#include "core/lanes.h"
#include "cpu/transpose.h"

namespace oe::inline OE_TARGET {

// Lanes whose number has the bit kDistance come from the second vector, and the others from the first.
template <class T, int kDistance, bool kFromPartner>
struct PickByBit {
  static constexpr int from(int lane) {
    return (kFromPartner ? lane ^ kDistance : lane) + ((lane & kDistance) != 0 ? kLanes<T> : 0);
  }
};

template <class T>
struct VectorLanes {
  using V = Vector<T>;
  static constexpr int kCount = kLanes<T>;
  static constexpr int kAccumulators = kRegisters / 2;
  using Words = typename VectorOf<uint32_t, kCount * sizeof(uint32_t)>::Type;
  using SignedWords = typename VectorOf<int32_t, kCount * sizeof(int32_t)>::Type;

  static OE_INLINE V numbers() { return lane_numbers<T>(); }
  static OE_INLINE Words word_numbers() { return bit_cast<Words>(__builtin_convertvector(numbers(), SignedWords)); }
  static OE_INLINE V from_words(Words words) { return __builtin_convertvector(bit_cast<SignedWords>(words), V); }

  static OE_INLINE T at(V x, int lane) { return x[lane]; }

  static OE_INLINE bool all_finite(V x) {
    return is_finite(across_lanes(x - x, [](V a, V b) OE_INLINE_LAMBDA { return a + b; })[0]);
  }

  static OE_INLINE V load(const T* from) { return load_unaligned(from); }
  template <class Word>
  static OE_INLINE Words load_words(const Word* from) {
    Words words;
    memcpy(&words, from, sizeof(words));
    return words;
  }
  static OE_INLINE V load_first(const T* from, int count) { return oe::load_first(from, count); }
  static OE_INLINE void store(T* to, V value) { store_unaligned(to, value); }
  static OE_INLINE void store_first(T* to, V value, int count) { oe::store_first(to, value, count); }

  template <int kDistance = kCount / 2>
  static OE_INLINE V sums_of(V* rows) {
    if constexpr (kDistance == 0) {
      return rows[0];
    } else {
      OE_UNROLL
      for (int r = 0; r < kDistance; ++r) {
        rows[r] = shuffle<PickByBit<T, kDistance, false>>(rows[r], rows[r + kDistance]) +
                  shuffle<PickByBit<T, kDistance, true>>(rows[r], rows[r + kDistance]);
      }
      return sums_of<kDistance / 2>(rows);
    }
  }

  static __attribute__((noinline)) void transpose(const T* const* rows, int count, T* to, int64_t stride) {
    for_each_column<T>(
        count, [&](int lane) OE_INLINE_LAMBDA { return rows[lane]; },
        [&](int c, V column) OE_INLINE_LAMBDA { store_unaligned(to + c * stride, column); });
  }
};

template <>
struct Lanes<Vector<float>> : VectorLanes<float> {};
template <>
struct Lanes<Vector<double>> : VectorLanes<double> {};

}  // namespace oe::inline OE_TARGET
