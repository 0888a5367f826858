// Muon's step, for the tile kernel. It keeps Y (long side, short side), which is X' in core/rules/muon.h, so that no
// product needs a transpose: A = Y' Y; Y = a Y + Y (b A + c A A).
#pragma once

#include "core/multiply.h"
#include "cpu/parameters.h"
#include "cpu/tile_layout.h"
#include "host/arena.h"
#include "host/share.h"

namespace oe::inline OE_TARGET {

template <class T>
class HiddenMatrices {
  using V = Vector<T>;

 public:
  HiddenMatrices(const GroupShape& shape, Worker& worker)
      : worker_(worker),
        is_hidden_(shape.net.program->tensors.count,
                   [&](int tensor) {
                     return shape.optimizer != nullptr &&
                            group_at(*shape.optimizer, group_of(*shape.optimizer, tensor)).rows != 0;
                   }),
        memory_([&](auto take) { lay_out(shape.net.program->tensors, take); }) {}

  [[nodiscard]] OE_INLINE bool include(int tensor) const { return is_hidden_[tensor]; }

  void set_run(const Optimizer& optimizer, int64_t run) {
    if (has_hidden_matrices(optimizer)) iteration_ = Muon::iteration<T>(optimizer, run);
  }

  // Moves a layer's matrix by its gradient times `factor`, and clears that.
  __attribute__((noinline)) void move(const TileLayer<T>& layer, const Parameters<V>& slots, const Update<V>& lanes,
                                      T factor) {
    Update<T> update;
    set_fields(update, lanes, [](T& field, V value) { field = value[0]; });
    const int64_t to_buffer = slots.spacing() * kLanes<T>;
    const int64_t to_gradient = (slots.gradient_of(slots.weights()) - slots.weights()) * kLanes<T>;
    const int height = greater(layer.outputs, layer.inputs);
    const int width = lesser(layer.outputs, layer.inputs);
    Grid<V> y = Grid<V>::over(tall_[0], padded(width));
    const auto entry = [&](int o, int i) { return layer.outputs > layer.inputs ? y.at(o, i) : y.at(i, o); };

    T squares = 0;
    layer.for_each_weight(slots.weights(), [&](int o, int i, T* weight) OE_INLINE_LAMBDA {
      const T direction = Muon::direction(update, weight[to_gradient] * factor, weight[to_buffer]);
      weight[to_gradient] = 0;
      squares = fma(direction, direction, squares);
      *entry(o, i) = direction;
    });
    const T norm = sqrt(squares);
    const V divisor = splat<V>(norm < iteration_.eps ? iteration_.eps : norm);
    fill(y, height, width, [&](int r, int c) { return y.load(r, c) / divisor; });
    for (int step = 1; step <= iteration_.steps; ++step) {
      const Grid<V> next = Grid<V>::over(tall_[step % 2], padded(width));
      iterate(y, next, height, width);
      y = next;
    }
    layer.for_each_weight(slots.weights(), [&](int o, int i, T* weight) OE_INLINE_LAMBDA {
      *weight = Muon::moved(update, *entry(o, i), *weight);
    });
  }

 private:
  template <class Take>
  void lay_out(List<Tensor> tensors, Take take) {
    int64_t tall = 0;
    int64_t square = 0;
    for (int index = 0; index < tensors.count; ++index) {
      if (!include(index)) continue;
      const int64_t width = padded(lesser(tensors[index].rows, tensors[index].columns));
      tall = greater(tall, greater(tensors[index].rows, tensors[index].columns) * width);
      square = greater(square, width * width);
    }
    for (T*& matrix : tall_) matrix = take(tall);
    for (T*& matrix : square_) matrix = take(square);
  }

  template <class Make>
  static OE_INLINE void fill(Grid<V> grid, int rows, int columns, Make value) {
    for (int r = 0; r < rows; ++r) grid.fill_exactly(r, columns, [&](int c) OE_INLINE_LAMBDA { return value(r, c); });
  }

  void shared_product(int rows, int columns, int depth, Entries<V> left, Grid<V> right, Grid<V> out, From start) {
    constexpr int kRows = 48;
    share(worker_, divide_up(rows, kRows), int64_t{2} * kRows * columns * depth, [&](int stretch, int /*member*/) {
      Entries<V> own = left;
      own.data += stretch * kRows * left.index_stride;
      multiply(lesser(kRows, rows - stretch * kRows), columns, depth, own, right, out.from(stretch * kRows), start);
    });
  }

  void iterate(Grid<V> y, Grid<V> next, int height, int width) {
    const Grid<V> gram = Grid<V>::over(square_[0], padded(width));
    const Grid<V> mix = Grid<V>::over(square_[1], padded(width));
    shared_product(width, width, height, y.down(), y, gram, From::kZero);
    shared_product(width, width, width, gram.along(), gram, mix, From::kZero);
    fill(mix, width, width,
         [&](int r, int c) { return fma(splat<V>(iteration_.c), mix.load(r, c), iteration_.b * gram.load(r, c)); });
    fill(next, height, width, [&](int r, int c) { return iteration_.a * y.load(r, c); });
    shared_product(height, width, width, y.along(), mix, next, From::kOut);
  }

  Worker& worker_;
  Array<bool> is_hidden_;
  NewtonSchulz<T> iteration_{};
  T* tall_[2]{};
  T* square_[2]{};
  Arena<T> memory_;
};

}  // namespace oe::inline OE_TARGET
