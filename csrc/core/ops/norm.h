// Layer norm of each row of x (rows, width); RMS norm is the same with the means taken as 0.
//   h = (x - mean(x)) s, with s = 1 / sqrt(mean((x - mean(x))^2) + eps);  y = h scale + bias
// Back, with g = dy scale:
//   dx = (g - mean(g) - h mean(g h)) s;  dscale += dy h and dbias += dy, in rising rows
#pragma once

#include "core/ops/operation.h"

namespace oe::inline OE_TARGET {

// A sum along a row has this many partial sums, of every 16th term, which any width of vector can follow.
constexpr int kPartialSums = 16;

// Lane r is the sum over row first + r, for r below `count`. add(sum, row, column) adds one vector of terms.
template <class V, class Add>
OE_INLINE V sums_along(int first, int count, int width, Add add) {
  using L = Lanes<PlainOf<V>>;
  constexpr int kVectors = kPartialSums / L::kCount;
  PlainOf<V> folded[Planes<V>::kCount][L::kCount];
  for (int r = 0; r < L::kCount; ++r) {
    V sums[kVectors]{};
    for (int start = 0; start < width && r < count; start += kPartialSums) {
      OE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int c = start + v * L::kCount;
        if (c >= width) break;
        const V more = add(sums[v], first + r, c);
        sums[v] =
            c + L::kCount <= width ? more : select(L::numbers() < static_cast<ScalarOf<V>>(width - c), more, sums[v]);
      }
    }
    OE_UNROLL
    for (int half = kVectors / 2; half > 0; half /= 2) {
      OE_UNROLL
      for (int v = 0; v < half; ++v) sums[v] = sums[v] + sums[v + half];
    }
    for (int p = 0; p < Planes<V>::kCount; ++p) folded[p][r] = Planes<V>::get(sums[0], p);
  }
  return Planes<V>::make([&](int p) OE_INLINE_LAMBDA { return L::sums_of(folded[p]); });
}

struct Norm : Operation {
  static constexpr const char* kLayers[] = {"layer_norm", "rms_norm"};

  template <class Builder>
  static void lower(const oe_layer& layer, Builder& builder) {
    const int width = builder.read(layer.inputs, "width");
    if (!(layer.eps >= 1e-30 && layer.eps <= 1e30))
      builder.refuse("eps is ", layer.eps, ", but must be from 1e-30 to 1e30");
    Op op{.weight = builder.tensor("weight", Role::kOnes, 1, width),
          .centres = builder.is("layer_norm"),
          .eps = layer.eps};
    if (op.centres && layer.bias != 0) op.bias = builder.tensor("bias", Role::kZeros, 1, width);
    builder.append(op, width);
  }

  static int64_t kept(const Network& net, const Op& op, int examples) {
    return int64_t{kStatistics} * padded(most_rows_of(net, op.output, examples));
  }

  template <class Machine>
  static OE_SHARED void forward(Machine& machine, const Op& op) {
    using V = typename Machine::V;
    share_rows(machine, op.output, 20, [&](int first, int end) {
      const Rows<V> rows(machine, op);
      for (int r = first; r < end; r += kLanesOf<V>) rows.measure(r, end - r, op);
      const Grid<V> y = machine.values(op.output);
      const Grid<V> bias = machine.weights(op.bias != kAbsent ? op.bias : op.weight);
      const bool has_bias = op.bias != kAbsent;
      for (int r = first; r < end; ++r) {
        const V mean = rows.statistic(kMean, r);
        const V s = rows.statistic(kScale, r);
        for (int c = 0; c < rows.width; c += kLanesOf<V>) {
          y.store(r, c, fma((rows.x.load(r, c) - mean) * s, rows.scale.load(0, c), has_bias ? bias.load(0, c) : V{}));
        }
      }
    });
  }

  template <class Machine>
  static OE_SHARED void backward(Machine& machine, const Op& op) {
    using V = typename Machine::V;
    const Grid<V> dy = machine.errors(op.output);
    const bool is_alone = machine.crew_size() == 1;  // then the weights' gradient is taken while the rows are in cache
    share_rows(machine, op.output, 30, [&](int first, int end) {
      const Rows<V> rows(machine, op);
      for (int r = first; r < end; r += kLanesOf<V>)
        rows.pass_back(r, lesser(kLanesOf<V>, end - r), op, dy, machine.errors(op.input));
      if (is_alone) add_gradient(machine, op, first, end, 0, rows.width);
    });
    if (is_alone) return;
    constexpr int kColumns = 2 * kMostLanes;
    const int width = width_of(machine.net(), op.output);
    const int count = machine.count(op.output);
    machine.share(divide_up(width, kColumns), int64_t{16} * kColumns * count, [&](int strip, int /*member*/) {
      add_gradient(machine, op, 0, count, strip * kColumns, lesser(width, (strip + 1) * kColumns));
    });
  }

