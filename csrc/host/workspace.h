// The part of a machine that doesn't depend on how it keeps its weights: the values and errors of one block of one
// run, with a row for each example or position and vectors `V` along the rows.
//
// A machine adds weights(tensor) and gradient(tensor) for the tensors that are not in a product, and
// linear_forward(op) and linear_backward(op) for those that are.
#pragma once

#include "core/demands.h"
#include "core/masks.h"
#include "core/row_list.h"
#include "host/arena.h"
#include "host/share.h"

namespace oe::inline OE_TARGET {

// The stride of rows of so many vectors. An odd number of cache lines spreads a column over every set of the cache.
template <class V>
OE_INLINE int64_t row_stride(int vectors) {
  constexpr int kVectorsPerLine = kCacheLineBytes / sizeof(V);
  return int64_t{divide_up(vectors, kVectorsPerLine) | 1} * kVectorsPerLine;
}

template <class Number>
class Workspace : public RowQueries<Workspace<Number>> {
 public:
  using V = Number;
  using T = ScalarOf<V>;
  template <class Kind>
  static constexpr bool kRuns = true;

  Workspace(const Network& net, int capacity, Worker& worker)
      : net_(net),
        program_(*net.program),
        worker_(worker),
        row_memory_(static_cast<size_t>(RowList::bytes(net, capacity))),
        rows_(net, capacity, row_memory_.as<void>()),
        signals_(program_.values.count, [](int) { return Signal{}; }),
        kept_(program_.ops.count, [](int) -> T* { return nullptr; }),
        buffers_(program_.error_buffers, [](int) { return ErrorBuffer{}; }),
        memory_([&](auto take) { lay_out(capacity, take); }) {
    for (int row = 0; row < rows_.room(); ++row) rows_.number(row);
  }

  [[nodiscard]] OE_INLINE const Network& net() const { return net_; }
  [[nodiscard]] OE_INLINE const RowList& rows() const { return rows_; }

  [[nodiscard]] OE_INLINE Grid<V> values(int value) const { return {signals_[value].values, signals_[value].stride}; }
  [[nodiscard]] OE_INLINE Grid<V> errors(int value) const { return {signals_[value].errors, signals_[value].stride}; }
  // Of a folded activation.
  [[nodiscard]] OE_INLINE Grid<V> slopes(int value) const { return {signals_[value].slopes, signals_[value].stride}; }
  [[nodiscard]] OE_INLINE Grid<V> kept(const Op& op, int columns) const {
    return Grid<V>::over(kept_[op.index], columns);
  }
  [[nodiscard]] OE_INLINE T* scratch(int member) const { return scratch_ + member * scratch_each_; }

  [[nodiscard]] OE_INLINE const int32_t* tokens_from(Place where) const {
    return data_->tokens + examples_[where.example] * data_->x_stride + where.position;
  }
  [[nodiscard]] OE_INLINE const MaskSource& masks() const { return masks_; }

  // Whether the linear operation before this one, which closes a residual, adds the skip itself.
  static OE_INLINE bool adds_in_product(const Op& /*closing*/) { return false; }

  [[nodiscard]] OE_INLINE int crew_size() const { return worker_.crew_size(); }

  template <class Body>
  OE_INLINE void share(int count, int64_t operations_each, Body body) {
    oe::share(worker_, count, operations_each, body);
  }

 protected:
  static constexpr int kLanes = kLanesOf<V>;

  [[nodiscard]] OE_INLINE int outputs() const { return program_.values.count - 1; }

  [[nodiscard]] OE_INLINE const int64_t* target_indices() const { return rows_.target_indices(*data_, examples_); }

  // Takes on a block of examples. False if none of their positions is scored, and so there is nothing to do.
  OE_INLINE bool begin_block(const Data<T>& data, const int64_t* examples, int count, const MaskSource& masks) {
    data_ = &data;
    examples_ = examples;
    masks_ = masks;
    rows_.list(net_, data, examples, count);
    if (program_.values[0].width != 0) {
      share_rows(*this, 0, 8, [&](int first, int end) OE_INLINE_LAMBDA { gather_features(first, end); });
    }
    return this->count(outputs()) > 0;
  }

  Network net_;
  const Program& program_;
  Worker& worker_;

 private:
  struct Signal {
    T* values;
    T* slopes;
    T* errors;
    int64_t stride;
  };

  struct ErrorBuffer {
    T* data;
    int64_t size;
  };

  OE_INLINE void gather_features(int first, int end) const {
    using L = Lanes<PlainOf<V>>;
    const Grid<PlainOf<V>> inputs = values(0).plane(0);
    const int width = program_.values[0].width;
    for (int e = first; e < end; ++e) {
      const T* features = data_->features + examples_[e] * data_->x_stride;
      int c = 0;
      for (; c + kLanes <= width; c += kLanes) L::store(in_register(inputs.at(e, c)), L::load(features + c));
      if (c < width) inputs.store(e, c, L::load_first(features + c, width - c));
    }
  }

  template <class Take>
  void lay_out(int capacity, Take take) {
    constexpr int kPlanes = Planes<V>::kCount;
    for (int index = 0; index < program_.values.count; ++index) {
      const Value& value = program_.values[index];
      Signal& signal = signals_[index];
      // The spare vector takes overruns, and the 1 that the tile kernel puts before the next row.
      signal.stride = row_stride<PlainOf<V>>(divide_up(value.width, kLanes) + 1) * kLanes * kPlanes;
      const int rows = most_rows_of(net_, index, capacity);
      const int64_t size = (index == outputs() ? round_up(rows, kLanes) : rows) * signal.stride;
      signal.values = take(size);
      if (value.activation != kAbsent && (kPlanes > 1 || value.activation != kReluIndex)) signal.slopes = take(size);
      if (value.errors != kAbsent) buffers_[value.errors].size = greater(buffers_[value.errors].size, size);
    }
    buffers_[0].data = signals_[outputs()].values;
    for (int index = 1; index < program_.error_buffers; ++index) buffers_[index].data = take(buffers_[index].size);
    for (int index = 0; index < program_.values.count; ++index) {
      if (program_.values[index].errors != kAbsent)
        signals_[index].errors = buffers_[program_.values[index].errors].data;
    }
    for (const Op& op : program_.ops) {
      const Demands demands = demands_of(net_, op, capacity);
      if (demands.kept != 0) kept_[op.index] = take(demands.kept * kPlanes);
      scratch_each_ = greater(scratch_each_, demands.scratch * kPlanes);
    }
    scratch_ = take(scratch_each_ * crew_size());
  }

  Buffer row_memory_;
  RowList rows_;
  const Data<T>* data_ = nullptr;
  const int64_t* examples_ = nullptr;
  MaskSource masks_{};
  Array<Signal> signals_;
  Array<T*> kept_;
  Array<ErrorBuffer> buffers_;
  T* scratch_ = nullptr;
  int64_t scratch_each_ = 0;
  Arena<T> memory_;
};

}  // namespace oe::inline OE_TARGET
