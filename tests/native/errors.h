// The error of our elementary functions, in units in the last place (ULPs) of the true result.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/elementary.h"
#include "draws.h"

namespace oe::test {

// `Wide` is the type in which libm stands in for the truth.
template <class T, class Wide>
struct Function {
  const char* name;
  T (*ours)(T);
  Wide (*truth)(Wide);
  T lowest;
  T highest;
  double bound;

  [[nodiscard]] double error_at(T x) const {
    using Limits = std::numeric_limits<T>;
    const Wide exact = truth(x);
    const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
    const auto error = static_cast<double>(std::scalbn(std::abs(ours(x) - exact), Limits::digits - 1 - exponent));
    return std::isnan(error) ? infinity<double>() : error;
  }

  // In turn from the whole domain, from where results change fastest, and from all bit patterns alike.
  [[nodiscard]] double worst_of_sample(int64_t count) const {
    Draws draws(1);
    double worst = std::max(error_at(lowest), error_at(highest));
    for (int64_t taken = 0; taken < count;) {
      auto x = bit_cast<T>(static_cast<BitsOf<T>>(draws.bits()));
      if (taken % 3 == 0) x = static_cast<T>(draws.uniform(std::max<T>(lowest, -800), std::min<T>(highest, 800)));
      if (taken % 3 == 1) x = static_cast<T>(draws.uniform(-4, 4));
      if (std::isnan(x) || x < lowest || x > highest) continue;
      worst = std::max(worst, error_at(x));
      ++taken;
    }
    return worst;
  }
};

template <class T, class Wide>
std::array<Function<T, Wide>, 6> functions() {
  constexpr T kSmallest = std::numeric_limits<T>::min();
  constexpr T kLargest = std::numeric_limits<T>::max();
  constexpr auto kExpLowest = static_cast<T>(elementary::Constants<T>::kExpLowest);
  constexpr auto kExpHighest = static_cast<T>(elementary::Constants<T>::kExpHighest);
  return {{
      {"exp", [](T x) { return exp(x); }, [](Wide x) { return std::exp(x); }, kExpLowest, kExpHighest, 1.1},
      {"log", [](T x) { return log(x); }, [](Wide x) { return std::log(x); }, kSmallest, kLargest, 1.0},
      {"log1p", [](T x) { return log1p(x); }, [](Wide x) { return std::log1p(x); }, 0, 1, 1.5},
      {"tanh", [](T x) { return tanh(x); }, [](Wide x) { return std::tanh(x); }, -kLargest, kLargest, 2.6},
      {"sigmoid", [](T x) { return sigmoid(x); }, [](Wide x) { return 1 / (1 + std::exp(-x)); }, kExpLowest, kLargest,
       2.6},
      // Further down a double's tail, even a long double's rounding of x / sqrt 2 spoils the truth.
      {"normal", [](T x) { return normal(x).below; }, [](Wide x) { return std::erfc(-x / std::sqrt(Wide{2})) / 2; },
       sizeof(T) == 4 ? T{-10.999F} : T{-8}, kLargest, 8},
  }};
}

}  // namespace oe::test
