// The lane kernel at one example a step. No weight is used twice, so speed is a matter of touching each seldom: a
// step's update is owed until the next forward pass, which applies it as the weights stream past.
//
//   forward   w[i][o] = move(w[i][o], x'[i] dy'[o])    y[o] = sum over i of x[i] w[i][o]      (' is the last step's)
//   backward  dx[i] = slope[i] (sum over o of dy[o] w[i][o])
//
// Steps take turns between the first two rows of each layer's inputs, so that the last step's are still there. A step
// is so short that its loops and addresses are all chosen beforehand.
#pragma once

#include "cpu/lane_layout.h"
#include "host/arena.h"

namespace oe::inline OE_TARGET {

// Over one panel of outputs.
template <class V>
struct ForwardSweep {
  using Run = void (*)(const ForwardSweep&, const Parameters<V>&, const Update<V>&, int turn);

  Run with_update;
  Rows<V> weights;
  int depth;
  const V* inputs[2];
  const V* errors;  // the last layer's are overwritten by its outputs
  Units<V> out[2];

  void multiply(int turn) const {
    forward_product(1, 0, static_cast<int>(weights.stride), depth, Factor<V, true>{inputs[turn], 0}, down(weights),
                    out[turn]);
  }

  void update(const Parameters<V>& parameters, const Update<V>& owed, int turn) const {
    parameters.update_from_one(owed, inputs[1 - turn], depth, errors, static_cast<int>(weights.stride), weights);
  }

  static Run choose(Rule rule, int width) {
    Run run = one_after_the_other;
    const auto unrolled = [&]<class Formula>(Formula) {
      tiling::with_constant<kMostColumns>(width, [&]<class Width>(Width) { run = fused<Formula, Width::kInt>; });
    };
    by_length_of(rule, unrolled, [] {});
    return run;
  }

 private:
  static void one_after_the_other(const ForwardSweep& sweep, const Parameters<V>& parameters, const Update<V>& owed,
                                  int turn) {
    sweep.update(parameters, owed, turn);
    sweep.multiply(turn);
  }

  template <class Formula, int kWidth>
  static void fused(const ForwardSweep& sweep, const Parameters<V>& parameters, const Update<V>& owed, int turn) {
    const Update<V> update = owed;
    const int64_t spacing = parameters.spacing();
    V held[kWidth];
    OE_UNROLL
    for (int c = 0; c < kWidth; ++c) held[c] = sweep.errors[c];
    Tile<V, 1, kWidth> tile{};
    const V* input = sweep.inputs[turn];
    const V* last_input = sweep.inputs[1 - turn];
    V* row = sweep.weights.data;
    const V* const end = input + sweep.depth;
    do {
      const V now = *input;
      const V before = *last_input++;
      OE_UNROLL
      for (int c = 0; c < kWidth; ++c) {
        Formula::move(update, before * held[c], row + c, spacing);
        tile.sums[0][c] = fma(now, row[c], tile.sums[0][c]);
      }
      row += kWidth;
    } while (++input != end);
    activate_sums(1, 0, kWidth, sweep.out[turn], [&](const auto& finish) OE_INLINE_LAMBDA { finish(tile); });
  }
};

// Over one layer. An input's error is one chain over all outputs, and so crosses the panels.
template <class V>
struct BackwardSweep {
  using Run = void (*)(const BackwardSweep&, int turn);
  static constexpr int kChains = LaneLayer<V>::kChains;

  Run run;
  const V* weights;
  int64_t inputs;
  Panels panels;
  const V* errors;
  Units<V> in;
  V* input_errors;

  static Run choose(int narrow_width) {
    Run chosen = nullptr;
    tiling::with_constant<kMostColumns>(narrow_width, [&]<class Width>(Width) { chosen = pass_back<Width::kInt>; });
    return chosen;
  }

 private:
  template <int kWidth>
  OE_INLINE void add_panels(int count, int64_t first, const V*& panel, const V*& error, V (&sums)[kChains]) const {
    for (; count > 0; --count, panel += (1 + inputs) * kWidth, error += kWidth) {
      const V* rows = in_register(panel + (1 + first) * kWidth);
      OE_UNROLL
      for (int c = 0; c < kWidth; ++c) {
        OE_UNROLL
        for (int r = 0; r < kChains; ++r) sums[r] = fma(error[c], rows[r * kWidth + c], sums[r]);
      }
    }
  }

