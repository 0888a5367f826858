// Counter-based randomness: Philox4x64-10 (Salmon et al. 2011), keyed by (seed, purpose) and counted by
// (position, epoch, book). Any draw can be had without making the ones before it.
#pragma once

#include <cstdint>

#include "core/target.h"

namespace oe::inline OE_TARGET {

enum class Purpose : uint64_t {
  kLinearInit = 1,
  kEmbeddingInit = 2,
  kShuffle = 3,
  kReplacement = 4,
  kDropout = 5,
  kRank = 6
};

struct Stream {
  uint64_t seed;
  Purpose purpose;
  uint64_t epoch;
  uint64_t book;
};

struct RandomBlock {
  uint64_t words[4];
};

// The top half of the 128-bit product. With a uniform `a`, a uniform integer below `b`.
OE_INLINE uint64_t multiply_high(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>(__extension__(static_cast<unsigned __int128>(a) * b >> 64));
#endif
}

OE_INLINE RandomBlock random_block(const Stream& stream, uint64_t position) {
  constexpr uint64_t kMultiplier0 = 0xD2E7470EE14C6C93;
  constexpr uint64_t kMultiplier1 = 0xCA5A826395121157;
  RandomBlock x{{position, stream.epoch, stream.book, 0}};
  uint64_t key0 = stream.seed;
  auto key1 = static_cast<uint64_t>(stream.purpose);
  OE_UNROLL
  for (int round = 0; round < 10; ++round) {
    x = {{multiply_high(kMultiplier1, x.words[2]) ^ x.words[1] ^ key0, kMultiplier1 * x.words[2],
          multiply_high(kMultiplier0, x.words[0]) ^ x.words[3] ^ key1, kMultiplier0 * x.words[0]}};
    key0 += 0x9E3779B97F4A7C15;
    key1 += 0xBB67AE8584CAA73B;
  }
  return x;
}

// The block as eight 32-bit draws.
OE_INLINE uint32_t half_word(const RandomBlock& block, int index) {
  return static_cast<uint32_t>(block.words[index / 2] >> (index % 2 * 32));
}

}  // namespace oe::inline OE_TARGET
