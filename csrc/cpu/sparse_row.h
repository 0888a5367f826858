// A step of plain SGD on one example, without the rows of weights whose inputs are zero.
//
//   y = sum over listed k of x[k] w[k]        w[k] += rate (x[k] dy), for listed k
//
// A zero term changes no bit only if its other factor is finite. So a forward pass skips only after an update that was
// too small to overflow, in a step whose loss has shown the weights to be finite.
#pragma once

#include "cpu/tile_layout.h"

namespace oe::inline OE_TARGET {

template <class T>
class SparseRow {
  using V = Vector<T>;

 public:
  // In a smaller layer, looking for zeros costs as much as it can save.
  static bool suits(const GroupShape& shape, const TileLayer<T>& layer) {
    return shape.rule == kRuleOf<PlainDescent> && !shape.accumulates && layer.inputs >= 64 &&
           int64_t{layer.inputs} * vectors_for<T>(layer.outputs) >= 256;
  }

  // `places` has room for the layer's depth and a vector more, and is null unless it suits.
  explicit SparseRow(int* places = nullptr) : places_(places) {}

  void forget_weights() { has_finite_weights_ = false; }

  OE_INLINE bool skips_forward(const TileLayer<T>& layer, int rows) {
    is_listed_ = has_finite_weights_ && rows == 1 && list(layer);
    return is_listed_;
  }

  // For the same inputs as the last forward pass.
  OE_INLINE bool skips_update(const TileLayer<T>& layer, int rows, const V* errors, T rate) {
    if (places_ == nullptr) return false;
    // Half the last place of the largest float is 2^103, and the product of three such factors is below that.
    constexpr T kLargestSquare = 0x1p64;
    has_finite_weights_ = (is_listed_ || (rows == 1 && !has_finite_weights_ && list(layer))) &&
                          rate * rate < kLargestSquare &&
                          squares(scalars(layer.in.values.data), layer.inputs) < kLargestSquare &&
                          squares(scalars(errors), layer.outputs) < kLargestSquare;
    return has_finite_weights_;
  }

  [[nodiscard]] OE_INLINE int count() const { return count_; }
  [[nodiscard]] OE_INLINE ListedRow<T> of(Rows<T> inputs) const { return {inputs.data, places_}; }

  __attribute__((noinline)) void update(const Update<V>& given, const T* inputs, const V* errors,
                                        Rows<V> weights) const {
    const Update<V> local = given;
    tiling::with_constant<kMostColumns>(static_cast<int>(weights.stride), [&]<class Width>(Width) OE_INLINE_LAMBDA {
      V held[Width::kInt];
      OE_UNROLL
      for (int c = 0; c < Width::kInt; ++c) held[c] = errors[c];
      for (const int *place = places_, *end = places_ + count_; place != end; ++place) {
        const V input = splat<V>(inputs[*place]);
        V* row = weights.data + int64_t{*place} * Width::kInt;
        OE_UNROLL
        for (int c = 0; c < Width::kInt; ++c) PlainDescent::move(local, input * held[c], row + c, 0);
      }
    });
  }

 private:
  static OE_INLINE T sum_of(V lanes) {
    return across_lanes(lanes, [](V a, V b) OE_INLINE_LAMBDA { return a + b; })[0];
  }

  static OE_INLINE T squares(const T* values, int count) {
    V sums{};
    for (int first = 0; first < count; first += kLanes<T>) {
      const V some = load_first(values + first, lesser(kLanes<T>, count - first));
      sums = fma(some, some, sums);
    }
    return sum_of(sums);
  }

  // False if under an eighth of the inputs are zero.
  OE_INLINE bool list(const TileLayer<T>& layer) {
    const V* values = layer.in.values.data;
    V zeros{};
    for (int v = 0; v < layer.inputs / kLanes<T>; ++v) zeros += values[v] == T{0} ? constant<V>(1) : V{};
    if (8 * sum_of(zeros) < static_cast<T>(layer.inputs)) return false;
    count_ = static_cast<int>(list_nonzero(layer.input_rows().data, layer.depth, places_) - places_);
    return true;
  }

  int* places_;
  int count_ = 0;
  bool is_listed_ = false;
  bool has_finite_weights_ = false;
};

}  // namespace oe::inline OE_TARGET
