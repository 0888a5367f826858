// A correctly rounded fused multiply-add in integer arithmetic, for CPUs without the instruction.
#include <algorithm>
#include <bit>
#include <utility>

#include "core/number.h"

namespace oe {
namespace {

__extension__ using Wide = unsigned __int128;

// (-1)^negative * magnitude * 2^exponent
struct Exact {
  bool negative;
  Wide magnitude;
  int exponent;
};

Exact unpack(double x) {
  const auto bits = bit_cast<uint64_t>(x);
  const int field = static_cast<int>(bits >> 52 & 0x7FF);
  const uint64_t fraction = bits & ((uint64_t{1} << 52) - 1);
  return {bits >> 63 != 0, field == 0 ? fraction : fraction | uint64_t{1} << 52, std::max(field, 1) - 1075};
}

int width(Wide x) {
  const auto high = static_cast<uint64_t>(x >> 64);
  return high != 0 ? 128 - std::countl_zero(high) : 64 - std::countl_zero(static_cast<uint64_t>(x));
}

// Leaves two spare bits on top, for a carry.
Exact normalized(Exact x) {
  const int shift = 126 - width(x.magnitude);
  return {x.negative, x.magnitude << shift, x.exponent - shift};
}

// The lowest bit remembers whether anything was lost, which is all that rounding needs of it.
Wide shift_right_sticky(Wide x, int shift) {
  if (shift <= 0) return x << -shift;
  if (shift >= 128) return x != 0 ? 1 : 0;
  return x >> shift | (x << (128 - shift) != 0 ? 1 : 0);
}

double round_to_double(Exact x) {
  const int last_place = std::max(x.exponent + width(x.magnitude) - 53, -1074);
  const auto guarded = static_cast<uint64_t>(shift_right_sticky(x.magnitude, last_place - x.exponent - 2));
  const uint64_t significand = (guarded + 1 + (guarded >> 2 & 1)) >> 2;
  // The significand's leading bit carries into the exponent field.
  const double magnitude = last_place > 971
                               ? infinity<double>()
                               : bit_cast<double>((static_cast<uint64_t>(last_place + 1074) << 52) + significand);
  return x.negative ? -magnitude : magnitude;
}

}  // namespace

// The product is exact in double. Rounding the sum to odd makes the second rounding, to float, harmless.
float software_fma(float a, float b, float c) {
  const double product = static_cast<double>(a) * b;
  const double sum = product + c;
  if (!is_finite(sum)) return static_cast<float>(sum);
  const double from_c = sum - product;
  const double lost = (product - (sum - from_c)) + (c - from_c);
  auto bits = bit_cast<uint64_t>(sum);
  if (lost != 0 && (bits & 1) == 0) bits = (lost > 0) == (sum > 0) ? bits + 1 : bits - 1;
  return static_cast<float>(bit_cast<double>(bits));
}

double software_fma(double a, double b, double c) {
  if (!is_finite(a) || !is_finite(b) || a == 0 || b == 0) return a * b + c;
  if (!is_finite(c)) return c;
  if (c == 0) return a * b;
  const Exact left = unpack(a);
  const Exact right = unpack(b);
  Exact large =
      normalized({left.negative != right.negative, left.magnitude * right.magnitude, left.exponent + right.exponent});
  Exact small = normalized(unpack(c));
  if (std::pair(large.exponent, large.magnitude) < std::pair(small.exponent, small.magnitude)) std::swap(large, small);
  const Wide aligned = shift_right_sticky(small.magnitude, large.exponent - small.exponent);
  large.magnitude = large.negative == small.negative ? large.magnitude + aligned : large.magnitude - aligned;
  return large.magnitude == 0 ? 0.0 : round_to_double(large);
}

}  // namespace oe
