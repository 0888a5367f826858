// Lion (Chen et al. 2023): w = (1 - lr decay) w - lr sign(beta1 m + (1 - beta1) g); m = beta2 m + (1 - beta2) g.
#pragma once

#include "core/rules/rule.h"

namespace oe::inline OE_TARGET {

struct SignStep {
  using General = SignStep;
  static constexpr int kMoments = 1;

  template <class V>
  static OE_INLINE void move(const Update<V>& update, V gradient, V* weight, int64_t spacing) {
    const V blend = fma(update.beta1, weight[spacing], update.gain1 * gradient);
    const V sign = blend > V{} ? constant<V>(1) : blend < V{} ? constant<V>(-1) : V{};
    weight[spacing] = flush_below(fma(update.beta2, weight[spacing], update.gain2 * gradient), update.floor1);
    const V moved = fma(update.rate, nan_unless_finite(blend, sign), weight[0] * update.shrink);
    weight[0] = flush_below(moved, update.weight_floor);
  }
};

struct Lion : OptimizerKind {
  static constexpr const char* kName = "lion";
  using Family = Lion;
  static constexpr double kLr = 1e-4;
  enum { kBeta1, kBeta2 };
  static constexpr Setting kSettings[] = {{"betas[0]", 0.9, kBelowOne}, {"betas[1]", 0.99, kBelowOne}};

  template <class Choose>
  static auto formula(const Uses& /*uses*/, Choose choose) {
    return choose(SignStep{});
  }

  template <class T>
  static OE_INLINE void fill(Update<T>& update, const StepOfRun& step) {
    update.rate = static_cast<T>(-step.lr());
    update.shrink = static_cast<T>(1 - step.lr() * step.weight_decay());
    update.beta1 = static_cast<T>(step[kBeta1]);
    update.gain1 = static_cast<T>(1 - step[kBeta1]);
    update.beta2 = static_cast<T>(step[kBeta2]);
    update.gain2 = static_cast<T>(1 - step[kBeta2]);
  }
};

}  // namespace oe::inline OE_TARGET
