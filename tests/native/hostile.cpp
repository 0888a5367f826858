#include "hostile.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "core/array_types.h"

namespace oe::test {
namespace {

constexpr double kMostBytes = 1 << 18;

template <class T>
T nearest(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return Limits::quiet_NaN();
  if (value >= static_cast<double>(Limits::max())) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return value <= static_cast<double>(Limits::lowest()) ? Limits::lowest() : static_cast<T>(value);
}

}  // namespace

Hostile::Hostile(uint64_t seed) : draws(seed), rarity_(40 << draws.between(0, 6)) {}

// Large values start at 2^31 - 1, so that whatever they size is refused and not slowly allocated.
int64_t Hostile::wrong_integer(int64_t right) {
  constexpr int kPowers[] = {31, 32, 33, 40, 48, 56, 58, 59, 60, 61, 62};
  const auto near = static_cast<int64_t>(static_cast<uint64_t>(right) + (draws.one_in(2) ? 1 : UINT64_MAX));
  const int64_t huge = (int64_t{1} << kPowers[draws.between(0, 10)]) + draws.between(-1, 1);
  const int64_t choices[] = {0,    1,    -1,   -2,    near,      near,     draws.between(255, 257),
                             huge, huge, huge, -huge, INT64_MAX, INT64_MIN};
  return choices[draws.bits() % std::size(choices)];
}

double Hostile::wrong_real() {
  using Limits = std::numeric_limits<double>;
  constexpr double kChoices[] = {0,
                                 -0.0,
                                 1,
                                 -1,
                                 0.5,
                                 1e38,
                                 1e39,
                                 Limits::max(),
                                 Limits::denorm_min(),
                                 Limits::infinity(),
                                 -Limits::infinity(),
                                 Limits::quiet_NaN()};
  return draws.one_in(4) ? static_cast<double>(wrong_integer(0)) : kChoices[draws.bits() % std::size(kChoices)];
}

int64_t Hostile::integer(int64_t right) { return strikes() ? wrong_integer(right) : right; }

double Hostile::real(double right) { return strikes() ? wrong_real() : right; }

const char* Hostile::name(std::initializer_list<const char*> right) {
  static const std::string kLong(5000, '\xC3');
  const char* const wrong[] = {nullptr, "", "%s%n", "cuda", "triton", "neon", "crew", kLong.c_str()};
  return strikes() ? wrong[draws.bits() % std::size(wrong)] : draws.among(right);
}

void* Hostile::bytes(std::initializer_list<int64_t> extents, size_t each) {
  auto size = static_cast<double>(each);
  for (const int64_t extent : extents) size *= static_cast<double>(extent);
  if (std::min(extents) < 0 || size > kMostBytes || strikes()) return nullptr;
  return blocks_.emplace_back(std::max<size_t>(1, static_cast<size_t>(size))).data();
}

void* Hostile::numbers(oe_type type, std::initializer_list<int64_t> extents) {
  return bytes(extents, type == OE_FLOAT32 ? sizeof(float) : sizeof(double));
}

oe_array Hostile::array(oe_type type, int64_t rows, int64_t columns, double lowest, double highest, bool whole) {
  oe_array array = oe_matrix(nullptr, narrow(type), integer(rows), integer(columns == kVector ? 1 : columns));
  array.ndim = narrow(columns == kVector ? 1 : 2);
  if (draws.one_in(4)) array.row_stride = draws.between(0, 12);  // shared or overlapping rows, or gaps
  if (array.rows >= INT32_MAX && draws.one_in(2)) array.row_stride = 0;
  array.row_stride = integer(array.row_stride);
  array.memory = narrow(OE_HOST);
  array.device = narrow(0);
  const double span = (static_cast<double>(array.rows) - 1) * static_cast<double>(array.row_stride) +
                      static_cast<double>(array.columns);
  const int64_t count = array.rows > 0 && array.columns > 0 ? static_cast<int64_t>(std::clamp(span, 0.0, 1e9)) : 0;
  oe_array typed = array;
  typed.type = std::clamp<oe_type>(array.type, OE_FLOAT32, OE_UINT64);
  visit_array(typed, [&]<class T>(const T*) {
    const int64_t spoiled = strikes() ? static_cast<int64_t>(draws.bits() % static_cast<uint64_t>(count + 1)) : -1;
    const T* data = values<T>(count, [&](int64_t index) {
      const double value = whole ? std::floor(draws.uniform(lowest, highest + 1)) : draws.uniform(lowest, highest);
      return nearest<T>(index == spoiled ? wrong_real() : value);
    });
    const bool is_misaligned = sizeof(T) > 1 && data != nullptr && strikes();
    array.data = reinterpret_cast<const char*>(data) + (is_misaligned ? 1 : 0);
  });
  return array;
}

}  // namespace oe::test
