// The loss on dual numbers: the outputs' errors, and how those change with the outputs.
#pragma once

#include "core/grid.h"
#include "core/loss.h"

namespace oe::inline OE_TARGET {

// Turns a row of the outputs into its scaled errors, and returns the unscaled ones times the outputs' changes.
template <class P, class Target, class T = ScalarOf<P>>
[[nodiscard]] OE_SHARED T take_dual_loss(const Network& net, Grid<Dual<P>> outputs, int row, Target target, T scale) {
  const Grid<P> plain_outputs = outputs.plane(0);
  T* z = plain_outputs.at(row, 0);
  T* changes = outputs.at(row, 0, 1);
  T slope = 0;
  const auto set = [&](int o, T error, T change) {
    slope = fma(error, changes[o], slope);
    z[o] = scaled_error(error, scale);
    changes[o] = scaled_error(change, scale);
  };
  if (!is_softmax(net.loss)) {
    visit_terms(net.loss, [&]<class Kind>(Kind) {
      for (int o = 0; o < net.outputs; ++o)
        set(o, Kind::term(z[o], target(o)).error, Kind::curvature(z[o]) * changes[o]);
    });
    return slope;
  }
  T top = z[0];
  for (int o = 1; o < net.outputs; ++o) top = greater(z[o], top);
  plain_outputs.fill_exactly(row, net.outputs, [&](int c) { return softmax_term(plain_outputs.load(row, c) - top); });
  T sum = 0;
  T mass = 0;
  T weighted = 0;
  for (int o = 0; o < net.outputs; ++o) {
    sum += z[o];
    weighted += z[o] * changes[o];
    mass += target(o);
  }
  for (int o = 0; o < net.outputs; ++o) {
    const T expected = z[o] * (mass / sum);
    set(o, expected - target(o), expected * (changes[o] - weighted / sum));
  }
  return slope;
}

}  // namespace oe::inline OE_TARGET
