// exp, log, tanh and the normal distribution from exactly rounded operations alone. docs/same-bits.md states their
// measured error.
#pragma once

#include "core/number.h"

namespace oe::inline OE_TARGET {
namespace elementary {

template <class T>
struct Constants;

// kLn2High has so few bits that its product with any exponent is exact.
template <>
struct Constants<float> {
  static constexpr double kLn2High = 0x1.62e4p-1;
  static constexpr double kLn2Low = 0x1.7f7d1cf79abcap-20;
  static constexpr double kExpLowest = -87.0;
  static constexpr double kExpHighest = 0x1.62e42ep+6;
  static constexpr double kRounder = 0x1.8p23;
  static constexpr int kExpDegree = 7;
  static constexpr int kLogTerms = 4;
};

template <>
struct Constants<double> {
  static constexpr double kLn2High = 0x1.62e42feep-1;
  static constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
  static constexpr double kExpLowest = -708.0;
  static constexpr double kExpHighest = 0x1.62e42fefa39efp+9;
  static constexpr double kRounder = 0x1.8p52;
  static constexpr int kExpDegree = 13;
  static constexpr int kLogTerms = 10;
};

template <int kN>
constexpr double kFactorial = kN * kFactorial<kN - 1>;
template <>
inline constexpr double kFactorial<1> = 1;

// 1/k! + r/(k+1)! + r^2/(k+2)! + ...
template <int kTerm, class V>
OE_INLINE V exp_series(V r) {
  constexpr double kCoefficient = 1 / kFactorial<kTerm>;
  if constexpr (kTerm == Constants<ScalarOf<V>>::kExpDegree) {
    return constant<V>(kCoefficient);
  } else {
    return fma(exp_series<kTerm + 1>(r), r, constant<V>(kCoefficient));
  }
}

// 2/(2k+1) + 2s/(2k+3) + ...
template <int kTerm, class V>
OE_INLINE V atanh_series(V s) {
  constexpr double kCoefficient = 2.0 / (2 * kTerm + 1);
  if constexpr (kTerm == Constants<ScalarOf<V>>::kLogTerms) {
    return constant<V>(kCoefficient);
  } else {
    return fma(atanh_series<kTerm + 1>(s), s, constant<V>(kCoefficient));
  }
}

// c[0] x^n + ... + c[n]
template <class V, class... Rest>
OE_INLINE V polynomial(V x, double first, Rest... rest) {
  V sum = constant<V>(first);
  ((sum = fma(sum, x, constant<V>(rest))), ...);
  return sum;
}

// The normal distribution's tail beyond a, times e^(a^2 / 2). With u = (a - k) / (a + k), that times a + k is smooth
// enough for a polynomial: Chebyshev's interpolant over a from 0 to 11 in float, and to 35 in double.
template <class V>
OE_INLINE V scaled_normal_tail(V a) {
  constexpr bool kIsFloat = sizeof(ScalarOf<V>) == 4;
  const V k = constant<V>(kIsFloat ? 3 : 5);
  const V inverse = constant<V>(1) / (a + k);
  const V u = (a - k) * inverse;
  if constexpr (kIsFloat) {
    return inverse * polynomial(u, -0.000309427947, -0.000970777194, 0.00108080749, 0.00696576877, -0.0104743147,
                                -0.0472639007, 0.230018432, -0.5093319, 0.729083684);
  } else {
    return inverse *
           polynomial(u, 0x1.3b557449aed36p-29, 0x1.0dd3e1db8f11bp-27, -0x1.6ab20e3fa8291p-27, -0x1.20717647db608p-24,
                      0x1.743cf20638e68p-25, 0x1.d2e5099de1c31p-22, -0x1.69cb9df981007p-22, -0x1.73d7b5205a34fp-19,
                      0x1.0b263ee805c7ap-18, 0x1.17df52cf9ce0ep-16, -0x1.a170a543cc0d8p-15, -0x1.f214a905ea5e0p-15,
                      0x1.1daf1c51ebdd5p-11, -0x1.a250372b2dfcfp-11, -0x1.88590ea0b2e34p-9, 0x1.54b4d4f4495fcp-6,
                      -0x1.1b1c254ca0f0ep-4, 0x1.51f6329f0222ep-3, -0x1.410ed5f875981p-2, 0x1.fb31653876f79p-2,
                      -0x1.54ad03f27ca18p-1, 0x1.89d3abe1f95aep-1);
  }
}

// e^x = 2^n (1 + excess). Adding `exponent` to a number's bits multiplies it by 2^n.
template <class V>
struct ExpParts {
  BitsOf<V> exponent;
  V excess;
};

template <class V>
OE_INLINE ExpParts<V> exp_parts(V x) {
  using C = Constants<ScalarOf<V>>;
  const V shifted = fma(x, constant<V>(0x1.71547652b82fep+0), constant<V>(C::kRounder));
  const V n = shifted - constant<V>(C::kRounder);
  const V r = fma(n, constant<V>(-C::kLn2Low), fma(n, constant<V>(-C::kLn2High), x));
  return {bit_cast<BitsOf<V>>(shifted) << Number<ScalarOf<V>>::kFractionBits, fma(r * r, exp_series<2>(r), r)};
}

}  // namespace elementary

// For x from -87 to 88 in float, and from -708 to 709 in double.
template <class V>
OE_INLINE V exp_in_range(V x) {
  const auto parts = elementary::exp_parts(x);
  return bit_cast<V>(bit_cast<BitsOf<V>>(parts.excess + constant<V>(1)) + parts.exponent);
}

// Zero where the result would be nearly subnormal: below -87 in float, -708 in double.
template <class V>
OE_INLINE V exp(V x) {
  using C = elementary::Constants<ScalarOf<V>>;
  const V scaled = exp_in_range(x);
  const V bounded = x <= constant<V>(C::kExpHighest) ? scaled : x + splat<V>(infinity<ScalarOf<V>>());
  return x < constant<V>(C::kExpLowest) ? V{} : bounded;
}

// For positive normal x; NaN for infinity and NaN.
template <class V>
OE_INLINE V log(V x) {
  using T = ScalarOf<V>;
  using C = elementary::Constants<T>;
  constexpr int kFractionBits = Number<T>::kFractionBits;
  constexpr BitsOf<T> kOne = Number<T>::kExponentBias << kFractionBits;
  const auto root_half = bit_cast<BitsOf<T>>(static_cast<T>(0x1.6a09e667f3bcdp-1));

  // x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const BitsOf<V> bits = bit_cast<BitsOf<V>>(x) + (kOne - root_half);
  const V biased = bit_cast<V>((bits >> kFractionBits) + bit_cast<BitsOf<T>>(static_cast<T>(C::kRounder)));
  const V n = biased - constant<V>(C::kRounder + Number<T>::kExponentBias);
  const V f = bit_cast<V>((bits & ((BitsOf<T>{1} << kFractionBits) - 1)) + root_half) - constant<V>(1);

  // log(1 + f) = 2 atanh(s) = f - s (f - tail), since 2s = f - s f.
  const V s = f / (f + constant<V>(2));
  const V square = s * s;
  const V correction = fma(s, fma(square, elementary::atanh_series<1>(square), -f), n * constant<V>(C::kLn2Low));
  return nan_unless_finite(x, fma(n, constant<V>(C::kLn2High), f + correction));
}

// For 0 <= x <= 1.
template <class V>
OE_INLINE V log1p(V x) {
  const V sum = constant<V>(1) + x;
  return log(sum) + (x - (sum - constant<V>(1))) / sum;
}

// tanh |x| = t / (t + 2) with t = e^(2|x|) - 1, which stays accurate near zero.
template <class V>
OE_INLINE V tanh(V x) {
  const V one = constant<V>(1);
  const V bounded = lesser(constant<V>(20), abs(x));
  const auto parts = elementary::exp_parts(bounded + bounded);
  const V power = bit_cast<V>(bit_cast<BitsOf<V>>(one) + parts.exponent);
  const V t = fma(power, parts.excess, power - one);
  return bit_cast<V>(bit_cast<BitsOf<V>>(t / (t + constant<V>(2))) ^ sign_bit(x));
}

// 1 / (1 + e^-x), given small = e^-|x|.
template <class V>
OE_INLINE V sigmoid(V x, V small) {
  return (x < V{} ? small : constant<V>(1)) / (constant<V>(1) + small);
}

template <class V>
OE_INLINE V sigmoid(V x) {
  return sigmoid(x, exp(-abs(x)));
}

template <class V>
struct Normal {
  V below;  // (1 + erf(x / sqrt 2)) / 2, with a small relative error even far down the tail
  V density;
};

// The standard normal distribution. Its tails end at 11 in float and 35 in double, short of the subnormals.
template <class V>
OE_INLINE Normal<V> normal(V x) {
  const V end = constant<V>(sizeof(ScalarOf<V>) == 4 ? 11 : 35);
  const V a = lesser(end, abs(x));
  const V half = a * constant<V>(-0.5);
  const V exponent = half * a;
  const V rough = exp_in_range(exponent);
  const V bell = a >= end ? V{} : fma(rough, fma(half, a, -exponent), rough);  // mends the exponent's rounding
  const V tail = bell * elementary::scaled_normal_tail(a);
  return {x < V{} ? tail : constant<V>(1) - tail, bell * constant<V>(0.3989422804014327)};
}

}  // namespace oe::inline OE_TARGET
