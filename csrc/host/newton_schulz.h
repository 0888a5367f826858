// Muon's iteration, on any number type. It keeps Y (long side, short side), which is X' in core/rules/muon.h, so that
// no product needs a transpose: A = Y' Y; Y = a Y + Y (b A + c A A).
#pragma once

#include "core/multiply.h"
#include "core/ops/operation.h"
#include "core/update.h"
#include "host/arena.h"
#include "host/share.h"

namespace oe::inline OE_TARGET {

template <class V>
class Orthogonaliser {
  using T = ScalarOf<V>;

 public:
  // With room for the hidden matrices of an optimizer, which may be null.
  Orthogonaliser(const Optimizer* optimizer, Worker& worker)
      : worker_(worker), memory_([&](auto take) { lay_out(optimizer, take); }) {}

  // Takes on a linear operation's matrix, whose entries the caller then sets.
  void begin(int outputs, int inputs) {
    is_tall_ = outputs > inputs;
    height_ = greater(outputs, inputs);
    width_ = lesser(outputs, inputs);
    y_ = Grid<V>::over(tall_[0], padded(width_));
  }

  [[nodiscard]] OE_INLINE T& entry(int output, int input, int plane = 0) const {
    return *(is_tall_ ? y_.at(output, input, plane) : y_.at(input, output, plane));
  }

  // Divides the entries, and then iterates.
  void run(const NewtonSchulz<T>& iteration, T divisor) {
    fill(y_, height_, [&](int r, int c) { return y_.load(r, c) / splat<PlainOf<V>>(divisor); });
    const Grid<V> gram = Grid<V>::over(square_[0], padded(width_));
    const Grid<V> mix = Grid<V>::over(square_[1], padded(width_));
    const auto a = splat<PlainOf<V>>(iteration.a);
    const auto b = splat<PlainOf<V>>(iteration.b);
    const V c = Planes<V>::make([&](int plane) { return splat<PlainOf<V>>(plane == 0 ? iteration.c : 0); });
    for (int step = 1; step <= iteration.steps; ++step) {
      const Grid<V> next = Grid<V>::over(tall_[step % 2], padded(width_));
      product(width_, height_, y_.down(), y_, gram, From::kZero);
      product(width_, width_, gram.along(), gram, mix, From::kZero);
      fill(mix, width_, [&](int r, int k) { return fma(c, mix.load(r, k), gram.load(r, k) * b); });
      fill(next, height_, [&](int r, int k) { return y_.load(r, k) * a; });
      product(height_, width_, y_.along(), mix, next, From::kOut);
      y_ = next;
    }
  }

 private:
  template <class Take>
  void lay_out(const Optimizer* optimizer, Take take) {
    int64_t tall = 0;
    int64_t square = 0;
    for (int index = 0; optimizer != nullptr && index < optimizer->group_count; ++index) {
      const TensorGroup& group = optimizer->groups[index];
      const int64_t width = padded(lesser(group.rows, group.columns));
      tall = greater(tall, greater(group.rows, group.columns) * width);
      square = greater(square, width * width);
    }
    for (T*& matrix : tall_) matrix = take(tall * Planes<V>::kCount);
    for (T*& matrix : square_) matrix = take(square * Planes<V>::kCount);
  }

  template <class Make>
  OE_INLINE void fill(Grid<V> grid, int rows, Make value) const {
    for (int r = 0; r < rows; ++r) grid.fill_exactly(r, width_, [&](int c) OE_INLINE_LAMBDA { return value(r, c); });
  }

  void product(int rows, int depth, Entries<V> left, Grid<V> right, Grid<V> out, From start) {
    constexpr int kRows = 48;
    share(worker_, divide_up(rows, kRows), int64_t{2} * kRows * width_ * depth, [&](int stretch, int /*member*/) {
      const int first = stretch * kRows;
      Entries<V> own = left;
      own.data += first * left.index_stride;
      multiply(lesser(kRows, rows - first), width_, depth, own, right, out.from(first), start);
    });
  }

  Worker& worker_;
  bool is_tall_ = false;
  int height_ = 0;
  int width_ = 0;
  Grid<V> y_{};
  T* tall_[2]{};
  T* square_[2]{};
  Arena<T> memory_;
};

}  // namespace oe::inline OE_TARGET
