// Goes back through one step of an optimizer, with its clipping. `P` is a scalar or a vector. Every sum over a sheet is
// 16 chains, each of every 16th entry, so the bits are the same for either.
#pragma once

#include "host/derivatives.h"
#include "host/orthogonaliser.h"

namespace oe::inline OE_TARGET {

template <class P>
class StepAdjoint final : public PullBack<ScalarOf<P>> {
  using T = ScalarOf<P>;
  using L = Lanes<P>;

 public:
  static PullBack<T>* make(const Optimizer& optimizer, const Sheets& layout, Worker& worker) {
    return new StepAdjoint(optimizer, layout, worker);
  }

  double through(const Optimizer& optimizer, int64_t run, const TapedStep<T>& step, T* adjoint,
                 T* by_gradient) override {
    const auto learns = [&](int tensor) { return !is_frozen(group_at(optimizer, group_of(optimizer, tensor)), run); };
    const bool clips = optimizer.clip_norm.data != nullptr;
    const double squares = clips ? dot(learns, step.gradient, step.gradient) : 0;
    const double factor = clips ? clipping_factor(value_of(optimizer.clip_norm, run), squares) : 1;
    const double scheduled = schedule_factor(optimizer.schedule, run, step.steps_taken);
    double by_rate = 0;
    for (int tensor = 0; tensor < layout_.each.count; ++tensor) {
      const Sheet& sheet = layout_.each[tensor];
      if (!learns(tensor)) {
        memset(by_gradient + sheet.offset, 0, sizeof(T) * sheet.size());
        continue;
      }
      const int group = group_of(optimizer, tensor);
      const Part part{sheet,
                      group_update<T>(optimizer, group, run, step.steps_taken, scheduled, corrections_),
                      static_cast<T>(factor),
                      step,
                      adjoint,
                      by_gradient};
      // The rate and the shrinking are linear in the factor.
      const Update<double> unit = group_update<double>(optimizer, group, run, step.steps_taken, 1, corrections_);
      if (unit.shrink != 1) by_rate += (unit.shrink - 1) * dot(sheet, adjoint, step.state);
      if (group_at(optimizer, group).rows != 0) {
        by_rate += unit.rate * through_muon(part, Muon::iteration<T>(optimizer, run));
        continue;
      }
      visit_rule(optimizer.rule, [&]<class Formula>(Formula) {
        if constexpr (kHasDerivative<Formula>) by_rate += unit.rate * through_formula<Formula>(part);
      });
    }
    if (factor != 1) through_clipping(learns, squares, factor, step.gradient, by_gradient);
    worker_.spend(32 * layout_.size);
    return by_rate;
  }

 private:
  static constexpr int kChains = kMostLanes / L::kCount;
  static constexpr int kAhead = 2048 / sizeof(T);

  struct Part {
    const Sheet& sheet;
    Update<T> update;
    T clipping;
    const TapedStep<T>& step;
    T* adjoint;
    T* by_gradient;
  };

  StepAdjoint(const Optimizer& optimizer, const Sheets& layout, Worker& worker)
      : layout_(layout), worker_(worker), matrix_(&optimizer, worker) {}

  // The sum of a b over a sheet, where factors(place, a, b) sets those.
  template <class Factors>
  static OE_INLINE double sum_products(const Sheet& sheet, Factors factors) {
    P chains[kChains] = {};
    for (int64_t first = sheet.offset; first < sheet.offset + sheet.size(); first += kMostLanes) {
      for (int k = 0; k < kChains; ++k) {
        P a;
        P b;
        factors(first + k * L::kCount, a, b);
        chains[k] = fma(a, b, chains[k]);
      }
    }
    T sums[kMostLanes];
    memcpy(sums, chains, sizeof(sums));
    double total = 0;
    for (const T sum : sums) total += sum;
    return total;
  }

  static double dot(const Sheet& sheet, const T* left, const T* right) {
    return sum_products(sheet, [=](int64_t place, P& a, P& b) OE_INLINE_LAMBDA {
      a = L::load(left + place);
      b = L::load(right + place);
    });
  }

  template <class Learns>
  double dot(Learns learns, const T* left, const T* right) const {
    double total = 0;
    for (int tensor = 0; tensor < layout_.each.count; ++tensor)
      total += learns(tensor) ? dot(layout_.each[tensor], left, right) : 0;
    return total;
  }

