// core/lanes.h for half a warp: sixteen threads are one vector, and each holds one lane of it in a plain float. So the
// operations compile for a GPU as they are, and neighbouring threads read neighbouring floats.
//
// A float is a scalar everywhere else, so a file that includes this needs an OE_TARGET of its own.
#pragma once

#include "core/lanes.h"
#include "cuda/device/quad.cuh"

namespace oe::inline OE_TARGET {

template <>
struct Lanes<float> {
  static constexpr int kCount = 16;
  static constexpr int kAccumulators = 16;
  using Words = uint32_t;

  static OE_DEVICE float numbers() { return static_cast<float>(lane()); }
  static OE_DEVICE Words word_numbers() { return static_cast<Words>(lane()); }
  static OE_DEVICE float from_words(Words below_2_to_31) { return static_cast<float>(below_2_to_31); }
  static OE_DEVICE float at(float x, int other) { return __shfl_sync(mask(), x, other, kCount); }

  static OE_DEVICE bool all_finite(float x) { return (__ballot_sync(mask(), is_finite(x) ? 0 : 1) & mask()) == 0; }

  static OE_DEVICE float load(const float* from) { return from[lane()]; }
  template <class Word>
  static OE_DEVICE Words load_words(const Word* from) {
    return static_cast<Words>(from[lane()]);
  }
  static OE_DEVICE float load_first(const float* from, int count) { return lane() < count ? from[lane()] : 0.0F; }
  static OE_DEVICE void store(float* to, float value) { store_first(to, value, kCount); }

  // Lanes read what others wrote, and threads of a warp need not keep in step.
  static OE_DEVICE void store_first(float* to, float value, int count) {
    __syncwarp(mask());
    if (lane() < count) to[lane()] = value;
    __syncwarp(mask());  // the vector is stored
  }

  static OE_DEVICE float sums_of(float* rows) {
    OE_UNROLL
    for (int distance = kCount / 2; distance > 0; distance /= 2) {
      const bool is_upper = (lane() & distance) != 0;
      OE_UNROLL
      for (int r = 0; r < distance; ++r) {
        const float kept = is_upper ? rows[r + distance] : rows[r];
        rows[r] = kept + __shfl_xor_sync(mask(), is_upper ? rows[r] : rows[r + distance], distance);
      }
    }
    return rows[0];
  }

  static OE_DEVICE void transpose(const float* const* rows, int count, float* to, int64_t stride) {
    __syncwarp(mask());
    for (int c = 0; c < count; ++c) to[c * stride + lane()] = rows[lane()][c];
    __syncwarp(mask());
  }

 private:
  static OE_DEVICE int lane() { return static_cast<int>(threadIdx.x) % kCount; }
  static OE_DEVICE unsigned mask() { return 0xFFFFU << (threadIdx.x & kCount); }
};

}  // namespace oe::inline OE_TARGET
