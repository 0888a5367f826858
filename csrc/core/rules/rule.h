// What every optimizer has. One is a struct that derives from OptimizerKind and has:
//
//   kName                  its name in messages and files
//   Family                 the optimizer whose states it carries on, which may be itself
//   kLr, kWeightDecay      defaults
//   kSettings              its other numbers, whose places an enum names
//   formula(uses, choose)  returns choose(F{}) for the cheapest formula F that serves the job
//   fill(update, step)     works out one step's coefficients
//
// A formula is a struct with kMoments and move(update, gradient, weight, spacing). That moves weight[0], whose moments
// lie at weight[spacing], weight[2 * spacing] and so on. Given idle_update() and a zero gradient it changes nothing.
// `General` is the formula with the same bits and no short cuts, which the reference uses.
//
// For `influence` a formula adds kDecays and pull_back(update, gradient, taped, adjoint, direction). `taped` has the
// weight before the step and the moments after it. `adjoint` has a target's derivatives by the weight and the moments
// after it, and gets those before it; the first changes only if kDecays. It returns the derivative by the gradient, and
// sets the direction that the rate multiplied.
#pragma once

#include "core/number.h"
#include "core/optimizer.h"
#include "core/setting.h"

namespace oe {

// One step's coefficients, worked out in double and rounded once. Each formula says what it takes them for.
template <class V>
struct Update {
  V rate;    // negative; holds the schedule
  V decay;   // coupled weight decay
  V shrink;  // decoupled decay's factor on the weight
  V beta1;
  V gain1;
  V beta2;
  V gain2;
  V eps;
  V floor1;  // smaller first moments, second moments and weights become zero
  V floor2;
  V weight_floor;
};

// What some run of a job has set to other than zero.
struct Uses {
  bool decay;
  bool settings[kMostSettings];
};

}  // namespace oe

namespace oe::inline OE_TARGET {

template <class T>
OE_INLINE Update<T> idle_update() {
  Update<T> update{};
  update.shrink = update.beta1 = update.beta2 = update.eps = 1;
  return update;
}

// Calls set(field of `to`, same field of `from`) for every field.
template <class V, class T, class Set>
OE_INLINE void set_fields(Update<V>& to, const Update<T>& from, Set set) {
  set(to.rate, from.rate);
  set(to.decay, from.decay);
  set(to.shrink, from.shrink);
  set(to.beta1, from.beta1);
  set(to.gain1, from.gain1);
  set(to.beta2, from.beta2);
  set(to.gain2, from.gain2);
  set(to.eps, from.eps);
  set(to.floor1, from.floor1);
  set(to.floor2, from.floor2);
  set(to.weight_floor, from.weight_floor);
}

// By squaring, so that a resumed run needs nothing but its step count. Stops before the squares turn subnormal.
OE_INLINE double one_minus_power(double base, int64_t exponent) {
  double power = 1;
  for (; exponent != 0; exponent >>= 1) {
    if (base < 0x1p-60) return 1;
    if ((exponent & 1) != 0) power *= base;
    base *= base;
  }
  return 1 - power;
}

// Neighbouring runs mostly have the same ones, so the last are remembered.
struct BiasCorrections {
  double first = 0;
  double root_of_second = 0;
  double beta1 = 0;
  double beta2 = 0;
  int64_t step = 0;

  OE_INLINE void move_to(double new_beta1, double new_beta2, int64_t new_step) {
    if (new_step == step && new_beta1 == beta1 && new_beta2 == beta2) return;
    *this = {one_minus_power(new_beta1, new_step), sqrt(one_minus_power(new_beta2, new_step)), new_beta1, new_beta2,
             new_step};
  }
};

// One step of one group of tensors in one run. step[k] is its setting k.
struct StepOfRun {
  const Optimizer& optimizer;
  const TensorGroup& group;
  int64_t run;
  int64_t steps_taken;
  double rate_factor;  // of the schedule and lr_scale
  BiasCorrections& corrections;

  [[nodiscard]] OE_INLINE double lr() const { return value_of(optimizer.lr, run) * rate_factor; }
  [[nodiscard]] OE_INLINE double weight_decay() const {
    return value_of(optimizer.weight_decay, run) * value_or(group.decay_scale, run, 1.0);
  }
  OE_INLINE double operator[](int setting) const { return value_of(optimizer.settings[setting], run); }
};

struct OptimizerKind {
  static constexpr double kLr = 1e-3;
  static constexpr double kWeightDecay = 0;
  static constexpr bool kCountsSteps = false;     // its coefficients change from step to step
  static constexpr bool kOrthogonalises = false;  // the steps of hidden matrices

  // Whether a run carries on the first moment of the state that it starts from.
  static OE_INLINE bool keeps_first_moment(const Optimizer& /*optimizer*/, int64_t /*run*/) { return true; }
};

// 1 / x, but 0 for 0. So a root of exactly 0 has the derivative 0.
template <class V>
OE_INLINE V inverse_or_zero(V x) {
  return x == V{} ? V{} : constant<V>(1) / x;
}

// Squares are smaller than what they are the squares of.
template <class T>
OE_INLINE T negligible_square() {
  return Number<T>::kNegligible * static_cast<T>(0x1p-20);
}

}  // namespace oe::inline OE_TARGET
