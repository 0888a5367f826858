// The end of a step, over the flat layout: clipping, and each tensor's move.
#pragma once

#include <algorithm>
#include <vector>

#include "core/problem.h"
#include "core/update.h"
#include "host/worker.h"

namespace oe::reference {

template <class T>
class Mover {
 public:
  // `weights` is followed by kMostMoments moments, each as long.
  Mover(const Network& net, Rule rule, int groups, Worker& worker, T* weights, T* gradient)
      : tensors_(net.program->tensors),
        params_(net.params),
        rule_(rule),
        worker_(worker),
        weights_(weights),
        gradient_(gradient),
        updates_(static_cast<size_t>(groups)),
        standing_(static_cast<size_t>(tensors_.count)) {}

  void set_update(int group, const Update<T>& update) { updates_[static_cast<size_t>(group)] = update; }

  void restrain(const Optimizer& optimizer, int64_t run) {
    clips_ = optimizer.clip_norm.data != nullptr;
    if (clips_) clip_norm_ = static_cast<T>(value_of(optimizer.clip_norm, run));
    if (has_hidden_matrices(optimizer)) iteration_ = Muon::iteration<T>(optimizer, run);
    for (int index = 0; index < tensors_.count; ++index) {
      const int group = group_of(optimizer, index);
      standing_[index] = {group, is_frozen(group_at(optimizer, group), run), group_at(optimizer, group).rows != 0};
    }
  }

  // Also clears the gradient.
  void move() {
    const T factor = clips_ ? clipping_factor(clip_norm_, sum_of_squares()) : 1;
    for (int64_t p = 0; p < params_; ++p) gradient_[p] *= factor;
    if (moments_of(rule_) == 0) std::fill_n(weights_ + params_, params_, T{0});  // which the general formula reads
    for (int index = 0; index < tensors_.count; ++index) {
      const Tensor& tensor = tensors_[index];
      const Standing standing = standing_[index];
      const Update<T>& update = updates_[static_cast<size_t>(standing.group)];
      if (standing.is_frozen) continue;
      if (standing.is_hidden) {
        move_hidden(tensor, update);
        continue;
      }
      visit_rule(rule_, [&]<class Formula>(Formula) {
        for (int64_t p = tensor.offset; p < tensor.offset + int64_t{tensor.rows} * tensor.columns; ++p)
          Formula::General::move(update, gradient_[p], weights_ + p, params_);
      });
    }
    std::fill_n(gradient_, params_, T{0});
  }

 private:
  struct Standing {
    int group;
    bool is_frozen;
    bool is_hidden;
  };

  [[nodiscard]] T sum_of_squares() const {
    T partial_sums[kSumsOfSquares] = {};
    for (int index = 0; index < tensors_.count; ++index) {
      const Tensor& tensor = tensors_[index];
      if (standing_[index].is_frozen) continue;
      const bool by_rows = is_matrix(tensor);
      for (int64_t unit = 0; unit < (by_rows ? tensor.rows : tensor.columns); ++unit) {
        T sum = 0;
        for (int64_t k = 0; k < (by_rows ? tensor.columns : tensor.rows); ++k) {
          const T entry = gradient_[tensor.offset + (by_rows ? unit * tensor.columns + k : k * tensor.columns + unit)];
          sum = fma(entry, entry, sum);
        }
        partial_sums[unit % kSumsOfSquares] += sum;
      }
    }
    T total = 0;
    for (const T sum : partial_sums) total += sum;
    return total;
  }

  void move_hidden(const Tensor& tensor, const Update<T>& update) {
    const int64_t n = std::min(tensor.rows, tensor.columns);
    const int64_t m = std::max(tensor.rows, tensor.columns);
    const auto place = [&](int64_t p) { return tensor.rows > tensor.columns ? p % n * m + p / n : p; };
    T* weights = weights_ + tensor.offset;
    std::vector<T> x(static_cast<size_t>(n * m));
    T squares = 0;
    for (int64_t p = 0; p < n * m; ++p) {
      x[place(p)] = Muon::direction(update, gradient_[tensor.offset + p], weights[params_ + p]);
      squares = fma(x[place(p)], x[place(p)], squares);
    }
    for (T& entry : x) entry /= std::max(sqrt(squares), iteration_.eps);
    for (int step = 0; step < iteration_.steps; ++step) {
      const auto gram = matrix(n, n, [&](int64_t i, int64_t j) { return dot(0, m, &x[i * m], &x[j * m], 1); });
      const auto mix = matrix(n, n, [&](int64_t i, int64_t j) {
        return fma(iteration_.c, dot(0, n, &gram[i * n], &gram[j], n), iteration_.b * gram[i * n + j]);
      });
      x = matrix(n, m,
                 [&](int64_t i, int64_t j) { return dot(iteration_.a * x[i * m + j], n, &mix[i * n], &x[j], m); });
    }
    for (int64_t p = 0; p < n * m; ++p) weights[p] = Muon::moved(update, x[place(p)], weights[p]);
  }

  template <class Entry>
  static std::vector<T> matrix(int64_t rows, int64_t columns, Entry entry) {
    std::vector<T> entries(static_cast<size_t>(rows * columns));
    for (int64_t p = 0; p < rows * columns; ++p) entries[p] = entry(p / columns, p % columns);
    return entries;
  }

  T dot(T sum, int64_t count, const T* row, const T* column, int64_t stride) const {
    for (int64_t k = 0; k < count; ++k) sum = fma(row[k], column[k * stride], sum);
    worker_.spend(32 * count);
    return sum;
  }

  List<Tensor> tensors_;
  int64_t params_;
  Rule rule_;
  Worker& worker_;
  T* weights_;
  T* gradient_;
  std::vector<Update<T>> updates_;  // by group
  std::vector<Standing> standing_;  // by tensor
  bool clips_ = false;
  T clip_norm_ = 0;
  NewtonSchulz<T> iteration_{};
};

}  // namespace oe::reference
