// Adam: m = beta1 m + (1 - beta1) g; v = beta2 v + (1 - beta2) g^2; w -= lr m' / (sqrt(v') + eps), where m' and v' are
// corrected for their start at zero. Adam adds decay w to g, and AdamW shrinks w by lr decay w.
#pragma once

#include "core/rules/rule.h"

namespace oe::inline OE_TARGET {

// The corrections are folded into the rate and eps.
template <bool kHasDecay>
struct AdamStep {
  using General = AdamStep<true>;
  static constexpr int kMoments = 2;
  static constexpr bool kDecays = kHasDecay;

  template <class V>
  static OE_INLINE void move(const Update<V>& update, V gradient, V* weight, int64_t spacing) {
    V value = weight[0];
    if constexpr (kDecays) gradient = fma(update.decay, value, gradient);
    const V first = fma(update.beta1, weight[spacing], update.gain1 * gradient);
    const V second = fma(update.beta2, weight[2 * spacing], update.gain2 * gradient * gradient);
    weight[spacing] = flush_below(first, update.floor1);
    weight[2 * spacing] = second < update.floor2 ? V{} : second;
    if constexpr (kDecays) value *= update.shrink;
    value = fma(update.rate, first / (sqrt(second) + update.eps), value);
    weight[0] = kDecays ? flush_below(value, update.weight_floor) : value;
  }

  template <class V>
  static OE_INLINE V pull_back(const Update<V>& update, V gradient, const V* taped, V* adjoint, V& direction) {
    if constexpr (kDecays) gradient = fma(update.decay, taped[0], gradient);
    const V root = sqrt(taped[2]);
    const V inverse = inverse_or_zero(root + update.eps);
    const V by_numerator = update.rate * adjoint[0] * inverse;
    direction = taped[1] * inverse;
    const V by_first = adjoint[1] + by_numerator;
    const V by_second = fma(-by_numerator * direction, inverse_or_zero(root + root), adjoint[2]);
    const V by_gradient = fma(update.gain1, by_first, update.gain2 * (gradient + gradient) * by_second);
    adjoint[1] = update.beta1 * by_first;
    adjoint[2] = update.beta2 * by_second;
    if constexpr (kDecays) adjoint[0] = fma(update.decay, by_gradient, update.shrink * adjoint[0]);
    return by_gradient;
  }
};

using PlainAdam = AdamStep<false>;
using DecayingAdam = AdamStep<true>;

struct Adam : OptimizerKind {
  static constexpr const char* kName = "adam";
  using Family = Adam;
  static constexpr bool kCountsSteps = true;
  enum { kBeta1, kBeta2, kEps };
  static constexpr Setting kSettings[] = {
      {"betas[0]", 0.9, kBelowOne}, {"betas[1]", 0.999, kBelowOne}, {"eps", 1e-8, kNotNegative}};

  template <class Choose>
  static auto formula(const Uses& uses, Choose choose) {
    return uses.decay ? choose(DecayingAdam{}) : choose(PlainAdam{});
  }

  template <class T>
  static OE_INLINE void fill(Update<T>& update, const StepOfRun& step) {
    fill_moments(update, step, step.lr());
    update.decay = static_cast<T>(step.weight_decay());
  }

  template <class T>
  static OE_INLINE void fill_moments(Update<T>& update, const StepOfRun& step, double lr) {
    step.corrections.move_to(step[kBeta1], step[kBeta2], step.steps_taken + 1);
    update.rate = static_cast<T>(-lr * step.corrections.root_of_second / step.corrections.first);
    update.beta1 = static_cast<T>(step[kBeta1]);
    update.gain1 = static_cast<T>(1 - step[kBeta1]);
    update.beta2 = static_cast<T>(step[kBeta2]);
    update.gain2 = static_cast<T>(1 - step[kBeta2]);
    update.eps = static_cast<T>(step[kEps] * step.corrections.root_of_second);
  }
};

struct AdamW : Adam {
  static constexpr const char* kName = "adamw";
  static constexpr double kWeightDecay = 0.01;

  template <class T>
  static OE_INLINE void fill(Update<T>& update, const StepOfRun& step) {
    fill_moments(update, step, step.lr());
    update.shrink = static_cast<T>(1 - step.lr() * step.weight_decay());
  }
};

}  // namespace oe::inline OE_TARGET
