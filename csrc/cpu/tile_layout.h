// Where the tile kernel keeps the weights of a linear operation.
//
// A layer's weights are transposed, so that a vector holds neighbouring outputs, and cut into panels, each of which
// is contiguous: [panel][1 + inputs][width]. The extra first row is the bias, and each row of inputs is preceded by a
// constant 1, so no product treats the bias apart. Padding lanes are computed but never read into a real one.
#pragma once

#include "core/walk.h"
#include "cpu/epilogues.h"
#include "cpu/panels.h"
#include "cpu/transpose.h"
#include "host/buffer.h"
#include "host/group.h"

namespace oe::inline OE_TARGET {

template <class V>
OE_INLINE Rows<ScalarOf<V>> scalars(Rows<V> rows) {
  return {scalars(rows.data), rows.stride * kLanes<ScalarOf<V>>};
}

template <class T>
struct TileLayer : LinearLayer {
  using V = Vector<T>;

  Panels panels{};         // of the outputs
  Panels strips{};         // of the inputs, which the backward pass transposes one at a time
  double cycles = 0;       // of the crew's busiest member
  int64_t panel_rows = 0;  // the bias, the inputs, and zeros up to a whole vector of them
  int64_t offset = 0;      // of the first panel in a section
  Units<V> in{};
  Units<V> out{};

  TileLayer(const GroupShape& shape, const Op& op, int crew_size)
      : LinearLayer(is_a<Linear>(op) ? LinearLayer(*shape.net.program, op) : LinearLayer{}) {
    if (!is_a<Linear>(op)) return;
    panel_rows = 1 + int64_t{round_up(inputs, kLanes<T>)};
    const int batch = most_rows_of(shape.net, op.output, shape.batch);
    const CostedPanels forward = cheapest_panels(vectors_for<T>(outputs), crew_size, [&](int width) {
      return product_cycles(batch, width, inputs) + gradient_cycles(inputs, width, batch, shape.rule);
    });
    panels = forward.panels;
    cycles = forward.cycles * panels.busiest_share(crew_size);
    if (!op.passes_back) return;
    const CostedPanels backward = cheapest_panels(vectors_for<T>(inputs), crew_size, [&](int width) {
      constexpr double kCyclesPerTransposedVector = 1.5;
      return product_cycles(batch, width, outputs) + kCyclesPerTransposedVector * width * outputs;
    });
    strips = backward.panels;
    cycles += backward.cycles * strips.busiest_share(crew_size);
  }

  // Row 0 is the bias.
  [[nodiscard]] OE_INLINE Rows<V> panel(V* section, int index) const {
    return {section + offset + panels.start(index) * panel_rows, panels.width(index)};
  }

  // Each starts at the constant 1, if there is a bias.
  [[nodiscard]] OE_INLINE Rows<T> input_rows() const { return scalars(in.values).from_column(first_row - 1); }

  [[nodiscard]] OE_INLINE int outputs_in(int panel) const {
    return lesser(panels.width(panel) * kLanes<T>, outputs - panels.start(panel) * kLanes<T>);
  }

  // Both clear their target first, which brings it into the cache faster than a transpose's scattered stores would.
  void pack(int index, const T* flat, V* section) const {
    const Rows<V> to = panel(section, index);
    const int64_t first = int64_t{panels.start(index)} * kLanes<T>;
    const int count = outputs_in(index);
    memset(to[1], 0, sizeof(V) * inputs * to.stride);
    if (has_bias) copy_padded(flat + bias + first, count, to[0]);
    transpose(flat + matrix + first * inputs, inputs, count, inputs, scalars(to)[1], scalars(to).stride);
  }

  void unpack(int index, V* section, T* flat) const {
    const Rows<T> from = scalars(panel(section, index));
    const int64_t first = int64_t{panels.start(index)} * kLanes<T>;
    const int count = outputs_in(index);
    if (has_bias) memcpy(flat + bias + first, from[0], static_cast<size_t>(count) * sizeof(T));
    memset(flat + matrix + first * inputs, 0, sizeof(T) * count * inputs);
    transpose(from[1], from.stride, inputs, count, flat + matrix + first * inputs, inputs);
  }

  // Calls use(output, input, weight) in the order of the flat layout.
  template <class Use>
  OE_INLINE void for_each_weight(V* section, Use use) const {
    for (int index = 0; index < panels.count; ++index) {
      const Rows<T> rows = scalars(panel(section, index)).from_row(1);
      for (int column = 0; column < outputs_in(index); ++column) {
        for (int i = 0; i < inputs; ++i) use(panels.start(index) * kLanes<T> + column, i, rows[i] + column);
      }
    }
  }

  // Writes the weights of one strip of inputs as [outputs][width], and fewer than kMostAtOnce rows more.
  void transpose_strip(V* weights, int strip, V* to) const {
    const int width = strips.width(strip);
    for (int index = 0; index < panels.count; ++index) {
      const Rows<V> from = panel(weights, index).from_row(1 + int64_t{strips.start(strip)} * kLanes<T>);
      const Rows<V> rows{to + int64_t{panels.start(index)} * kLanes<T> * width, width};
      tiling::with_constant<kMostColumns>(panels.width(index), [&]<class Width>(Width) OE_INLINE_LAMBDA {
        transpose_panel<Width::kInt * kLanes<T>>(scalars(from.data), outputs_in(index), rows);
      });
    }
  }

 private:
  // With a constant stride, one register addresses every row.
  template <int kStride>
  static __attribute__((noinline)) void transpose_panel(const T* from, int count, Rows<V> to) {
    for (int v = 0; v < to.stride; ++v, from += kLanes<T> * kStride) {
      V* row = to.data + v;
      for (int first = 0; first < count; first += kMostAtOnce<T>) {
        const auto columns =
            load_columns<T, kMostAtOnce<T>>([&](int lane) OE_INLINE_LAMBDA { return from + first + lane * kStride; });
        OE_UNROLL
        for (const V column : columns.at) {
          *row = column;
          row += to.stride;
        }
      }
    }
  }
};

}  // namespace oe::inline OE_TARGET
