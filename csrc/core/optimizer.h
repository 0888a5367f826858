// A validated optimizer, which borrows its arrays. core/rules has what each kind does with them.
#pragma once

#include "core/per_run.h"

namespace oe {

constexpr int kMostSettings = 12;
constexpr int kMostMoments = 3;

// An index into `Rules` of core/update.h: the cheapest formula that serves every run of a job.
enum class Rule : int32_t {};

enum class ScheduleShape : int32_t { kNone, kArray, kConstant, kLinear, kCosine, kStep };

// core/schedule.h has the formulas. Numbers that a shape doesn't read are null.
struct Schedule {
  ScheduleShape shape;
  PerRun<double> factors;  // kArray: a row of `length` a run
  int64_t length;
  PerRun<double> warmup;
  PerRun<double> steps;
  PerRun<double> end;
  PerRun<double> step_size;
  PerRun<double> gamma;
};

// Tensors that move by the same coefficients. A factor that is null is 1.
struct TensorGroup {
  PerRun<double> lr_scale;
  PerRun<double> decay_scale;
  int rows;  // of its matrices, if their steps are orthogonalised; otherwise 0
  int columns;
};

struct Optimizer {
  int kind;  // index into Optimizers
  Rule rule;
  PerRun<double> lr;
  PerRun<double> weight_decay;
  PerRun<double> clip_norm;  // null without clipping
  PerRun<double> settings[kMostSettings];
  Schedule schedule;
  const TensorGroup* groups;  // null if all tensors move alike
  int group_count;
  const int* group_of;  // by tensor
};

}  // namespace oe

namespace oe::inline OE_TARGET {

// Calls use(values) for each array that has one number a run, and may be on a GPU.
template <class Use>
void for_each_number(Optimizer& optimizer, Use use) {
  Schedule& schedule = optimizer.schedule;
  for (PerRun<double>& values : optimizer.settings) use(values);
  PerRun<double>* const others[] = {&optimizer.lr,    &optimizer.weight_decay, &optimizer.clip_norm,
                                    &schedule.warmup, &schedule.steps,         &schedule.end,
                                    &schedule.gamma,  &schedule.step_size};
  for (PerRun<double>* values : others) use(*values);
}

inline bool is_shared_by_all_runs(Optimizer optimizer) {
  int64_t strides = optimizer.schedule.factors.stride;
  for_each_number(optimizer, [&](PerRun<double>& values) { strides |= values.stride; });
  for (int group = 0; group < optimizer.group_count; ++group)
    strides |= optimizer.groups[group].lr_scale.stride | optimizer.groups[group].decay_scale.stride;
  return strides == 0;
}

// Whether no weight may move until the gradient of all is known.
OE_INLINE bool needs_whole_gradient(const Optimizer& optimizer) {
  return optimizer.groups != nullptr || optimizer.clip_norm.data != nullptr;
}

OE_INLINE int count_groups(const Optimizer& optimizer) { return greater(optimizer.group_count, 1); }

OE_INLINE TensorGroup group_at(const Optimizer& optimizer, int group) {
  return optimizer.groups != nullptr ? optimizer.groups[group] : TensorGroup{};
}

OE_INLINE int group_of(const Optimizer& optimizer, int tensor) {
  return optimizer.groups != nullptr ? optimizer.group_of[tensor] : 0;
}

OE_INLINE bool is_frozen(const TensorGroup& group, int64_t run) { return value_or(group.lr_scale, run, 1.0) == 0; }

OE_INLINE bool has_hidden_matrices(const Optimizer& optimizer) {
  for (int group = 0; group < optimizer.group_count; ++group) {
    if (optimizer.groups[group].rows != 0) return true;
  }
  return false;
}

}  // namespace oe::inline OE_TARGET