  // Returns the weights' adjoint times the direction of their step.
  template <class Formula>
  [[nodiscard]] __attribute__((noinline)) double through_formula(const Part& part) const {
    Update<P> update{};
    set_fields(update, part.update, [](P& field, T value) { field = splat<P>(value); });
    const int64_t spacing = layout_.size;
    const T* state = part.step.state;
    const T* gradients = part.step.gradient;
    T* adjoints = part.adjoint;
    T* by_gradient = part.by_gradient;
    const P clipping = splat<P>(part.clipping);
    return sum_products(part.sheet, [=](int64_t place, P& later, P& direction) OE_INLINE_LAMBDA {
      __builtin_prefetch(state + place + kAhead, 0, 2);  // the tape comes from memory, and the weights are needed next
      if constexpr (Formula::kMoments > 0) __builtin_prefetch(state + spacing + place + kAhead, 0, 2);
      P taped[1 + Formula::kMoments];
      P adjoint[1 + Formula::kMoments];
      OE_UNROLL
      for (int section = 0; section <= Formula::kMoments; ++section) {
        taped[section] = L::load(state + section * spacing + place);
        adjoint[section] = L::load(adjoints + section * spacing + place);
      }
      later = adjoint[0];
      const P gradient = gradients != nullptr ? L::load(gradients + place) * clipping : P{};
      L::store(by_gradient + place, Formula::pull_back(update, gradient, taped, adjoint, direction));
      OE_UNROLL
      for (int section = Formula::kDecays ? 0 : 1; section <= Formula::kMoments; ++section)
        L::store(adjoints + section * spacing + place, adjoint[section]);
    });
  }

  // The iteration is the gradient of a function of the singular values, so its Jacobian is symmetric, and dual numbers
  // carry an adjoint through it as they would a change.
  __attribute__((noinline)) double through_muon(const Part& part, const NewtonSchulz<T>& iteration) {
    const Update<T>& update = part.update;
    const int64_t buffer = layout_.size;
    const auto for_each = [&](auto use) OE_INLINE_LAMBDA {
      for (int i = 0; i < part.sheet.rows; ++i) {
        for (int o = 0; o < part.sheet.columns; ++o) {
          const int64_t place = part.sheet.offset + int64_t{i} * part.sheet.stride + o;
          const T gradient = part.step.gradient[place] * part.clipping;
          use(o, i, place, fma(update.beta2, part.step.state[buffer + place], update.gain2 * gradient));
        }
      }
    };
    double squares = 0;
    matrix_.begin(part.sheet.columns, part.sheet.rows);
    for_each([&](int o, int i, int64_t place, T x) {
      squares += x * x;
      matrix_.entry(o, i) = x;
      matrix_.entry(o, i, 1) = update.rate * part.adjoint[place];
    });
    const auto norm = static_cast<T>(sqrt(squares));
    matrix_.run(iteration, greater(iteration.eps, norm));
    double along_step = 0;
    double along_x = 0;
    for_each([&](int o, int i, int64_t place, T x) {
      along_step += part.adjoint[place] * matrix_.entry(o, i);
      along_x += x * matrix_.entry(o, i, 1);
    });
    const auto radial = static_cast<T>(norm > iteration.eps ? along_x / squares : 0);  // which the norm divides away
    for_each([&](int o, int i, int64_t place, T x) {
      const T by_x = fma(-radial, x, matrix_.entry(o, i, 1));
      part.by_gradient[place] = Muon::pull_back(update, by_x, part.adjoint[place], part.adjoint[buffer + place]);
    });
    return along_step;
  }

  template <class Learns>
  void through_clipping(Learns learns, double squares, double factor, const T* gradient, T* by_gradient) const {
    const P kept = constant<P>(factor);
    const P radial = constant<P>(radial_clipping(squares, factor, dot(learns, gradient, by_gradient)));
    for (int tensor = 0; tensor < layout_.each.count; ++tensor) {
      const Sheet& sheet = layout_.each[tensor];
      const int64_t end = learns(tensor) ? sheet.offset + sheet.size() : 0;
      for (int64_t place = sheet.offset; place < end; place += L::kCount)
        L::store(by_gradient + place, fma(radial, L::load(gradient + place), kept * L::load(by_gradient + place)));
    }
  }

  Sheets layout_;
  Worker& worker_;
  BiasCorrections corrections_;
  Orthogonaliser<Dual<P>> matrix_;
};

}  // namespace oe::inline OE_TARGET
