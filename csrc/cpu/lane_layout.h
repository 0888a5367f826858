// One layer of the lane kernel, where each weight is a vector with one run in each lane.
//
// The weights are [1 + inputs][outputs], the bias first; each row of inputs is preceded by a constant 1. With one
// example a step no weight is used twice, and speed is a matter of streaming them: then each panel of outputs is
// contiguous, [panel][1 + inputs][width], and the backward pass and the update share one sweep.
#pragma once

#include "cpu/epilogues.h"
#include "cpu/panels.h"
#include "cpu/parameters.h"

namespace oe::inline OE_TARGET {

template <class V>
struct LaneLayer : LinearLayer {
  static constexpr int kChains = 4;  // rows that a sweep passes back at once; arrays need room for the overrun

  bool is_online;
  Panels forward{};
  Panels backward{};
  Panels gradient{};
  double cycles = 0;
  int64_t offset = 0;
  Units<V> in{};
  Units<V> out{};
  Rows<V> errors{};  // of the outputs

  LaneLayer(const GroupShape& shape, int index)
      : LinearLayer(*shape.net.program, shape.net.program->ops[index]),
        is_online(shape.batch == 1 && !shape.accumulates) {
    const int batch = shape.batch;
    forward = choose(outputs, [&](int width) { return product_cycles(batch, width, inputs); });
    gradient = choose(outputs, [&](int width) { return gradient_cycles(inputs, width, batch, shape.rule); });
    if (index > 0) backward = choose(inputs, [&](int width) { return product_cycles(batch, width, outputs); });
  }

  // One of the `forward` panels. Row 0 is the bias.
  [[nodiscard]] OE_INLINE Rows<V> panel(V* slot, int index) const {
    return {slot + panel_offset(index), panel_stride(index)};
  }

  void list_places(int* places) const {
    for (int index = 0; index < forward.count; ++index) {
      for (int column = 0; column < forward.width(index); ++column) {
        const int64_t o = forward.start(index) + column;
        const int first = static_cast<int>(panel_offset(index)) + column;
        if (has_bias) places[bias + o] = first;
        for (int i = 0; i < inputs; ++i) places[matrix + o * inputs + i] = first + (i + 1) * panel_stride(index);
      }
    }
  }

  // Updates the weights, and fills `input_errors` unless it is null.
  OE_INLINE void learn_from_one(const Parameters<V>& parameters, V* input_errors) const {
    for (int index = 0; index < forward.count; ++index) {
      const auto sweep_with = [&]<class Formula>(Formula) OE_INLINE_LAMBDA {
        tiling::with_constant<kMostColumns>(forward.width(index), [&]<class Width>(Width) OE_INLINE_LAMBDA {
          sweep<Formula, Width::kInt>(parameters, index, input_errors);
        });
      };
      by_length_of(parameters.rule(), sweep_with, [&]() OE_INLINE_LAMBDA {
        if (input_errors != nullptr) sweep_with(NoUpdate{});
        parameters.update_from_one(in.values.data + first_row - 1, depth, errors.data + forward.start(index),
                                   forward.width(index), panel(parameters.weights(), index).from_row(first_row));
      });
    }
  }

 private:
  struct NoUpdate {};

  [[nodiscard]] OE_INLINE int panel_stride(int index) const { return is_online ? forward.width(index) : outputs; }

  [[nodiscard]] OE_INLINE int64_t panel_offset(int index) const {
    return offset + forward.start(index) * (is_online ? 1 + int64_t{inputs} : 1);
  }

  // An input's error is one chain over all outputs, which each panel takes up where the last one left it.
  template <class Formula, int kWidth>
  __attribute__((noinline)) void sweep(const Parameters<V>& parameters, int index, V* input_errors) const {
    [[maybe_unused]] const Update<V> update = parameters.update;
    [[maybe_unused]] const int64_t spacing = parameters.spacing();
    const V* values = in.values.data;
    const V* slopes = in.slopes.data;
    const int64_t count = inputs;
    const bool is_last = index + 1 == forward.count;
    const Rows<V> weights{panel(parameters.weights(), index)[1], kWidth};
    const V* panel_errors = errors.data + forward.start(index);
    V held[kWidth];
    OE_UNROLL
    for (int c = 0; c < kWidth; ++c) held[c] = panel_errors[c];

    const auto pass_back = [&](int64_t first) OE_INLINE_LAMBDA {
      V sums[kChains];
      OE_UNROLL
      for (int r = 0; r < kChains; ++r) sums[r] = index != 0 ? input_errors[first + r] : V{};
      OE_UNROLL
      for (int c = 0; c < kWidth; ++c) {
        OE_UNROLL
        for (int r = 0; r < kChains; ++r) sums[r] = fma(held[c], weights[first + r][c], sums[r]);
      }
      OE_UNROLL
      for (int r = 0; r < kChains; ++r) {
        if (is_last) sums[r] *= slopes != nullptr ? slopes[first + r] : Relu::at(values[first + r]).slope;
        input_errors[first + r] = sums[r];
      }
    };
    [[maybe_unused]] int64_t row = first_row - 1;  // NOLINT(misc-const-correctness): only without updates
    for (int64_t first = 0; first < count; first += kChains) {
      if (input_errors != nullptr) pass_back(first);
      if constexpr (!std::is_same_v<Formula, NoUpdate>) {
        for (; row < lesser(first + kChains, count); ++row) {
          const V value = values[row];
          OE_UNROLL
          for (int c = 0; c < kWidth; ++c) Formula::move(update, value * held[c], weights[row] + c, spacing);
        }
      }
    }
  }

  template <class Cycles>
  Panels choose(int columns, Cycles panel_cycles) {
    const CostedPanels choice = cheapest_panels(columns, 1, panel_cycles);
    cycles += choice.cycles;
    return choice.panels;
  }
};

}  // namespace oe::inline OE_TARGET