 private:
  enum Statistic { kMean, kScale, kStatistics };

  template <class V>
  struct Rows {
    template <class Machine>
    OE_INLINE Rows(Machine& machine, const Op& op)
        : width(width_of(machine.net(), op.output)),
          x(machine.values(op.input)),
          scale(machine.weights(op.weight)),
          statistics(machine.kept(op, padded(machine.count(op.output)))) {}

    [[nodiscard]] OE_INLINE V statistic(Statistic which, int r) const { return statistics.in_every_lane(which, r); }
    [[nodiscard]] OE_INLINE V h(int r, int c) const {
      return (x.load(r, c) - statistic(kMean, r)) * statistic(kScale, r);
    }

    // A vector of rows at a time, which share one square root and one division.
    template <class Add>
    [[nodiscard]] OE_INLINE V means(int first, int count, Add add) const {
      return sums_along<V>(first, count, width, add) / constant<PlainOf<V>>(width);
    }

    OE_INLINE void measure(int first, int count, const Op& op) const {
      const auto add = [&](V sum, int r, int c) OE_INLINE_LAMBDA { return sum + x.load(r, c); };
      statistics.store(kMean, first, op.centres ? means(first, count, add) : V{});
      const V variances = means(first, count, [&](V sum, int r, int c) OE_INLINE_LAMBDA {
        const V centred = x.load(r, c) - statistic(kMean, r);
        return fma(centred, centred, sum);
      });
      statistics.store(kScale, first, constant<PlainOf<V>>(1) / sqrt(variances + constant<PlainOf<V>>(op.eps)));
    }

    OE_INLINE void pass_back(int first, int count, const Op& op, Grid<V> dy, Grid<V> dx) const {
      const auto g = [&](int r, int c) OE_INLINE_LAMBDA { return dy.load(r, c) * scale.load(0, c); };
      const auto add = [&](V sum, int r, int c) OE_INLINE_LAMBDA { return sum + g(r, c); };
      const V means_g = op.centres ? means(first, count, add) : V{};
      const V means_gh =
          means(first, count, [&](V sum, int r, int c) OE_INLINE_LAMBDA { return fma(g(r, c), h(r, c), sum); });
      for (int r = first; r < first + count; ++r) {
        const V mean_g = in_every_lane(means_g, r - first);
        const V mean_gh = in_every_lane(means_gh, r - first);
        const V mean = statistic(kMean, r);
        const V s = statistic(kScale, r);
        for (int c = 0; c < width; c += kLanesOf<V>) {
          dx.store(r, c, fma(-((x.load(r, c) - mean) * s), mean_gh, g(r, c) - mean_g) * s);
        }
      }
    }

    int width;
    Grid<V> x;
    Grid<V> scale;
    Grid<V> statistics;  // a row for each Statistic, and a column for each row of x
  };

  template <class Machine>
  static OE_SHARED void add_gradient(Machine& machine, const Op& op, int first, int end, int first_column,
                                     int end_column) {
    using V = typename Machine::V;
    const Rows<V> rows(machine, op);
    const Grid<V> dy = machine.errors(op.output);
    const Grid<V> dscale = machine.gradient(op.weight);
    const Grid<V> dbias = machine.gradient(op.bias != kAbsent ? op.bias : op.weight);
    for (int c = first_column; c < end_column; c += kLanesOf<V>) {
      V scale_sum = dscale.load(0, c);
      V bias_sum = dbias.load(0, c);
      for (int r = first; r < end; ++r) {
        scale_sum = fma(dy.load(r, c), rows.h(r, c), scale_sum);
        bias_sum = bias_sum + dy.load(r, c);
      }
      dscale.store(0, c, scale_sum);
      if (op.bias != kAbsent) dbias.store(0, c, bias_sum);
    }
  }
};

}  // namespace oe::inline OE_TARGET
