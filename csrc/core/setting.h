// A named number of a recipe, with its default and the values that it may take. api/settings.h checks them.
#pragma once

#include <cfloat>

namespace oe {

struct Limits {
  double lowest;
  double highest;
  bool is_whole;
  const char* in_words;
};

constexpr double kUnbounded = __builtin_huge_val();
constexpr Limits kFinite{-DBL_MAX, DBL_MAX, false, "finite"};
constexpr Limits kNotNegative{0, DBL_MAX, false, "finite and not negative"};
constexpr Limits kBelowOne{0, 1 - DBL_EPSILON / 2, false, "at least 0 and below 1"};
constexpr Limits kUpToOne{0, 1, false, "from 0 to 1"};
constexpr Limits kCount{0, 0x1p53, true, "a whole number and not negative"};
constexpr Limits kPositiveCount{1, 0x1p53, true, "a whole number above 0"};
constexpr Limits kFlag{0, 1, true, "0 or 1"};  // one value serves all runs

constexpr double kNoDefault = __builtin_nan("");  // it stays absent unless it is given

struct Setting {
  const char* name;
  double default_value;
  Limits limits;
};

}  // namespace oe
