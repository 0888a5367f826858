// The tensors of one run that are in no product: embeddings, positions, and the norms' scales and biases. Each row is
// padded to whole vectors. Their gradient is gathered over the whole step, and applied at its end.
#pragma once

#include "core/grid.h"
#include "cpu/vector_lanes.h"
#include "cpu/whole_step.h"
#include "host/arena.h"

namespace oe::inline OE_TARGET {

template <class T>
class Tables {
  using V = Vector<T>;

 public:
  Tables(const GroupShape& shape, const Parameters<V>& in_products)
      : net_(shape.net),
        tensors_(net_.program->tensors),
        starts_(tensors_.count + 1, [](int) { return int64_t{0}; }),
        in_products_(in_products),
        parameters_(shape, place_tensors() + 1, true) {}  // a load at any column may overrun the last row

  [[nodiscard]] OE_INLINE bool any() const { return starts_[tensors_.count] != 0; }

  [[nodiscard]] OE_INLINE Grid<V> at(Section section, int tensor) const {
    return {scalars(parameters_.at(section) + starts_[tensor]), vectors_of(tensor) * kLanes<T>};
  }

  // A weight in a product that is not finite spoils the loss by itself, but a row of a table may go unread.
  [[nodiscard]] bool is_spoiled() const { return !Lanes<V>::all_finite(witness_); }

  void load(Section section, const T* flat) {
    if (section == Section::kWeights) witness_ = V{};
    for_each_tensor([&](int index, const Tensor& tensor) {
      for (int64_t r = 0; r < tensor.rows; ++r) {
        copy_padded(flat + tensor.offset + r * tensor.columns, tensor.columns,
                    parameters_.at(section) + starts_[index] + r * vectors_of(index));
      }
      if (section == Section::kWeights) watch(index, 0, tensor.rows);
    });
  }

  void clear(Section section) const { parameters_.clear(section); }

  void store(Section section, T* flat) const {
    for_each_tensor([&](int index, const Tensor& tensor) {
      for (int64_t r = 0; r < tensor.rows; ++r) {
        memcpy(flat + tensor.offset + r * tensor.columns, at(section, index).at(r, 0), sizeof(T) * tensor.columns);
      }
    });
  }

  [[nodiscard]] Stretch<V> stretch_of(int index) const {
    const Tensor& tensor = tensors_[index];
    return {index, &parameters_,  parameters_.weights() + starts_[index], tensor.rows, vectors_for<T>(tensor.columns),
            0,     tensor.columns};
  }

  void apply(const WholeStep<V, false>& step, V factor) {
    for_each_tensor([&](int index, const Tensor& tensor) {
      if (!step.learns(index)) return;
      step.apply(stretch_of(index), factor);
      watch(index, 0, tensor.rows);
    });
  }

  // Plain SGD leaves the embedding's unread rows as they are. A repeated token finds its gradient already cleared.
  void update_after(const Data<T>& data, const int64_t* examples, int count) {
    const bool reads_few = int64_t{4} * count * net_.context <= net_.vocabulary && data.tokens != nullptr;
    if (parameters_.rule() != kRuleOf<PlainDescent> || !reads_few || net_.program->ties_table) return update_all();
    update_all(1);
    for (int e = 0; e < count; ++e) {
      const int32_t* tokens = data.tokens + examples[e] * data.x_stride;
      for (int position = 0; position < net_.context; ++position) update_rows(0, tokens[position], 1);
    }
  }

 private:
  [[nodiscard]] OE_INLINE int64_t vectors_of(int tensor) const { return vectors_for<T>(tensors_[tensor].columns); }

  int64_t place_tensors() {
    for (int index = 0; index < tensors_.count; ++index) {
      starts_[index + 1] = starts_[index] + (tensors_[index].in_product ? 0 : tensors_[index].rows * vectors_of(index));
    }
    return starts_[tensors_.count];
  }

  template <class Body>
  void for_each_tensor(Body body) const {
    for (int index = 0; index < tensors_.count; ++index) {
      if (!tensors_[index].in_product) body(index, tensors_[index]);
    }
  }

  void update_all(int first_tensor = 0) {
    for_each_tensor([&](int index, const Tensor& tensor) {
      if (index >= first_tensor) update_rows(index, 0, tensor.rows);
    });
  }

  void update_rows(int tensor, int64_t first, int64_t count) {
    V* weights = parameters_.weights() + starts_[tensor] + first * vectors_of(tensor);
    parameters_.update_from(in_products_.update, constant<V>(1), parameters_.gradient_of(weights), weights,
                            count * vectors_of(tensor));
    watch(tensor, first, count);
  }

  void watch(int tensor, int64_t first, int64_t count) {
    BitsOf<V> spoiled = bit_cast<BitsOf<V>>(witness_);
    const Grid<V> weights = at(Section::kWeights, tensor);
    const int last = (tensors_[tensor].columns - 1) / kLanes<T> * kLanes<T>;
    const auto is_real = first_lanes<T>(tensors_[tensor].columns - last);
    for (int64_t r = first; r < first + count; ++r) {
      for (int c = 0; c < last; c += kLanes<T>) spoiled |= bit_cast<BitsOf<V>>(weights.load(r, c) - weights.load(r, c));
      spoiled |= bit_cast<BitsOf<V>>(is_real ? weights.load(r, last) - weights.load(r, last) : V{});
    }
    witness_ = bit_cast<V>(spoiled);
  }

  Network net_;
  List<Tensor> tensors_;
  Array<int64_t> starts_;  // of each tensor in a section, in vectors
  const Parameters<V>& in_products_;
  Parameters<V> parameters_;
  V witness_{};  // zero until a weight is not finite
};

}  // namespace oe::inline OE_TARGET
