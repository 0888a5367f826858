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

 public:
  // `outputs` has a multiple of kLanes rows, and `terms` is kLanes rows of scratch.
  RowLoss(const Network& net, const Data<T>& data, Smoothing<T> smoothing, Rows<V> outputs, Rows<V> terms)
      : net_(net),
        data_(data),
        smoothing_(smoothing),
        outputs_(outputs),
        terms_(terms),
        last_(vectors_for<T>(net.outputs) - 1) {}

  // Calls use(row, loss) in rising rows. With kErrors, the outputs become their scaled errors. `weights` is null, or
  // has a factor for each row and may be read a vector past its end.
  template <bool kErrors, class Use>
  OE_INLINE void take_losses(const int64_t* examples, int count, T scale, const T* weights, Use use) const {
    for (int first = 0; first < count; first += kLanes<T>) {
      const int size = lesser(kLanes<T>, count - first);
      const V factors = weights != nullptr ? load_unaligned(weights + first) : constant<V>(1);
      const Rows<V> z = outputs_.from_row(first);
      const V losses = is_softmax(net_.loss) ? cross_entropy<kErrors>(z, examples + first, size, scale * factors)
                                             : by_terms(z, examples + first, size, scale * factors);
      for (int e = 0; e < size; ++e) use(first + e, factors[e] * losses[e]);
    }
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

  V by_terms(Rows<V> z, const int64_t* examples, int size, V scales) const {
    for (int e = 0; e < size; ++e) {
      const ExampleTarget<T> target(data_, examples[e]);
      for (int v = 0; v <= last_; ++v) {
        LossTerm<V> term = loss_term(net_.loss, z[e][v], target_vector(target, v));
        if (v == last_) term = {without_padding(term.loss, V{}), without_padding(term.error, V{})};
        terms_[e][v] = term.loss;
        z[e][v] = scaled_error(term.error, splat<V>(scales[e]));
      }
    }
    return row_sums(terms_);
  }

  const Network& net_;
  const Data<T>& data_;
  Smoothing<T> smoothing_;
  Rows<V> outputs_;
  Rows<V> terms_;
  int last_;  // the index of a row's last vector
};

}  // namespace oe::inline OE_TARGET
