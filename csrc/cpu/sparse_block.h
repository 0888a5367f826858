// A linear operation on a block of features that are nearly all zero, such as one-hot rows, under any optimizer.
//
//   y[e] = sum over row e's listed k of x[e][k] w[k]        dw[k] = sum over the rows e that list k of x[e][k] dy[e]
//
// A zero term changes no bit only if its other factor is finite, so each panel checks that first.
#pragma once

#include "cpu/parameters.h"
#include "cpu/tile_layout.h"

namespace oe::inline OE_TARGET {

template <class T>
class SparseBlock {
  using V = Vector<T>;

 public:
  SparseBlock() = default;

  // Only for the operation that reads the features. take(count) supplies zeroed vectors.
  template <class Take>
  SparseBlock(const TileLayer<T>& layer, int capacity, int crew_size, Take take)
      : gradient_vectors_(int64_t{layer.depth} * layer.panels.width(0)) {
    if (layer.inputs < 2 * kLanes<T> || most_listed(layer, capacity) <= 0) return;
    const auto take_numbers = [&](int64_t count) {
      return reinterpret_cast<int*>(take(divide_up<int64_t>(count, kLanes<T>)));
    };
    places_ = take_numbers(most_listed(layer, capacity) + layer.depth + kLanes<T>);
    starts_ = take_numbers(capacity + 1);
    gradients_ = take(gradient_vectors_ * crew_size);
  }

  [[nodiscard]] OE_INLINE bool is_listed() const { return is_listed_; }

  // False if the dense product would be about as fast, which dense rows show at once.
  OE_INLINE bool list(const TileLayer<T>& layer, int rows) {
    is_listed_ = places_ != nullptr && try_to_list(layer, rows);
    return is_listed_;
  }

  // These two return false, and do nothing, if the panel needs the dense product.
  [[nodiscard, gnu::noinline]] bool forward(const TileLayer<T>& layer, int rows, int panel, Rows<V> weights) const {
    const int width = layer.panels.width(panel);
    if (!are_finite(weights, layer.depth, width)) return false;
    activate_sums(rows, layer.panels.start(panel), width, layer.out, [&](auto finish) OE_INLINE_LAMBDA {
      for (int e = 0; e < rows; ++e, finish.skip(1)) {
        row_product(width, starts_[e + 1] - starts_[e], ListedRow<T>{layer.input_rows()[e], places_ + starts_[e]},
                    down(weights), finish);
      }
    });
    return true;
  }

  [[nodiscard, gnu::noinline]] bool learn(Learn when, const TileLayer<T>& layer, int rows, Rows<V> errors,
                                          const Parameters<V>& parameters, Rows<V> weights, int member) const {
    const int width = static_cast<int>(weights.stride);
    if (!are_finite(errors, rows, width)) return false;
    V* gradient = gradients_ + member * gradient_vectors_;
    for (int e = 0; e < rows; ++e) {
      for (int k = starts_[e]; k < starts_[e + 1]; ++k) {
        const V input = splat<V>(layer.input_rows()[e][places_[k]]);
        V* sums = gradient + int64_t{places_[k]} * width;
        for (int c = 0; c < width; ++c) sums[c] = fma(input, errors[e][c], sums[c]);
      }
    }
    const int64_t count = int64_t{layer.depth} * width;
    if (when == Learn::kNow) {
      parameters.update_from(parameters.update, constant<V>(1), gradient, weights.data, count);
    } else {
      V* total = parameters.gradient_of(weights.data);
      for (int64_t k = 0; k < count; ++k) total[k] += std::exchange(gradient[k], V{});
    }
    return true;
  }

 private:
  // A listed term costs about five dense ones, and the passes over the weights as much as a listed row.
  static int64_t most_listed(const TileLayer<T>& layer, int rows) { return int64_t{layer.depth} * (rows - 5) / 5; }

  static bool are_finite(Rows<V> rows, int count, int width) {
    BitsOf<V> spoiled{};
    for (int r = 0; r < count; ++r) {
      for (int c = 0; c < width; ++c) spoiled |= bit_cast<BitsOf<V>>(rows[r][c] - rows[r][c]);
    }
    return Lanes<V>::all_finite(bit_cast<V>(spoiled));
  }

  __attribute__((noinline)) bool try_to_list(const TileLayer<T>& layer, int rows) {
    const int64_t most = most_listed(layer, rows);
    int count = 0;
    for (int e = 0; e < rows; ++e) {
      if (count > lesser(most, (int64_t{e} + 1) * layer.depth / 5)) return false;
      count = static_cast<int>(list_nonzero(layer.input_rows()[e], layer.depth, places_ + count) - places_);
      starts_[e + 1] = count;
    }
    return count <= most;
  }

  int* places_ = nullptr;   // in a row that starts at the constant 1, if there is a bias
  int* starts_ = nullptr;   // of each row's places
  V* gradients_ = nullptr;  // of one panel for each member of the crew; zero between uses
  int64_t gradient_vectors_ = 0;
  bool is_listed_ = false;
};

}  // namespace oe::inline OE_TARGET
