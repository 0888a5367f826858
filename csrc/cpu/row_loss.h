// core/loss.h for outputs that lie along vectors, one row an example. Sums over a row keep their order by being
// taken for kLanes examples at once.
#pragma once

#include "core/loss.h"
#include "cpu/product.h"
#include "cpu/transpose.h"

namespace oe::inline OE_TARGET {

template <class T>
class RowLoss {
  using V = Vector<T>;
  static constexpr int kMostNarrowOutputs = 32;

 public:
  // `outputs` has a multiple of kLanes rows.
  RowLoss(const Network& net, const Data<T>& data, Smoothing<T> smoothing, Rows<V> outputs)
      : net_(net), data_(data), smoothing_(smoothing), outputs_(outputs), last_(vectors_for<T>(net.outputs) - 1) {}

  // The losses of up to kLanes rows, one in each lane. With kErrors, the outputs become their scaled errors. `terms` is
  // kLanes rows of scratch.
  template <bool kErrors>
  [[nodiscard]] OE_INLINE V take(const int64_t* examples, int first, int size, V scales, Rows<V> terms) const {
    const Rows<V> z = outputs_.from_row(first);
    if (!is_softmax(net_.loss)) return by_terms(z, examples + first, size, scales, terms);
    if (net_.outputs <= kMostNarrowOutputs && 2 * size > kLanes<T> && data_.labels != nullptr)
      return by_columns<kErrors>(z, examples + first, size, scales);
    return cross_entropy<kErrors>(z, examples + first, size, scales);
  }

  void add_right_answers(const int64_t* examples, int count, double& total) const {
    for (int e = 0; e < count; ++e) {
      const ExampleTarget<T> target(data_, examples[e]);
      if (target.row != nullptr) {
        total += right_answers<T>(net_, scalars(outputs_[e]), target);
      } else {
        total += first_largest(outputs_[e]) == static_cast<T>(target.label) ? 1 : 0;
      }
    }
  }

 private:
  [[nodiscard]] OE_INLINE int in_last_vector() const { return net_.outputs - last_ * kLanes<T>; }

  [[nodiscard]] OE_INLINE V without_padding(V last, V filler) const {
    return first_lanes<T>(in_last_vector()) ? last : filler;
  }

  [[nodiscard]] OE_INLINE V target_vector(const ExampleTarget<T>& target, int index) const {
    const int first = index * kLanes<T>;
    if (target.row == nullptr) return lane_numbers<T>() == static_cast<T>(target.label - first) ? constant<V>(1) : V{};
    return index < last_ ? load_unaligned(target.row + first) : load_first(target.row + first, in_last_vector());
  }

  [[nodiscard]] OE_INLINE V smoothed_vector(const ExampleTarget<T>& target, int index) const {
    const V wanted = Smoothing<V>{splat<V>(smoothing_.kept), splat<V>(smoothing_.spread)}(target_vector(target, index));
    return index < last_ ? wanted : without_padding(wanted, V{});
  }

  OE_INLINE V largest(const V* row) const {
    V top = without_padding(row[last_], splat<V>(-infinity<T>()));
    for (int v = 0; v < last_; ++v) top = greater(row[v], top);
    return across_lanes(top, [](V a, V b) OE_INLINE_LAMBDA { return greater(a, b); });
  }

  // Padding comes last, so it can't be the first to match.
  OE_INLINE T first_largest(const V* row) const {
    const V top = largest(row);
    V place = splat<V>(infinity<T>());
    for (int v = last_; v >= 0; --v) place = row[v] == top ? lane_numbers<T>() + static_cast<T>(v * kLanes<T>) : place;
    return across_lanes(place, [](V a, V b) OE_INLINE_LAMBDA { return lesser(a, b); })[0];
  }

  // Lane e is the sum of row e, whose padding must be zero.
  [[nodiscard]] OE_INLINE V row_sums(Rows<V> rows) const {
    V sums{};
    for (int first = 0; first < net_.outputs; first += kPieceLanes<T>) {
      const auto columns =
          load_columns<T, kPieceLanes<T>>([&](int e) OE_INLINE_LAMBDA { return scalars(rows[e]) + first; });
      OE_UNROLL
      for (const V column : columns.at) sums += column;
    }
    return sums;
  }

