// The activations. To add one for every native back end, write its struct and append it to `Activations`.
//
// at(z) is the value and the slope, and curvature(z, at(z)) the second derivative. Both serve scalars and vectors.
#pragma once

#include "core/elementary.h"
#include "core/kinds.h"

namespace oe::inline OE_TARGET {

template <class V>
struct Activated {
  V value;
  V slope;
};

struct Relu {
  static constexpr const char* kName = "relu";
  template <class V>
  static OE_INLINE Activated<V> at(V z) {
    return {greater(z, V{}), z > V{} ? constant<V>(1) : V{}};
  }
  template <class V>
  static OE_INLINE V curvature(V /*z*/, Activated<V> /*unit*/) {
    return V{};
  }
};

struct Tanh {
  static constexpr const char* kName = "tanh";
  template <class V>
  static OE_INLINE Activated<V> at(V z) {
    const V t = tanh(z);
    return {t, fma(-t, t, constant<V>(1))};
  }
  template <class V>
  static OE_INLINE V curvature(V /*z*/, Activated<V> unit) {
    return -2 * unit.value * unit.slope;
  }
};

// z (1 + tanh u) / 2 = z sigmoid(2u), with u = sqrt(2 / pi) (z + 0.044715 z^3).
struct GeluTanh {
  static constexpr const char* kName = "gelu_tanh";
  static constexpr double kLinear = 1.5957691216057308;
  static constexpr double kCubic = kLinear * 0.044715;
  template <class V>
  static OE_INLINE Activated<V> at(V z) {
    const V square = lesser(z * z, constant<V>(1e4));  // the gate is saturated long before the square overflows
    const V gate = sigmoid(z * fma(square, constant<V>(kCubic), constant<V>(kLinear)));
    const V inner_slope = fma(square, constant<V>(3 * kCubic), constant<V>(kLinear));
    return {z * gate, fma(z * fma(-gate, gate, gate), inner_slope, gate)};
  }
  // With the gate g = sigmoid(u): g (1 - g) (2u' + z (u'' + (1 - 2g) u'^2)).
  template <class V>
  static OE_INLINE V curvature(V z, Activated<V> /*unit*/) {
    const V linear = constant<V>(kLinear);
    const V cubic = constant<V>(kCubic);
    const V square = lesser(z * z, constant<V>(1e4));
    const V gate = sigmoid(z * (linear + cubic * square));
    const V slope = linear + 3 * cubic * square;
    const V spread = gate * (1 - gate);
    return spread * (2 * slope + 6 * cubic * square) + spread * z * (1 - 2 * gate) * slope * slope;
  }
};

struct Sigmoid {
  static constexpr const char* kName = "sigmoid";
  template <class V>
  static OE_INLINE Activated<V> at(V z) {
    const V s = sigmoid(z);
    return {s, fma(-s, s, s)};
  }
  template <class V>
  static OE_INLINE V curvature(V /*z*/, Activated<V> unit) {
    return unit.slope * (1 - 2 * unit.value);
  }
};

struct Square {
  static constexpr const char* kName = "square";
  template <class V>
  static OE_INLINE Activated<V> at(V z) {
    return {z * z, z + z};
  }
  template <class V>
  static OE_INLINE V curvature(V /*z*/, Activated<V> /*unit*/) {
    return constant<V>(2);
  }
};

struct Identity {
  static constexpr const char* kName = "identity";
  template <class V>
  static OE_INLINE Activated<V> at(V z) {
    return {z, constant<V>(1)};
  }
  template <class V>
  static OE_INLINE V curvature(V /*z*/, Activated<V> /*unit*/) {
    return V{};
  }
};

// z times the share of the normal distribution that lies below z.
struct Gelu {
  static constexpr const char* kName = "gelu";
  template <class V>
  static OE_INLINE Activated<V> at(V z) {
    const Normal<V> gate = normal(z);
    return {z * gate.below, fma(z, gate.density, gate.below)};
  }
  template <class V>
  static OE_INLINE V curvature(V z, Activated<V> /*unit*/) {
    return normal(z).density * (2 - lesser(z * z, constant<V>(1e4)));
  }
};

struct Silu {
  static constexpr const char* kName = "silu";
  template <class V>
  static OE_INLINE Activated<V> at(V z) {
    const V gate = sigmoid(z);
    return {z * gate, fma(z, fma(-gate, gate, gate), gate)};
  }
  template <class V>
  static OE_INLINE V curvature(V z, Activated<V> /*unit*/) {
    const V gate = sigmoid(z);
    return gate * (1 - gate) * (2 + z * (1 - 2 * gate));
  }
};

struct LeakyRelu {
  static constexpr const char* kName = "leaky_relu";
  template <class V>
  static OE_INLINE Activated<V> at(V z) {
    const V slope = z > V{} ? constant<V>(1) : constant<V>(0.01);
    return {z * slope, slope};
  }
  template <class V>
  static OE_INLINE V curvature(V /*z*/, Activated<V> /*unit*/) {
    return V{};
  }
};

using Activations = KindList<Relu, Tanh, GeluTanh, Sigmoid, Square, Identity, Gelu, Silu, LeakyRelu>;
constexpr int kReluIndex = 0;

// An infinite input gives NaN even where the function is bounded. A weight that overflows thus spoils the very next
// loss, and the step at which a run diverges doesn't depend on where it was stopped.
template <class Kind, class V>
OE_INLINE Activated<V> activate(V z) {
  const Activated<V> result = Kind::at(z);
  return {nan_unless_finite(z, result.value), result.slope};
}

}  // namespace oe::inline OE_TARGET
