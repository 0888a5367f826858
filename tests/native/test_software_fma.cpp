#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <sstream>
#include <vector>

#include "core/number.h"
#include "draws.h"

namespace oe::test {
namespace {

template <class T>
void compare(T a, T b, T c) {
  const T expected = std::fma(a, b, c);
  const T actual = software_fma(a, b, c);
  if (std::isnan(expected) ? std::isnan(actual) : bit_cast<BitsOf<T>>(expected) == bit_cast<BitsOf<T>>(actual)) return;
  std::ostringstream text;
  text << std::hexfloat << a << " * " << b << " + " << c << " is " << expected << ", not " << actual;
  FAIL(text.str());
}

// A number near 2^exponent. Long rows of equal bits make ties and carries common.
template <class T>
T awkward(Draws& draws, int exponent) {
  constexpr int kBits = Number<T>::kFractionBits;
  uint64_t fraction = draws.one_in(3) ? draws.bits() : 0;
  for (int flips = draws.between(0, 3); flips > 0; --flips) fraction ^= ~uint64_t{0} << draws.between(0, kBits);
  const auto significand = static_cast<T>(fraction % (uint64_t{1} << kBits) | uint64_t{1} << kBits);
  return std::scalbn(draws.one_in(2) ? significand : -significand, exponent - kBits);
}

TEST_CASE_TEMPLATE("all triples of special values", T, float, double) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (const T value : {T{0}, Limits::denorm_min(), Limits::min() - Limits::denorm_min(), Limits::min(),
                        Limits::epsilon() / 2, T{0.5}, 1 - Limits::epsilon() / 2, T{1}, 1 + Limits::epsilon(), T{1.5},
                        T{2}, Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    values.insert(values.end(), {value, -value});
  }
  for (const T a : values) {
    for (const T b : values) {
      for (const T c : values) compare(a, b, c);
    }
  }
}

TEST_CASE_TEMPLATE("ties, cancellation, underflow and overflow", T, float, double) {
  using Limits = std::numeric_limits<T>;
  constexpr int kDigits = Limits::digits;
  Draws draws(2);
  for (int trial = 0; trial < 300'000; ++trial) {
    const int centres[] = {0, Limits::min_exponent - kDigits / 2, Limits::max_exponent - kDigits};
    const int product = centres[trial % 3] + draws.between(-kDigits, kDigits);
    const int left = product / 2 + draws.between(-Limits::max_exponent / 2, Limits::max_exponent / 2);
    const T a = awkward<T>(draws, left);
    const T b = awkward<T>(draws, product - left);
    compare(a, b, awkward<T>(draws, product + draws.between(-3 * kDigits, 3 * kDigits)));
    compare(a, b, -(a * b));
    compare(a, b, std::nextafter(-(a * b), T{0}));
  }
}

TEST_CASE("a sum that rounding to double first would get wrong") {
  // The product is 2^-24 - 2^-70, just short of the tie, which would round up to even.
  CHECK(software_fma(0x1.000002p-12F, 0x1.fffffcp-13F, 0x1.000002p0F) == 0x1.000002p0F);
}

}  // namespace
}  // namespace oe::test