  template <bool kErrors>
  OE_INLINE V cross_entropy(Rows<V> z, const int64_t* examples, int size, V scales) const {
    const bool is_smoothed = smoothing_.spread != 0;
    V masses = constant<V>(1);
    V picked{};
    for (int e = 0; e < size; ++e) {
      V* row = z[e];
      const ExampleTarget<T> target(data_, examples[e]);
      const V top = largest(row);
      const auto is_this_example = lane_numbers<T>() == static_cast<T>(e);
      if (target.row == nullptr && !is_smoothed) {
        picked = is_this_example ? scalars(row)[target.label] - top : picked;
      } else {
        T mass = 0;
        T weighted = 0;
        for (int o = 0; o < net_.outputs; ++o) {
          const T wanted = smoothing_(target(o));
          mass += wanted;
          weighted = fma(wanted, scalars(row)[o] - top[0], weighted);
        }
        masses = is_this_example ? splat<V>(mass) : masses;
        picked = is_this_example ? splat<V>(weighted) : picked;
      }
      for (int v = 0; v < last_; ++v) row[v] = softmax_term(row[v] - top);
      row[last_] = without_padding(softmax_term(row[last_] - top), V{});
    }
    const V sums = row_sums(z);
    if constexpr (kErrors) softmax_errors(z, examples, size, masses / sums, scales);
    return fma(masses, log(sums), -picked);
  }

  // From the softmax's terms, which `shares` turn into probabilities times the target's mass.
  OE_INLINE void softmax_errors(Rows<V> z, const int64_t* examples, int size, V shares, V scales) const {
    const bool is_smoothed = smoothing_.spread != 0;
    for (int e = 0; e < size; ++e) {
      const ExampleTarget<T> target(data_, examples[e]);
      const V share = splat<V>(shares[e]);
      const V scale = splat<V>(scales[e]);
      for (int v = 0; v <= last_; ++v) {
        const V wanted = is_smoothed ? smoothed_vector(target, v) : target_vector(target, v);
        z[e][v] = scaled_error(fma(z[e][v], share, -wanted), scale);
      }
    }
  }

  // Few classes leave most lanes of a row idle, so each lane takes one example instead.
  template <bool kErrors>
  __attribute__((noinline)) V by_columns(Rows<V> z, const int64_t* examples, int size, V scales) const {
    constexpr int kAtOnce = kMostAtOnce<T>;
    V columns[kMostNarrowOutputs];
    for (int first = 0; first < net_.outputs; first += kAtOnce) {
      const auto some = load_columns<T, kAtOnce>([&](int e) OE_INLINE_LAMBDA { return scalars(z[e]) + first; });
      OE_UNROLL
      for (int c = 0; c < kAtOnce; ++c) columns[first + c] = some.at[c];
    }
    BitsOf<V> labels{};
    for (int e = size - 1; e >= 0; --e)
      labels = shifted_in(static_cast<BitsOf<T>>(data_.labels[examples[e] * data_.y_stride]), labels);
    const V hot = splat<V>(smoothing_(1));
    const V cold = splat<V>(smoothing_(0));
    const auto target = [&](int o) OE_INLINE_LAMBDA { return labels == static_cast<BitsOf<T>>(o) ? hot : cold; };
    const V losses = loss_and_errors(net_, columns, target, scales);
    for (int o = net_.outputs; o < (last_ + 1) * kLanes<T>; ++o) *in_register(columns + o) = V{};
    for (int v = 0; v <= last_ && kErrors; ++v) {
      for_each_column<T>(
          kLanes<T>, [&](int lane) OE_INLINE_LAMBDA { return scalars(columns + v * kLanes<T> + lane); },
          [&](int e, V row) OE_INLINE_LAMBDA { z[e][v] = row; });
    }
    return losses;
  }

  V by_terms(Rows<V> z, const int64_t* examples, int size, V scales, Rows<V> terms) const {
    for (int e = 0; e < size; ++e) {
      const ExampleTarget<T> target(data_, examples[e]);
      for (int v = 0; v <= last_; ++v) {
        LossTerm<V> term = loss_term(net_.loss, z[e][v], target_vector(target, v));
        if (v == last_) term = {without_padding(term.loss, V{}), without_padding(term.error, V{})};
        terms[e][v] = term.loss;
        z[e][v] = scaled_error(term.error, splat<V>(scales[e]));
      }
    }
    return row_sums(terms);
  }

  const Network& net_;
  const Data<T>& data_;
  Smoothing<T> smoothing_;
  Rows<V> outputs_;
  int last_;  // the index of a row's last vector
};

}  // namespace oe::inline OE_TARGET
