// One layer of the lane kernel, where each weight is a vector with one run in each lane.
//
// The weights are [1 + inputs][outputs], the bias first; each row of inputs is preceded by a constant 1. With one
// example a step no weight is used twice, and speed is a matter of streaming them: then each panel of outputs is
// contiguous, [panel][1 + inputs][width], for cpu/lane_sweeps.h.
#pragma once

#include "cpu/epilogues.h"
#include "cpu/panels.h"
#include "cpu/parameters.h"

namespace oe::inline OE_TARGET {

template <class V>
struct LaneLayer : LinearLayer {
  static constexpr int kChains = 8;  // rows that a sweep passes back at once; arrays need room for the overrun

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
  [[nodiscard]] OE_INLINE Rows<V> panel(V* section, int index) const {
    return {section + panel_offset(index), panel_stride(index)};
  }

  // Each row starts at the constant 1, if there is a bias.
  [[nodiscard]] OE_INLINE Rows<V> inputs_from(int row) const {
    return in.values.from_row(row).from_column(first_row - 1);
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

 private:
  [[nodiscard]] OE_INLINE int panel_stride(int index) const { return is_online ? forward.width(index) : outputs; }

  [[nodiscard]] OE_INLINE int64_t panel_offset(int index) const {
    return offset + forward.start(index) * (is_online ? 1 + int64_t{inputs} : 1);
  }

  template <class Cycles>
  Panels choose(int columns, Cycles panel_cycles) {
    const CostedPanels choice = cheapest_panels(columns, 1, panel_cycles);
    cycles += choice.cycles;
    return choice.panels;
  }
};

}  // namespace oe::inline OE_TARGET
