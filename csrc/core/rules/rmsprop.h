// RMSprop: g += decay w; v = alpha v + (1 - alpha) g^2; b = momentum b + g / (sqrt(v) + eps); w -= lr b.
// Centred, a = alpha a + (1 - alpha) g, and the root is that of v - a^2. The moments are b, v and a.
#pragma once

#include "core/rules/rule.h"

namespace oe::inline OE_TARGET {

// beta1 is the momentum, and beta2 is alpha.
template <bool kCentres>
struct RmsStep {
  using General = RmsStep;
  static constexpr int kMoments = kCentres ? 3 : 2;
  static constexpr bool kDecays = true;

  template <class V>
  static OE_INLINE void move(const Update<V>& update, V gradient, V* weight, int64_t spacing) {
    gradient = fma(update.decay, weight[0], gradient);
    V variance = fma(update.beta2, weight[2 * spacing], update.gain2 * gradient * gradient);
    weight[2 * spacing] = variance < update.floor2 ? V{} : variance;
    if constexpr (kCentres) {
      const V mean = fma(update.beta2, weight[3 * spacing], update.gain2 * gradient);
      weight[3 * spacing] = flush_below(mean, update.floor1);
      variance = fma(-mean, mean, variance);
      variance = variance < V{} ? V{} : variance;  // by rounding, under a steady gradient
    }
    const V buffer = fma(update.beta1, weight[spacing], gradient / (sqrt(variance) + update.eps));
    weight[spacing] = flush_below(buffer, update.floor1);
    weight[0] = flush_below(fma(update.rate, buffer, weight[0]), update.weight_floor);
  }

  template <class V>
  static OE_INLINE V pull_back(const Update<V>& update, V gradient, const V* taped, V* adjoint, V& direction) {
    gradient = fma(update.decay, taped[0], gradient);
    direction = taped[1];
    V variance = taped[2];
    if constexpr (kCentres) variance = greater(fma(-taped[3], taped[3], variance), V{});
    const V root = sqrt(variance);
    const V inverse = inverse_or_zero(root + update.eps);
    const V by_buffer = fma(update.rate, adjoint[0], adjoint[1]);
    const V by_variance = -(by_buffer * inverse) * (gradient * inverse) * inverse_or_zero(root + root);
    const V by_square = adjoint[2] + by_variance;
    V by_gradient = fma(by_buffer, inverse, update.gain2 * (gradient + gradient) * by_square);
    if constexpr (kCentres) {
      const V by_mean = fma(-(taped[3] + taped[3]), by_variance, adjoint[3]);
      by_gradient = fma(update.gain2, by_mean, by_gradient);
      adjoint[3] = update.beta2 * by_mean;
    }
    adjoint[0] = fma(update.decay, by_gradient, adjoint[0]);
    adjoint[1] = update.beta1 * by_buffer;
    adjoint[2] = update.beta2 * by_square;
    return by_gradient;
  }
};

struct RmsProp : OptimizerKind {
  static constexpr const char* kName = "rmsprop";
  using Family = RmsProp;
  static constexpr double kLr = 1e-2;
  enum { kAlpha, kEps, kMomentum, kCentered };
  static constexpr Setting kSettings[] = {
      {"alpha", 0.99, kUpToOne}, {"eps", 1e-8, kNotNegative}, {"momentum", 0, kNotNegative}, {"centered", 0, kFlag}};

  template <class Choose>
  static auto formula(const Uses& uses, Choose choose) {
    return uses.settings[kCentered] ? choose(RmsStep<true>{}) : choose(RmsStep<false>{});
  }

  template <class T>
  static OE_INLINE void fill(Update<T>& update, const StepOfRun& step) {
    update.rate = static_cast<T>(-step.lr());
    update.decay = static_cast<T>(step.weight_decay());
    update.beta1 = static_cast<T>(step[kMomentum]);
    update.beta2 = static_cast<T>(step[kAlpha]);
    update.gain2 = static_cast<T>(1 - step[kAlpha]);
    update.eps = static_cast<T>(step[kEps]);
  }
};

}  // namespace oe::inline OE_TARGET
