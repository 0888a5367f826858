// Muon's iteration, on any number type. It keeps Y (long side, short side), which is X' in core/rules/muon.h, so that
// no product needs a transpose: A = Y' Y; Y = a Y + Y (b A + c A A).
//
// A `Team` does the work, and has finished when these return:
//   fill(grid, rows, columns, value)                        grid[r][c] = value(r, c)
//   product(rows, columns, depth, left, right, out, start)  as `multiply`
#pragma once

#include "core/multiply.h"
#include "core/ops/operation.h"
#include "core/update.h"

namespace oe {

// For the largest of an optimizer's hidden matrices.
struct MatrixRoom {
  int64_t tall;
  int64_t square;

  [[nodiscard]] OE_INLINE int64_t numbers() const { return 2 * (tall + square); }
};

}  // namespace oe

namespace oe::inline OE_TARGET {

// `optimizer` may be null.
inline MatrixRoom room_for_hidden_matrices(const Optimizer* optimizer) {
  MatrixRoom room{};
  for (int index = 0; optimizer != nullptr && index < optimizer->group_count; ++index) {
    const TensorGroup& group = optimizer->groups[index];
    const int64_t width = padded(lesser(group.rows, group.columns));
    room = {greater(room.tall, greater(group.rows, group.columns) * width), greater(room.square, width * width)};
  }
  return room;
}

template <class V, class Team>
class NewtonSchulzMatrix {
  using T = ScalarOf<V>;

 public:
  // `memory` has room.numbers() for each plane.
  OE_INLINE NewtonSchulzMatrix(Team team, MatrixRoom room, T* memory) : team_(team), room_(room), memory_(memory) {}

  // Takes on a linear operation's matrix, whose entries the caller then sets.
  OE_INLINE void begin(int outputs, int inputs) {
    is_tall_ = outputs > inputs;
    height_ = greater(outputs, inputs);
    width_ = lesser(outputs, inputs);
    y_ = grid_at(0);
  }

  [[nodiscard]] OE_INLINE T& entry(int output, int input, int plane = 0) const {
    return *(is_tall_ ? y_.at(output, input, plane) : y_.at(input, output, plane));
  }

  // Divides the entries, and then iterates.
  OE_SHARED void run(const NewtonSchulz<T>& iteration, T divisor) {
    team_.fill(y_, height_, width_, [&](int r, int c) { return y_.load(r, c) / splat<PlainOf<V>>(divisor); });
    const Grid<V> gram = grid_at(2 * room_.tall);
    const Grid<V> mix = grid_at(2 * room_.tall + room_.square);
    const auto a = splat<PlainOf<V>>(iteration.a);
    const auto b = splat<PlainOf<V>>(iteration.b);
    const V c = Planes<V>::make([&](int plane) { return splat<PlainOf<V>>(plane == 0 ? iteration.c : 0); });
    for (int step = 1; step <= iteration.steps; ++step) {
      const Grid<V> next = grid_at(step % 2 * room_.tall);
      team_.product(width_, width_, height_, y_.down(), y_, gram, From::kZero);
      team_.product(width_, width_, width_, gram.along(), gram, mix, From::kZero);
      team_.fill(mix, width_, width_, [&](int r, int k) { return fma(c, mix.load(r, k), gram.load(r, k) * b); });
      team_.fill(next, height_, width_, [&](int r, int k) { return y_.load(r, k) * a; });
      team_.product(height_, width_, width_, y_.along(), mix, next, From::kOut);
      y_ = next;
    }
  }

 private:
  [[nodiscard]] OE_INLINE Grid<V> grid_at(int64_t numbers) const {
    return Grid<V>::over(memory_ + numbers * Planes<V>::kCount, padded(width_));
  }

  Team team_;
  MatrixRoom room_;
  T* memory_;
  bool is_tall_ = false;
  int height_ = 0;
  int width_ = 0;
  Grid<V> y_{};
};

}  // namespace oe::inline OE_TARGET
