// A keyed permutation of [0, size) in constant memory, of which any stretch can be read.
#pragma once

#include "core/random.h"

namespace oe::inline OE_TARGET {

// Small sizes take a Fisher-Yates shuffle, which is uniform; a Feistel network on so few bits is not. Larger ones
// take a Feistel network over a high and a low digit, and walk the cycle when it lands beyond the end.
class Permutation {
 public:
  static constexpr int kLargestTable = 256;

  OE_SHARED Permutation(const Stream& stream, int64_t size) : size_(size) {
    if (size <= kLargestTable) {
      shuffle_table(stream);
      return;
    }
    while ((size - 1) >> (2 * low_bits_ + 1) != 0) ++low_bits_;
    high_count_ = static_cast<uint32_t>(((size - 1) >> low_bits_) + 1);
    const RandomBlock blocks[2] = {random_block(stream, 0), random_block(stream, 1)};
    for (int key = 0; key < 2 * kRoundPairs; ++key) keys_[key] = half_word(blocks[key / 8], key % 8);
  }

  // out[k] = offset + the image of (first + k)
  OE_SHARED void read(int64_t first, int64_t count, int64_t offset, int64_t* out) const {
    if (size_ <= kLargestTable) {
      for (int64_t k = 0; k < count; ++k) out[k] = offset + table_[first + k];
      return;
    }
    int64_t done = 0;
    for (; done + kStretch <= count; done += kStretch) read_stretch<kStretch>(first + done, offset, out + done);
    for (; done < count; ++done) read_stretch<1>(first + done, offset, out + done);
  }

  // Replaces each of `count` values by its image.
  OE_SHARED void map(int64_t* values, int64_t count) const {
    if (size_ <= kLargestTable) {
      for (int64_t k = 0; k < count; ++k) values[k] = table_[values[k]];
      return;
    }
    int64_t done = 0;
    for (; done + kStretch <= count; done += kStretch) map_stretch<kStretch>(values + done, 0);
    for (; done < count; ++done) map_stretch<1>(values + done, 0);
  }

 private:
  static constexpr int kRoundPairs = 5;
  static constexpr int kStretch = 32;  // enough independent chains for the compiler to fill SIMD registers

  OE_SHARED void shuffle_table(const Stream& stream) {
    for (int first = 0; first < size_; first += 8) {
      const RandomBlock block = random_block(stream, static_cast<uint64_t>(first / 8));
      OE_UNROLL
      for (int draw = 0; draw < 8; ++draw) {
        const int item = first + draw;
        if (item >= size_) return;
        const uint64_t place = uint64_t{half_word(block, draw)} * static_cast<uint64_t>(item + 1) >> 32;
        table_[item] = static_cast<uint8_t>(item);
        table_[item] = table_[place];
        table_[place] = static_cast<uint8_t>(item);
      }
    }
  }

  // Its top bits depend on every bit of the digit and the key.
  static OE_INLINE uint32_t scramble(uint32_t digit, uint32_t key) {
    const uint32_t mixed = (digit ^ key) * 0x9E3779B1U;
    return (mixed ^ mixed >> 15) * 0x85EBCA77U;
  }

  template <int kCount>
  OE_INLINE void encipher(int64_t* values) const {
    const uint32_t low_mask = (uint32_t{1} << low_bits_) - 1;
    uint32_t high[kCount];
    uint32_t low[kCount];
    for (int k = 0; k < kCount; ++k) {
      high[k] = static_cast<uint32_t>(values[k] >> low_bits_);
      low[k] = static_cast<uint32_t>(values[k]) & low_mask;
    }
    for (int pair = 0; pair < kRoundPairs; ++pair) {
      for (int k = 0; k < kCount; ++k) {
        const uint32_t sum =
            high[k] + static_cast<uint32_t>(uint64_t{scramble(low[k], keys_[pair])} * high_count_ >> 32);
        high[k] = lesser(sum, sum - high_count_);
        low[k] = (low[k] + (scramble(high[k], keys_[kRoundPairs + pair]) >> (32 - low_bits_))) & low_mask;
      }
    }
    for (int k = 0; k < kCount; ++k) values[k] = int64_t{high[k]} << low_bits_ | low[k];
  }

  template <int kCount>
  OE_INLINE void read_stretch(int64_t first, int64_t offset, int64_t* out) const {
    for (int k = 0; k < kCount; ++k) out[k] = first + k;
    map_stretch<kCount>(out, offset);
  }

  template <int kCount>
  OE_INLINE void map_stretch(int64_t* out, int64_t offset) const {
    encipher<kCount>(out);
    for (int k = 0; k < kCount; ++k) {
      while (out[k] >= size_) encipher<1>(out + k);
      out[k] += offset;
    }
  }

  int64_t size_;
  int low_bits_ = 4;
  uint32_t high_count_ = 0;
  uint32_t keys_[2 * kRoundPairs] = {};
  uint8_t table_[kLargestTable];
};

}  // namespace oe::inline OE_TARGET