  template <int kNarrow>
  static void pass_back(const BackwardSweep& sweep, int turn) {
    for (int64_t first = 0; first < sweep.inputs; first += kChains) {
      Tile<V, 1, kChains> tile{};
      const V* panel = sweep.weights;
      const V* error = sweep.errors;
      if constexpr (kNarrow < kMostColumns)
        sweep.template add_panels<kNarrow + 1>(sweep.panels.wide_count, first, panel, error, tile.sums[0]);
      sweep.template add_panels<kNarrow>(sweep.panels.count - sweep.panels.wide_count, first, panel, error,
                                         tile.sums[0]);
      const Rows<V> to{sweep.input_errors + first, 0};
      if (sweep.in.slopes.data != nullptr) {
        EmitTo<V, Emit::kTimesSlope>{to, sweep.in.slopes.from_column(first)}(tile);
      } else {
        EmitTo<V, Emit::kTimesReluSlope>{to, sweep.in.values.from_row(turn).from_column(first)}(tile);
      }
    }
  }
};

template <class V>
class LaneSweeps {
  using Layer = LaneLayer<V>;

 public:
  LaneSweeps(const Array<Layer>& layers, const Parameters<V>& parameters)
      : parameters_(parameters),
        forward_(count_panels(layers), [](int) { return ForwardSweep<V>{}; }),
        backward_(static_cast<int>(layers.end() - layers.begin()) - 1,
                  [&](int index) { return backward_sweep(layers.end()[-1 - index], layers.end()[-2 - index]); }) {
    ForwardSweep<V>* next = forward_.begin();
    for (const Layer& layer : layers) {
      for (int panel = 0; panel < layer.forward.count; ++panel) *next++ = forward_sweep(layer, panel);
    }
  }

  // The row of the inputs for the step at hand.
  [[nodiscard]] OE_INLINE int turn() const { return turn_; }

  void note_new_update() { has_new_update_ = true; }

  OE_INLINE void forward() const {
    if (owes_update_) {
      for (const ForwardSweep<V>& sweep : forward_) sweep.with_update(sweep, parameters_, owed_update_, turn_);
    } else {
      for (const ForwardSweep<V>& sweep : forward_) sweep.multiply(turn_);
    }
  }

  OE_INLINE void backward() {
    for (const BackwardSweep<V>& sweep : backward_) sweep.run(sweep, turn_);
    if (has_new_update_) owed_update_ = parameters_.update;
    has_new_update_ = false;
    owes_update_ = true;
    turn_ = 1 - turn_;
  }

  // Before anything but a step reads or writes the weights, the moments or the signals.
  void settle() {
    if (!std::exchange(owes_update_, false)) return;
    for (const ForwardSweep<V>& sweep : forward_) sweep.update(parameters_, owed_update_, turn_);
  }

 private:
  static int count_panels(const Array<Layer>& layers) {
    int count = 0;
    for (const Layer& layer : layers) count += layer.forward.count;
    return count;
  }

  [[nodiscard]] ForwardSweep<V> forward_sweep(const Layer& layer, int panel) const {
    const int first = layer.forward.start(panel);
    const auto out = [&](int turn) {
      const bool is_last = layer.out.activation == kAbsent;
      return Units<V>{layer.out.activation, layer.out.values.from_row(is_last ? 0 : turn).from_column(first),
                      layer.out.keeps_slopes() ? layer.out.slopes.from_column(first) : Rows<V>{}};
    };
    return {ForwardSweep<V>::choose(parameters_.rule(), layer.forward.width(panel)),
            layer.panel(parameters_.weights(), panel).from_row(layer.first_row),
            layer.depth,
            {layer.inputs_from(0).data, layer.inputs_from(1).data},
            layer.errors.data + first,
            {out(0), out(1)}};
  }

  [[nodiscard]] BackwardSweep<V> backward_sweep(const Layer& layer, const Layer& earlier) const {
    return {BackwardSweep<V>::choose(layer.forward.narrow_width),
            layer.panel(parameters_.weights(), 0).data,
            layer.inputs,
            layer.forward,
            layer.errors.data,
            layer.in,
            earlier.errors.data};
  }

  const Parameters<V>& parameters_;
  Array<ForwardSweep<V>> forward_;
  Array<BackwardSweep<V>> backward_;  // the last layer's first
  Update<V> owed_update_{};
  bool owes_update_ = false;
  bool has_new_update_ = true;
  int turn_ = 0;
};

}  // namespace oe::inline OE_TARGET
