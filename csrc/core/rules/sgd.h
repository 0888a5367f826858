// SGD without dampening: g += decay w; b = momentum b + g; w -= lr b, or for Nesterov w -= lr (g + momentum b).
#pragma once

#include "core/rules/rule.h"

namespace oe::inline OE_TARGET {

// beta1 is the momentum. beta2 and gain1 are the shares of the buffer and of the gradient in the step.
template <bool kHasBuffer, bool kHasExtras>
struct Descent {
  using General = Descent<true, true>;
  static constexpr int kMoments = kHasBuffer ? 1 : 0;
  static constexpr bool kDecays = kHasExtras;

  template <class V>
  static OE_INLINE void move(const Update<V>& update, V gradient, V* weight, int64_t spacing) {
    V value = weight[0];
    if constexpr (kHasExtras) gradient = fma(update.decay, value, gradient);
    V direction = gradient;
    if constexpr (kHasBuffer) {
      direction = fma(update.beta1, weight[spacing], gradient);
      weight[spacing] = flush_below(direction, update.floor1);
      if constexpr (kHasExtras) direction = fma(update.beta2, direction, update.gain1 * gradient);
    }
    value = fma(update.rate, direction, value);
    weight[0] = kHasExtras ? flush_below(value, update.weight_floor) : value;
  }

  template <class V>
  static OE_INLINE V pull_back(const Update<V>& update, V gradient, const V* taped, V* adjoint, V& direction) {
    direction = kHasExtras ? fma(update.decay, taped[0], gradient) : gradient;
    V by_gradient = update.rate * adjoint[0];
    if constexpr (kHasBuffer) {
      direction = fma(update.beta2, update.beta1 != V{} ? taped[1] : direction, update.gain1 * direction);
      const V by_buffer = fma(update.beta2, by_gradient, adjoint[1]);
      adjoint[1] = update.beta1 * by_buffer;
      by_gradient = fma(update.gain1, by_gradient, by_buffer);
    }
    if constexpr (kHasExtras) adjoint[0] = fma(update.decay, by_gradient, adjoint[0]);
    return by_gradient;
  }
};

using PlainDescent = Descent<false, false>;
using DecayingDescent = Descent<false, true>;
using PlainMomentum = Descent<true, false>;
using FullMomentum = Descent<true, true>;

struct Sgd : OptimizerKind {
  static constexpr const char* kName = "sgd";
  using Family = Sgd;
  enum { kMomentum, kNesterov };
  static constexpr Setting kSettings[] = {{"momentum", 0, kNotNegative}, {"nesterov", 0, kFlag}};

  template <class Choose>
  static auto formula(const Uses& uses, Choose choose) {
    if (!uses.settings[kMomentum]) return uses.decay ? choose(DecayingDescent{}) : choose(PlainDescent{});
    return uses.decay || uses.settings[kNesterov] ? choose(FullMomentum{}) : choose(PlainMomentum{});
  }

  template <class T>
  static OE_INLINE void fill(Update<T>& update, const StepOfRun& step) {
    update.rate = static_cast<T>(-step.lr());
    update.decay = static_cast<T>(step.weight_decay());
    update.beta1 = static_cast<T>(step[kMomentum]);
    update.gain1 = static_cast<T>(step[kNesterov]);
    update.beta2 = step[kNesterov] != 0 ? update.beta1 : 1;
    if (step[kMomentum] == 0) update.floor1 = infinity<T>();
  }

  // A run without momentum drops its buffer, so it can't tell whether its neighbours have one.
  static OE_INLINE bool keeps_first_moment(const Optimizer& optimizer, int64_t run) {
    return value_of(optimizer.settings[kMomentum], run) != 0;
  }
};

}  // namespace oe::inline OE_TARGET
