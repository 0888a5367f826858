// A number with its derivative along one direction of the weights. Run on these, the backward pass gives the gradient's
// derivative too, which is the Hessian times that direction (Pearlmutter 1994).
#pragma once

#include "core/activation.h"

namespace oe::inline OE_TARGET {

template <class V>
struct Dual {
  V value;
  V change;

  friend OE_INLINE Dual operator-(Dual a) { return {-a.value, -a.change}; }
  friend OE_INLINE Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.change + b.change}; }
  friend OE_INLINE Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.change - b.change}; }
  friend OE_INLINE Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.change * b.value + a.value * b.change};
  }
  friend OE_INLINE Dual operator/(Dual a, Dual b) {
    const V quotient = a.value / b.value;
    return {quotient, (a.change - quotient * b.change) / b.value};
  }

  // A plain number is a constant.
  friend OE_INLINE Dual operator+(Dual a, V b) { return {a.value + b, a.change}; }
  friend OE_INLINE Dual operator-(Dual a, V b) { return {a.value - b, a.change}; }
  friend OE_INLINE Dual operator*(Dual a, V b) { return {a.value * b, a.change * b}; }
  friend OE_INLINE Dual operator/(Dual a, V b) { return {a.value / b, a.change / b}; }
  friend OE_INLINE Dual operator/(V a, Dual b) { return Dual{a, V{}} / b; }
};

template <class V>
struct Number<Dual<V>> {
  using Scalar = ScalarOf<V>;

  static OE_INLINE Dual<V> fma(Dual<V> a, Dual<V> b, Dual<V> c) {
    using N = Number<V>;
    return {N::fma(a.value, b.value, c.value), N::fma(a.value, b.change, N::fma(a.change, b.value, c.change))};
  }

  static OE_INLINE Dual<V> sqrt(Dual<V> x) {
    const V root = Number<V>::sqrt(x.value);
    return {root, x.change / (root + root)};
  }
};

// A number's parts are its planes: one for a plain number, and two for a dual.
template <class V>
struct Planes {
  using Plain = V;
  static constexpr int kCount = 1;

  static OE_INLINE V get(V x, int /*plane*/) { return x; }
  template <class Make>
  static OE_INLINE V make(Make plane) {
    return plane(0);
  }
  // f(x), given f and its slope at x.
  static OE_INLINE V chain(V /*x*/, V value, V /*slope*/) { return value; }
};

template <class V>
struct Planes<Dual<V>> {
  using Plain = V;
  static constexpr int kCount = 2;

  static OE_INLINE V get(Dual<V> x, int plane) { return plane == 0 ? x.value : x.change; }
  template <class Make>
  static OE_INLINE Dual<V> make(Make plane) {
    return {plane(0), plane(1)};
  }
  static OE_INLINE Dual<V> chain(Dual<V> x, V value, V slope) { return {value, x.change * slope}; }
};

template <class V>
using PlainOf = typename Planes<V>::Plain;

template <class V>
OE_INLINE PlainOf<V> plain(V x) {
  return Planes<V>::get(x, 0);
}

// mask ? a : b, lane by lane.
template <class Mask, class V>
OE_INLINE V select(Mask mask, V a, V b) {
  return Planes<V>::make([&](int p) OE_INLINE_LAMBDA { return mask ? Planes<V>::get(a, p) : Planes<V>::get(b, p); });
}

template <class Kind, class V>
OE_INLINE Activated<Dual<V>> activate(Dual<V> z) {
  const Activated<V> unit = activate<Kind>(z.value);
  return {{unit.value, z.change * unit.slope}, {unit.slope, Kind::curvature(z.value, unit) * z.change}};
}

}  // namespace oe::inline OE_TARGET
