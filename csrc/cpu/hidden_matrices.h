// Muon's step, for the tile kernel.
#pragma once

#include "cpu/parameters.h"
#include "cpu/tile_layout.h"
#include "host/arena.h"
#include "host/orthogonaliser.h"

namespace oe::inline OE_TARGET {

template <class T>
class HiddenMatrices {
  using V = Vector<T>;

 public:
  HiddenMatrices(const GroupShape& shape, Worker& worker)
      : is_hidden_(shape.net.program->tensors.count,
                   [&](int tensor) {
                     return shape.optimizer != nullptr &&
                            group_at(*shape.optimizer, group_of(*shape.optimizer, tensor)).rows != 0;
                   }),
        matrix_(shape.optimizer, worker) {}

  [[nodiscard]] OE_INLINE bool include(int tensor) const { return is_hidden_[tensor]; }

  void set_run(const Optimizer& optimizer, int64_t run) {
    if (has_hidden_matrices(optimizer)) iteration_ = Muon::iteration<T>(optimizer, run);
  }

  // Moves a layer's matrix by its gradient times `factor`, and clears that.
  __attribute__((noinline)) void move(const TileLayer<T>& layer, const Parameters<V>& sections, const Update<V>& lanes,
                                      T factor) {
    Update<T> update{};
    set_fields(update, lanes, [](T& field, V value) { field = value[0]; });
    const int64_t to_buffer = sections.spacing() * kLanes<T>;
    const int64_t to_gradient = (sections.gradient_of(sections.weights()) - sections.weights()) * kLanes<T>;
    T squares = 0;
    matrix_.begin(layer.outputs, layer.inputs);
    layer.for_each_weight(sections.weights(), [&](int o, int i, T* weight) OE_INLINE_LAMBDA {
      const T direction = Muon::direction(update, weight[to_gradient] * factor, weight[to_buffer]);
      weight[to_gradient] = 0;
      squares = fma(direction, direction, squares);
      matrix_.entry(o, i) = direction;
    });
    matrix_.run(iteration_, greater(iteration_.eps, sqrt(squares)));
    layer.for_each_weight(sections.weights(), [&](int o, int i, T* weight) OE_INLINE_LAMBDA {
      *weight = Muon::moved(update, matrix_.entry(o, i), *weight);
    });
  }

 private:
  Array<bool> is_hidden_;
  NewtonSchulz<T> iteration_{};
  Orthogonaliser<V> matrix_;
};

}  // namespace oe::inline OE_TARGET
