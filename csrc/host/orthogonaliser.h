// Muon's iteration on the host, with its products shared among a worker's crew.
#pragma once

#include "core/newton_schulz.h"
#include "host/buffer.h"
#include "host/share.h"

namespace oe::inline OE_TARGET {

struct CrewTeam {
  Worker& worker;

  template <class V, class Make>
  OE_INLINE void fill(Grid<V> grid, int rows, int columns, Make value) const {
    for (int r = 0; r < rows; ++r) grid.fill_exactly(r, columns, [&](int c) OE_INLINE_LAMBDA { return value(r, c); });
  }

  template <class V>
  void product(int rows, int columns, int depth, Entries<V> left, Grid<V> right, Grid<V> out, From start) const {
    constexpr int kRows = 48;
    share(worker, divide_up(rows, kRows), int64_t{2} * kRows * columns * depth, [&](int stretch, int /*member*/) {
      const int first = stretch * kRows;
      Entries<V> own = left;
      own.data += first * left.index_stride;
      multiply(lesser(kRows, rows - first), columns, depth, own, right, out.from(first), start);
    });
  }
};

template <class V>
class Orthogonaliser : private Buffer, public NewtonSchulzMatrix<V, CrewTeam> {
 public:
  // With room for the hidden matrices of an optimizer, which may be null.
  Orthogonaliser(const Optimizer* optimizer, Worker& worker)
      : Orthogonaliser(room_for_hidden_matrices(optimizer), worker) {}

 private:
  Orthogonaliser(MatrixRoom room, Worker& worker)
      : Buffer(static_cast<size_t>(room.numbers()) * Planes<V>::kCount * sizeof(ScalarOf<V>)),
        NewtonSchulzMatrix<V, CrewTeam>({worker}, room, as<ScalarOf<V>>()) {}
};

}  // namespace oe::inline OE_TARGET
