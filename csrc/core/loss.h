// The losses of one example (or of one example in each lane). Every sum runs over the outputs in rising order.
#pragma once

#include "core/losses.h"

namespace oe::inline OE_TARGET {

// How many terms of PyTorch's mean one example supplies.
OE_INLINE int terms_per_example(const Network& net) { return is_softmax(net.loss) ? 1 : net.outputs; }

// A label of -1 skips a position.
template <class T>
OE_INLINE bool is_scored(const Data<T>& data, int64_t example, int position) {
  return data.position_stride == 0 || data.labels == nullptr || data.labels[example * data.y_stride + position] >= 0;
}

// The rows of the outputs that the loss of some examples is the mean of.
template <class T>
OE_INLINE int64_t count_scored(const Network& net, const Data<T>& data, const int64_t* examples, int64_t count) {
  if (data.position_stride == 0) return count;
  int64_t scored = 0;
  for (int64_t e = 0; e < count; ++e) {
    for (int position = 0; position < net.context; ++position) scored += is_scored(data, examples[e], position) ? 1 : 0;
  }
  return scored;
}

// Turns the error of a summed loss into that of the mean over `examples`.
template <class T>
OE_INLINE T error_scale(const Network& net, int64_t examples) {
  const LossTraits loss = traits_of(net.loss);
  if (!loss.is_mean) return 1;
  return static_cast<T>(loss.error_factor / (static_cast<double>(examples) * terms_per_example(net)));
}

template <class V>
OE_INLINE V scaled_error(V error, V scale) {
  return flush_below(error * scale, splat<V>(Number<ScalarOf<V>>::kNegligible));
}

// Label smoothing moves a share of each target to the uniform distribution. With a share of 0 it changes no bit.
template <class V>
struct Smoothing {
  V kept;
  V spread;

  OE_INLINE V operator()(V target) const { return fma(target, kept, spread); }
};

template <class T>
OE_INLINE Smoothing<T> smoothing_by(double share, const Network& net) {
  return {static_cast<T>(1 - share), static_cast<T>(share / net.outputs)};
}

// One output's share of the softmax's denominator, given its distance below the largest output.
template <class V>
OE_INLINE V softmax_term(V shifted) {
  return nan_unless_finite(shifted, exp(shifted));
}

// Returns the example's summed loss and replaces each output z[o] by its scaled error. `target(o)` is one-hot for a
// label.
template <class V, class Outputs, class Target>
OE_INLINE V loss_and_errors(const Network& net, Outputs z, Target target, V scale) {
  const int outputs = net.outputs;
  V sum{};
  if (!is_softmax(net.loss)) {
    for (int o = 0; o < outputs; ++o) {
      const LossTerm<V> term = loss_term<V>(net.loss, z[o], target(o));
      sum += term.loss;
      z[o] = scaled_error(term.error, scale);
    }
    return sum;
  }
  V largest = z[0];
  for (int o = 1; o < outputs; ++o) largest = greater<V>(z[o], largest);
  V mass{};
  V picked{};
  for (int o = 0; o < outputs; ++o) {
    const V shifted = z[o] - largest;
    mass += target(o);
    picked = fma(target(o), shifted, picked);
    z[o] = softmax_term(shifted);
    sum += z[o];
  }
  const V share = mass / sum;
  for (int o = 0; o < outputs; ++o) z[o] = scaled_error(fma<V>(z[o], share, -target(o)), scale);
  return fma(mass, log(sum), -picked);
}

// How many of the example's answers are right: one class, or with binary cross-entropy one answer an output. Ties go
// to the first class.
template <class V, class Outputs, class Target>
OE_INLINE V right_answers(const Network& net, Outputs z, Target target) {
  const V one = constant<V>(1);
  if (traits_of(net.loss).answers_each_output) {
    V right{};
    for (int o = 0; o < net.outputs; ++o) right += (z[o] > V{}) == (target(o) > constant<V>(0.5)) ? one : V{};
    return right;
  }
  V best_output = z[0];
  V best_target = target(0);
  V answer{};
  V truth{};
  for (int o = 1; o < net.outputs; ++o) {
    answer = z[o] > best_output ? constant<V>(o) : answer;
    best_output = greater<V>(z[o], best_output);
    truth = target(o) > best_target ? constant<V>(o) : truth;
    best_target = greater<V>(target(o), best_target);
  }
  return answer == truth ? one : V{};
}

// The `target` argument of the functions above, for one example.
template <class T>
struct ExampleTarget {
  const T* row;
  int label;

  OE_INLINE ExampleTarget(const Data<T>& data, int64_t example)
      // NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): data without labels has targets
      : row(data.labels != nullptr ? nullptr : data.targets + example * data.y_stride),
        label(data.labels != nullptr ? data.labels[example * data.y_stride] : 0) {}

  OE_INLINE T operator()(int output) const { return row != nullptr ? row[output] : static_cast<T>(output == label); }
};

// Turn sums over `examples` into what results report.
OE_INLINE double mean_loss(const Network& net, double sum, int64_t examples) {
  return canonical(sum / (static_cast<double>(examples) * terms_per_example(net)));
}

OE_INLINE double mean_accuracy(const Network& net, double right, double loss_sum, int64_t examples) {
  const int answers = traits_of(net.loss).answers_each_output ? net.outputs : 1;
  return is_finite(loss_sum) ? right / (static_cast<double>(examples) * answers) : canonical_nan<double>();
}

}  // namespace oe::inline OE_TARGET
