// The losses, as PyTorch defines them. To add one, put it in `Losses`, before the caller's.
//
// Unless kIsSoftmax, a loss is a sum over the outputs z, and has term(z, target) and curvature(z): the error's slope.
#pragma once

#include "core/activation.h"
#include "core/kinds.h"
#include "core/problem.h"

namespace oe::inline OE_TARGET {

template <class V>
struct LossTerm {
  V loss;
  V error;  // the loss's slope, but for the factor kErrorFactor
};

struct LossKind {
  static constexpr bool kIsSoftmax = false;
  static constexpr bool kIsMean = true;  // or else a sum
  static constexpr double kErrorFactor = 1;
  static constexpr bool kTakesLabels = false;         // which stand for one-hot targets
  static constexpr bool kTakesProbabilities = false;  // and no other targets; so it always has an accuracy
  static constexpr bool kAnswersEachOutput = false;   // with yes or no, rather than once with a class
};

struct CrossEntropy : LossKind {
  static constexpr const char* kName = "cross_entropy";
  static constexpr bool kIsSoftmax = true;
  static constexpr bool kTakesLabels = true;
  static constexpr bool kTakesProbabilities = true;
};

struct SquaredError : LossKind {
  static constexpr const char* kName = "mse";
  static constexpr double kErrorFactor = 2;
  static constexpr bool kTakesLabels = true;

  template <class V>
  static OE_INLINE LossTerm<V> term(V z, V target) {
    const V difference = z - target;
    return {difference * difference, difference};
  }

  template <class V>
  static OE_INLINE V curvature(V /*z*/) {
    return constant<V>(1);
  }
};

struct BinaryCrossEntropy : LossKind {
  static constexpr const char* kName = "binary_cross_entropy";
  static constexpr bool kTakesProbabilities = true;
  static constexpr bool kAnswersEachOutput = true;

  template <class V>
  static OE_INLINE LossTerm<V> term(V z, V target) {
    const V small = exp(-abs(z));
    return {fma(-z, target, greater(z, V{})) + log1p(small), sigmoid(z, small) - target};
  }

  template <class V>
  static OE_INLINE V curvature(V z) {
    return Sigmoid::at(z).slope;
  }
};

// The targets are the gradient at the outputs. No network can name it.
struct CallersLoss : LossKind {
  static constexpr const char* kName = nullptr;
  static constexpr bool kIsMean = false;

  template <class V>
  static OE_INLINE LossTerm<V> term(V z, V target) {
    return {nan_unless_finite(z, V{}), target};
  }

  template <class V>
  static OE_INLINE V curvature(V /*z*/) {
    return V{};
  }
};

using Losses = KindList<CrossEntropy, SquaredError, BinaryCrossEntropy, CallersLoss>;

template <class Kind>
constexpr Loss kLossOf = static_cast<Loss>(Losses::index_of<Kind>());

struct LossTraits {
  const char* name;
  bool is_softmax;
  bool is_mean;
  double error_factor;
  bool takes_labels;
  bool takes_probabilities;
  bool answers_each_output;
};

OE_INLINE LossTraits traits_of(Loss loss) {
  LossTraits traits{};
  Losses::visit(static_cast<int>(loss), [&](auto kind) OE_INLINE_LAMBDA {
    using Kind = decltype(kind);
    traits = {Kind::kName,        Kind::kIsSoftmax,          Kind::kIsMean,           Kind::kErrorFactor,
              Kind::kTakesLabels, Kind::kTakesProbabilities, Kind::kAnswersEachOutput};
  });
  return traits;
}

OE_INLINE bool is_softmax(Loss loss) { return traits_of(loss).is_softmax; }

// Calls body(Kind{}) for a loss that is a sum over the outputs.
template <class Body>
OE_INLINE void visit_terms(Loss loss, Body body) {
  Losses::visit(static_cast<int>(loss), [&](auto kind) OE_INLINE_LAMBDA {
    if constexpr (!decltype(kind)::kIsSoftmax) body(kind);
  });
}

template <class V>
OE_INLINE LossTerm<V> loss_term(Loss loss, V z, V target) {
  LossTerm<V> term{};
  visit_terms(loss, [&](auto kind) OE_INLINE_LAMBDA { term = decltype(kind)::term(z, target); });
  return term;
}

}  // namespace oe::inline OE_TARGET
