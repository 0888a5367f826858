// Muon (Jordan et al. 2024), as PyTorch has it, for a hidden matrix W (rows, columns):
//   B = momentum B + (1 - momentum) G;  X = B, or for Nesterov momentum B + (1 - momentum) G
//   X /= max(|X|, eps), and transposed if rows > columns;  then ns_steps times:  A = X X';  X = a X + (b A + c A A) X
//   W = (1 - lr decay) W - lr adjustment X
// Every other tensor takes AdamW's step. B is the first moment.
#pragma once

#include "core/rules/adam.h"

namespace oe {

template <class T>
struct NewtonSchulz {
  T a;
  T b;
  T c;
  T eps;
  int steps;
};

}  // namespace oe

namespace oe::inline OE_TARGET {

struct Muon : OptimizerKind {
  static constexpr const char* kName = "muon";
  using Family = Muon;
  static constexpr double kWeightDecay = 0.1;
  static constexpr bool kCountsSteps = true;
  static constexpr bool kOrthogonalises = true;
  enum { kAdamLr = Adam::kEps + 1, kMomentum, kNesterov, kA, kB, kC, kEps, kSteps, kMatchesRms };
  static constexpr Setting kSettings[] = {{"betas[0]", 0.9, kBelowOne},
                                          {"betas[1]", 0.999, kBelowOne},
                                          {"adamw_eps", 1e-8, kNotNegative},
                                          {"adamw_lr", kNoDefault, kNotNegative},
                                          {"momentum", 0.95, kUpToOne},
                                          {"nesterov", 1, kFlag},
                                          {"ns_coefficients[0]", 3.4445, kFinite},
                                          {"ns_coefficients[1]", -4.775, kFinite},
                                          {"ns_coefficients[2]", 2.0315, kFinite},
                                          {"eps", 1e-7, kNotNegative},
                                          {"ns_steps", 5, {0, 99, true, "a whole number from 0 to 99"}},
                                          {"match_rms_adamw", 0, kFlag}};

  template <class Choose>
  static auto formula(const Uses& uses, Choose choose) {
    return Adam::formula(uses, choose);
  }

  template <class T>
  static OE_INLINE void fill(Update<T>& update, const StepOfRun& step) {
    const double rows = step.group.rows;
    const double columns = step.group.columns;
    const bool has_own_lr = rows == 0 && step.optimizer.settings[kAdamLr].data != nullptr;
    const double lr = has_own_lr ? step[kAdamLr] * step.rate_factor : step.lr();
    update.shrink = static_cast<T>(1 - lr * step.weight_decay());
    if (rows == 0) return Adam::fill_moments(update, step, lr);
    const double adjustment =
        step[kMatchesRms] != 0 ? 0.2 * sqrt(greater(rows, columns)) : sqrt(greater(1.0, rows / columns));
    update.rate = static_cast<T>(-lr * adjustment);
    update.beta1 = static_cast<T>(step[kMomentum]);
    update.gain1 = static_cast<T>(1 - step[kMomentum]);
    update.beta2 = step[kNesterov] != 0 ? update.beta1 : 1;
    update.gain2 = step[kNesterov] != 0 ? update.gain1 : 0;
  }

  template <class T>
  static OE_INLINE NewtonSchulz<T> iteration(const Optimizer& optimizer, int64_t run) {
    const auto at = [&](int setting) { return static_cast<T>(value_of(optimizer.settings[setting], run)); };
    return {at(kA), at(kB), at(kC), at(kEps), static_cast<int>(at(kSteps))};
  }

  // One entry of X, before the iteration.
  template <class V>
  static OE_INLINE V direction(const Update<V>& update, V gradient, V& buffer) {
    const V mean = fma(update.beta1, buffer, update.gain1 * gradient);
    buffer = flush_below(mean, update.floor1);
    return fma(update.beta2, mean, update.gain2 * gradient);
  }

  // From the adjoint of X, gives that of the gradient, and takes those of the weight and the buffer back a step.
  template <class V>
  static OE_INLINE V pull_back(const Update<V>& update, V by_x, V& by_weight, V& by_buffer) {
    const V by_mean = fma(update.beta2, by_x, by_buffer);
    by_buffer = update.beta1 * by_mean;
    by_weight *= update.shrink;
    return fma(update.gain1, by_mean, update.gain2 * by_x);
  }

  template <class V>
  static OE_INLINE V moved(const Update<V>& update, V orthogonalised, V weight) {
    return flush_below(fma(update.rate, orthogonalised, weight * update.shrink), update.weight_floor);
  }
};

}  // namespace oe::inline OE_TARGET
