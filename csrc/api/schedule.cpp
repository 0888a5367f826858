#include "api/schedule.h"

#include "api/input_array.h"
#include "api/settings.h"

namespace oe {
namespace {

constexpr Setting kWarmup{"warmup", 0, kCount};
constexpr Setting kSpannedSteps{"steps", kNoDefault, kPositiveCount};
constexpr Setting kEnd{"end", 0, kNotNegative};
constexpr Setting kStepSize{"step_size", kNoDefault, kPositiveCount};
constexpr Setting kGamma{"gamma", 0.1, kUpToOne};

Schedule array_schedule(const oe_array& factors, RunCount& runs) {
  check_layout(factors, "schedule");
  require_on_host(factors, "schedule");
  if (factors.type != OE_FLOAT64 || factors.ndim != 2 || factors.columns == 0) {
    refuse("schedule has shape ", shape_of(factors), ", but must be float64 (runs, steps) with at least one step");
  }
  Schedule schedule{};
  schedule.shape = ScheduleShape::kArray;
  schedule.factors =
      runs.include(static_cast<const double*>(factors.data), factors.rows, factors.row_stride, "schedule");
  schedule.length = factors.columns;
  const int64_t distinct_rows = schedule.factors.stride == 0 ? 1 : factors.rows;
  for (int64_t run = 0; run < distinct_rows; ++run) {
    for (int64_t step = 0; step < factors.columns; ++step) {
      const double factor = row_of(schedule.factors, run)[step];
      if (factor >= 0 && is_finite(factor)) continue;
      refuse("schedule[", factors.rows == 1 ? "" : join(run, ", "), step, "] is ", factor,
             ", but must be finite and not negative");
    }
  }
  return schedule;
}

}  // namespace

Schedule checked_schedule(const oe_optimizer& options, RunCount& runs) {
  GivenSettings given(options.schedule_settings, "schedule_settings");
  if (options.schedule_shape == nullptr) {
    given.refuse_others("an optimizer without a schedule_shape");
    return options.schedule.ndim != 0 ? array_schedule(options.schedule, runs) : Schedule{};
  }
  if (options.schedule.ndim != 0) refuse("schedule and schedule_shape were both given, but only one will do");
  const auto take = [&](const Setting& setting) {
    return checked_values(given.take(setting), join("the schedule's ", setting.name), setting.limits, runs);
  };
  Schedule schedule{};
  schedule.shape = static_cast<ScheduleShape>(
      static_cast<int>(ScheduleShape::kConstant) +
      index_of(options.schedule_shape, {"constant", "linear", "cosine", "step"}, "schedule_shape"));
  schedule.warmup = take(kWarmup);
  schedule.steps = take(kSpannedSteps);
  if (schedule.shape == ScheduleShape::kStep) {
    schedule.step_size = take(kStepSize);
    schedule.gamma = take(kGamma);
  } else if (schedule.shape != ScheduleShape::kConstant) {
    schedule.end = take(kEnd);
  }
  given.refuse_others(join("the ", options.schedule_shape, " schedule"));
  return schedule;
}

}  // namespace oe

oe_status oe_schedule_factors(const oe_optimizer* optimizer, int64_t runs, int64_t steps, double* factors) {
  using namespace oe;
  return guarded([&] {
    require_between(runs, 1, kMostRuns, "runs");
    require_between(steps, 1, kLargestCount / runs, "steps");
    RunCount count;
    Schedule schedule = checked_schedule(sized(optimizer, "optimizer"), count);
    count.require(runs, "the schedule", "the array of factors");
    if (schedule.shape == ScheduleShape::kArray) require_between(steps, 1, schedule.length, "steps");
    const auto length = static_cast<double>(steps);
    if (lacks_steps(schedule)) schedule.steps = {&length, 0};
    double* out = &required(factors, "factors");
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t step = 0; step < steps; ++step) *out++ = schedule_factor(schedule, run, step);
    }
  });
}
