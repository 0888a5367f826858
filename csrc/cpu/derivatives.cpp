// The kernels for derivatives, in vectors and on the products of training. Built once for each instruction set and
// type.
#include "cpu/epilogues.h"
#include "cpu/kernels.h"
#include "host/dual_machine.h"
#include "host/step_adjoint.h"

namespace oe::inline OE_TARGET {
namespace {

// They write whole vectors.
template <class T>
struct TunedProducts {
  using V = Vector<T>;

  static void set(int rows, int columns, int depth, Grid<V> left, Grid<V> right, Grid<V> out) {
    by_panel(columns, [&](int first, int width) {
      product(rows, width, depth, along(Rows<T>{left.data, left.stride}), down(as_rows(right).from_column(first)),
              EmitTo<V, Emit::kSums>{as_rows(out).from_column(first)});
    });
  }

  static void add_transposed(int rows, int columns, int depth, Grid<V> left, Grid<V> right, Grid<V> out) {
    by_panel(columns, [&](int first, int width) {
      product(rows, width, depth, down(Rows<T>{left.data, left.stride}), down(as_rows(right).from_column(first)),
              AddTo{as_rows(out).from_column(first)});
    });
  }

 private:
  struct AddTo {
    using V = Vector<T>;
    Rows<V> sums;

    OE_INLINE void skip(int rows) { sums = sums.from_row(rows); }

    template <class Sums>
    OE_INLINE void operator()(const Sums& tile) const {
      tile.for_each([&](int r, int c, V sum) OE_INLINE_LAMBDA { sums[r][c] += sum; });
    }
  };

  template <class Use>
  static OE_INLINE void by_panel(int columns, Use use) {
    constexpr int kWidest = greater(2, kRegisters / 8);
    const int vectors = vectors_for<T>(columns);
    for (int first = 0; first < vectors; first += kWidest) use(first, lesser(kWidest, vectors - first));
  }
};

}  // namespace

template <class T>
Derivatives<T> derivative_kernels() {
  return {DualMachine<Vector<T>, TunedProducts<T>>::make, StepAdjoint<Vector<T>>::make};
}

template Derivatives<OE_SCALAR> derivative_kernels();

}  // namespace oe::inline OE_TARGET
