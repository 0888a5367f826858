// The factor of the rate at a run's step t, counted from 0.
//
// In warm-up it is (t + 1) / warmup. Then, with u = min(1, (t - warmup) / (steps - warmup)):
//   linear  end + (1 - end) (1 - u)
//   cosine  end + (1 - end) (1 + cos(pi u)) / 2
//   step    gamma ^ floor((t - warmup) / step_size)
#pragma once

#include "core/number.h"
#include "core/optimizer.h"

namespace oe::inline OE_TARGET {

namespace scheduling {

// sin(pi x / 2)^2 for x from 0 to 1/2, by Taylor's series, since libm's bits differ between machines.
OE_SHARED double squared_sine(double x) {
  const double angle = x * 1.5707963267948966;
  double series = 1;
  OE_UNROLL
  for (int n = 18; n >= 2; n -= 2) series = fma(series, angle * angle * (-1.0 / (n * (n + 1))), 1.0);
  return angle * series * (angle * series);
}

OE_SHARED double power(double base, int64_t exponent) {
  double result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

}  // namespace scheduling

// Whether the shape's formula needs the length of the run.
OE_INLINE bool spans_steps(const Schedule& schedule) {
  return schedule.shape == ScheduleShape::kLinear || schedule.shape == ScheduleShape::kCosine ||
         (schedule.shape == ScheduleShape::kStep && schedule.step_size.data == nullptr);
}

OE_SHARED double shaped_factor(const Schedule& schedule, int64_t run, int64_t step) {
  const double warmup = value_of(schedule.warmup, run);
  const auto t = static_cast<double>(step);
  if (t < warmup) return (t + 1) / warmup;
  if (schedule.shape == ScheduleShape::kConstant) return 1;
  const double span = value_or(schedule.steps, run, 0.0) - warmup;
  if (schedule.shape == ScheduleShape::kStep) {
    const double third = greater(span + 2, 3.0) / 3;
    const auto step_size = static_cast<int64_t>(value_or(schedule.step_size, run, third));
    return scheduling::power(value_of(schedule.gamma, run), static_cast<int64_t>(t - warmup) / step_size);
  }
  const double u = t - warmup < span ? (t - warmup) / span : 1;
  const double left = schedule.shape == ScheduleShape::kLinear ? 1 - u
                      : u <= 0.5                               ? 1 - scheduling::squared_sine(u)
                                                               : scheduling::squared_sine(1 - u);
  const double end = value_of(schedule.end, run);
  return end + (1 - end) * left;
}

OE_INLINE bool has_formula(const Schedule& schedule) { return schedule.shape > ScheduleShape::kArray; }

OE_INLINE double listed_factor(const Schedule& schedule, int64_t run, int64_t step) {
  return schedule.shape == ScheduleShape::kArray ? row_of(schedule.factors, run)[step] : 1;
}

OE_INLINE double schedule_factor(const Schedule& schedule, int64_t run, int64_t step) {
  return has_formula(schedule) ? shaped_factor(schedule, run, step) : listed_factor(schedule, run, step);
}

}  // namespace oe::inline OE_TARGET
