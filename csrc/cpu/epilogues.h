// What becomes of a product's sums in the forward and the backward pass.
#pragma once

#include "core/ops/activate.h"
#include "cpu/product.h"
#include "cpu/vector_lanes.h"

namespace oe::inline OE_TARGET {

enum class Emit { kSums, kRelu, kPlusSkip, kTimesReluSlope, kTimesSlope };

// A product with 0 still passes NaN on.
template <class V>
OE_INLINE V times_relu_slope(V error, V value) {
#if defined(OE_X86) && OE_VECTOR_BYTES == 64
  if constexpr (sizeof(ScalarOf<V>) == 4)
    return _mm512_mask_mul_ps(error, _mm512_cmp_ps_mask(V{}, value, _CMP_NLT_UQ), error, V{});
#endif
  return error * Relu::at(value).slope;
}

template <class Vec, Emit kEmit>
struct EmitTo {
  using V = Vec;
  Rows<V> out;
  Rows<V> other{};  // the skip, the slopes, or for ReLU the values, which are positive where its slope is 1

  OE_INLINE void skip(int rows) {
    out = out.from_row(rows);
    if constexpr (kEmit != Emit::kSums && kEmit != Emit::kRelu) other = other.from_row(rows);
  }

  template <class Sums>
  OE_INLINE void operator()(const Sums& tile) const {
    tile.for_each([&](int r, int c, V sum) OE_INLINE_LAMBDA {
      if constexpr (kEmit == Emit::kRelu) sum = activate<Relu>(sum).value;
      if constexpr (kEmit == Emit::kTimesReluSlope) sum = times_relu_slope(sum, other[r][c]);
      if constexpr (kEmit == Emit::kTimesSlope) sum *= other[r][c];
      if constexpr (kEmit == Emit::kPlusSkip) sum += other[r][c];
      out[r][c] = sum;
    });
  }
};

// The units between two layers, for each row of a block.
template <class V>
struct Units {
  int activation;  // or kAbsent
  Rows<V> values;
  Rows<V> slopes;  // only if keeps_slopes()

  [[nodiscard]] OE_INLINE bool keeps_slopes() const { return activation != kAbsent && activation != kReluIndex; }
};

template <class V>
OE_INLINE Grid<V> as_grid(Rows<V> rows) {
  return {scalars(rows.data), rows.stride * kLanesOf<V>};
}

template <class V>
OE_INLINE Rows<V> as_rows(Grid<V> grid) {
  return {reinterpret_cast<V*>(grid.data), grid.stride / kLanesOf<V>};
}

// A linear operation, as both kernels see it.
struct LinearLayer : Layer {
  LinearLayer() = default;
  LinearLayer(const Program& program, const Op& op)
      : Layer(layer_of(program, op)),
        has_bias(op.bias != kAbsent),
        first_row(has_bias ? 0 : 1),
        depth(inputs + 1 - first_row) {}

  // The bias is row 0 of the weights, and meets a constant 1 before each row of inputs.
  bool has_bias = false;
  int first_row = 0;  // that counts
  int depth = 0;      // the rows that count
};

// Fills the columns [first, first + columns) of `units`. emit(finish) supplies their sums.
template <class V, class EmitSums>
OE_INLINE void activate_sums(int examples, int first, int columns, const Units<V>& units, EmitSums emit) {
  const Rows<V> values = units.values.from_column(first);
  if (units.activation == kReluIndex) return emit(EmitTo<V, Emit::kRelu>{values});
  emit(EmitTo<V, Emit::kSums>{values});
  if (units.keeps_slopes())
    activate_rows(units.activation, examples, columns * kLanesOf<V>, as_grid(values), as_grid(values),
                  as_grid(units.slopes.from_column(first)));
}

template <class V, class Left, class Right>
OE_INLINE void forward_product(int examples, int first, int columns, int depth, Left inputs, Right weights,
                               const Units<V>& units) {
  activate_sums(examples, first, columns, units, [&](const auto& finish) OE_INLINE_LAMBDA {
    if (examples == 1) return row_product(columns, depth, inputs, weights, finish);
    if constexpr (!requires { inputs.places; }) product(examples, columns, depth, inputs, weights, finish);
  });
}

// Computes the columns [first, first + columns) of the errors of `units`.
template <class V, class Left, class Right>
OE_INLINE void backward_product(int examples, int first, int columns, int depth, Left later_errors, Right weights,
                                const Units<V>& units, Rows<V> errors) {
  const Rows<V> out = errors.from_column(first);
  if (units.activation == kReluIndex) {
    product(examples, columns, depth, later_errors, weights,
            EmitTo<V, Emit::kTimesReluSlope>{out, units.values.from_column(first)});
  } else if (units.keeps_slopes()) {
    product(examples, columns, depth, later_errors, weights,
            EmitTo<V, Emit::kTimesSlope>{out, units.slopes.from_column(first)});
  } else {
    product(examples, columns, depth, later_errors, weights, EmitTo<V, Emit::kSums>{out});
  }
}

}  // namespace oe::inline OE_TARGET
