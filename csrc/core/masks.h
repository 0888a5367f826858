// Dropout's masks. An example's key is one Philox draw, and each unit's fate a hash of its number under that key, which
// costs a few vector operations. docs/same-bits.md states the stream.
#pragma once

#include "core/lanes.h"
#include "core/random.h"

namespace oe {

// What the masks of a block depend on, besides the layer and the unit.
struct MaskSource {
  uint64_t seed;
  int64_t step;          // the run's count of non-empty steps
  const int64_t* slots;  // each example's place in the batch; null if nothing is dropped
};

}  // namespace oe

namespace oe::inline OE_TARGET {

struct MaskKey {
  uint32_t offset;
  uint32_t salt;
};

OE_INLINE MaskKey mask_key(const MaskSource& source, int layer, int example) {
  const Stream stream{source.seed, Purpose::kDropout, static_cast<uint64_t>(source.step), static_cast<uint64_t>(layer)};
  const RandomBlock block = random_block(stream, static_cast<uint64_t>(source.slots[example]));
  return {half_word(block, 0), half_word(block, 1)};
}

template <class V>
class Masks {
  using Words = typename Lanes<V>::Words;
  static constexpr double kDraws = 1 << 24;

 public:
  explicit OE_INLINE Masks(double p)
      : dropped_(constant<V>(static_cast<uint32_t>(p * kDraws))), factor_(constant<V>(1 / (1 - p))) {}

  // 0 or 1 / (1 - p) in each lane, where `counter` is the key's offset plus the unit's number.
  [[nodiscard]] OE_INLINE V factors(Words counter, Words salt) const {
    Words x = counter * 0x9E3779B1U;
    x = (x ^ x >> 16 ^ salt) * 0x85EBCA77U;
    x = (x ^ x >> 15) * 0xC2B2AE3DU;
    return Lanes<V>::from_words(x >> 8) < dropped_ ? V{} : factor_;
  }

 private:
  V dropped_;
  V factor_;
};

}  // namespace oe::inline OE_TARGET
