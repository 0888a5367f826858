// How an optimizer moves one weight. To add one, append it to `Optimizers` and its formulas to `Rules`.
#pragma once

#include "core/kinds.h"
#include "core/rules/adam.h"
#include "core/rules/lion.h"
#include "core/rules/muon.h"
#include "core/rules/rmsprop.h"
#include "core/rules/sgd.h"
#include "core/schedule.h"

namespace oe::inline OE_TARGET {

// The C API and state files number optimizers by their places here.
using Optimizers = KindList<Sgd, Adam, AdamW, RmsProp, Muon, Lion>;
using Rules = KindList<PlainDescent, DecayingDescent, PlainMomentum, FullMomentum, PlainAdam, DecayingAdam,
                       RmsStep<false>, RmsStep<true>, SignStep>;

// The first of `Optimizers`, whose updates a GPU applies as the gradient leaves the registers.
using FusedOptimizers = KindList<Sgd, Adam, AdamW>;

template <class Formula>
constexpr Rule kRuleOf = static_cast<Rule>(Rules::index_of<Formula>());

template <class Formula>
constexpr bool kHasDerivative = requires { Formula::kDecays; };

// Calls body(Formula{}).
template <class Body>
OE_INLINE void visit_rule(Rule rule, Body body) {
  Rules::visit(static_cast<int>(rule), body);
}

OE_INLINE int moments_of(Rule rule) {
  int moments = 0;
  visit_rule(rule, [&](auto formula) { moments = decltype(formula)::kMoments; });
  return moments;
}

template <class Kinds = Optimizers>
OE_INLINE bool varies_by_step(const Optimizer& optimizer) {
  bool varies = optimizer.schedule.shape != ScheduleShape::kNone;
  Kinds::visit(optimizer.kind, [&](auto kind) { varies = varies || decltype(kind)::kCountsSteps; });
  return varies;
}

template <class Kinds = Optimizers>
OE_INLINE bool keeps_first_moment(const Optimizer& optimizer, int64_t run) {
  bool keeps = true;
  Kinds::visit(optimizer.kind, [&](auto kind) { keeps = decltype(kind)::keeps_first_moment(optimizer, run); });
  return keeps;
}

template <class T, class Kinds = Optimizers>
OE_INLINE Update<T> update_for(const StepOfRun& step) {
  Update<T> update{};
  update.shrink = 1;
  update.floor1 = Number<T>::kNegligible;
  update.floor2 = negligible_square<T>();
  update.weight_floor = step.weight_decay() != 0 ? Number<T>::kNegligible : 0;
  Kinds::visit(step.optimizer.kind, [&](auto kind) OE_INLINE_LAMBDA { decltype(kind)::fill(update, step); });
  return update;
}

// Of one group of tensors, in a run that has taken so many non-empty steps and has this factor from its schedule.
template <class T>
OE_INLINE Update<T> group_update(const Optimizer& optimizer, int group, int64_t run, int64_t steps_taken,
                                 double scheduled, BiasCorrections& corrections) {
  const TensorGroup tensors = group_at(optimizer, group);
  if (is_frozen(tensors, run)) return idle_update<T>();
  return update_for<T>(
      {optimizer, tensors, run, steps_taken, scheduled * value_or(tensors.lr_scale, run, 1.0), corrections});
}

// For an optimizer that moves all tensors alike.
template <class T, class Kinds>
OE_INLINE Update<T> uniform_update(const Optimizer& optimizer, int64_t run, int64_t steps_taken, double scheduled) {
  BiasCorrections corrections;
  return update_for<T, Kinds>({optimizer, TensorGroup{}, run, steps_taken, scheduled, corrections});
}

constexpr double kClippingSlack = 1e-6;

// The factor of a gradient whose squares have this sum, as in PyTorch's clip_grad_norm_.
template <class V>
OE_INLINE V clipping_factor(V clip_norm, V sum_of_squares) {
  const V norm = sqrt(sum_of_squares) + constant<V>(kClippingSlack);
  return clip_norm >= norm ? constant<V>(1) : clip_norm / norm;
}

// Going back through the clipped c g, by_g = c by_clipped + r g. This is r, given `along` = g . by_clipped.
OE_INLINE double radial_clipping(double sum_of_squares, double factor, double along) {
  const double norm = sqrt(sum_of_squares);
  return -factor * (norm > 0 ? along / (norm * (norm + kClippingSlack)) : 0);
}

// The squares are summed for each unit, which is a row of a linear layer's matrix or a column of any other tensor.
// Unit u of each tensor in turn is then added to partial sum u % kSumsOfSquares, and those are added last.
constexpr int kSumsOfSquares = 16;

}  // namespace oe::inline OE_TARGET
