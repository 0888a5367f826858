// The machine behind hvp: the usual walk, on dual numbers whose changes start as the vector. The changes of the
// gradient are then the product. `P` is a scalar or a vector, and the bits are the same for either.
#pragma once

#include "core/multiply.h"
#include "host/hessian.h"
#include "host/workspace.h"

namespace oe::inline OE_TARGET {

template <class P>
class DualMachine final : public Hessian<ScalarOf<P>>, public Workspace<Dual<P>> {
  using Base = Workspace<Dual<P>>;
  using Base::net_;
  using Base::program_;

 public:
  using V = Dual<P>;
  using T = ScalarOf<P>;
  using Base::count;
  using Base::errors;
  using Base::values;

  static Hessian<T>* make(const Network& net, Worker& worker) { return new DualMachine(net, worker); }

  void multiply(const Data<T>& data, const T* flat, const T* vector, T* product) override {
    for (int index = 0; index < program_.tensors.count; ++index) load(index, flat, vector);
    int64_t examples[kBlockExamples];
    for (int64_t first = 0; first < data.count; first += hessian_block(net_)) {
      const int size = static_cast<int>(lesser<int64_t>(hessian_block(net_), data.count - first));
      for (int e = 0; e < size; ++e) examples[e] = first + e;
      if (this->begin_block(data, examples, size, {})) {
        walk_forward(program_, *this);
        for (int r = 0; r < count(this->outputs()); ++r) take_loss(data, r);
        walk_backward(program_, *this);
      }
      this->worker_.advance(size);
    }
    for (int index = 0; index < program_.tensors.count; ++index) {
      const Tensor& tensor = program_.tensors[index];
      for (int64_t r = 0; r < tensor.rows; ++r) {
        memcpy(product + tensor.offset + r * tensor.columns, gradient(index).at(r, 0, 1), sizeof(T) * tensor.columns);
      }
    }
  }

  [[nodiscard]] OE_INLINE Grid<V> weights(int tensor) const { return tensors_[tensor].weights; }
  [[nodiscard]] OE_INLINE Grid<V> gradient(int tensor) const { return tensors_[tensor].gradient; }

  void linear_forward(const Op& op) {
    const Grid<V> y = values(op.output);
    const int width = width_of(net_, op.output);
    times_weights(op, values(op.input), tensors_[op.weight].transposed, width_of(net_, op.input), width, y,
                  op.passes_back);
    if (op.bias != kAbsent) {
      for_each_vector(*this, op.output, 4,
                      [y, b = weights(op.bias)](int64_t r, int c) { y.store(r, c, y.load(r, c) + b.load(0, c)); });
    }
    const int activation = program_.values[op.output].activation;
    if (activation != kAbsent) activate_rows(activation, count(op.output), width, y, y, this->slopes(op.output));
  }

  void linear_backward(const Op& op) {
    const Grid<V> dy = errors(op.output);
    const int inputs = width_of(net_, op.input);
    const int outputs = width_of(net_, op.output);
    if (op.bias != kAbsent) add_rows(dy, count(op.output), outputs, gradient(op.bias));
    const Grid<V> sums = Grid<V>::over(block_sums_, stride_of(inputs));
    for (int first = 0; first < outputs; first += kSumRows) {
      const int rows = lesser(kSumRows, outputs - first);
      oe::multiply(rows, inputs, count(op.output), dy.from(0, first).down(), values(op.input), sums);
      for (int r = 0; r < rows; ++r)
        add_rows(sums.plane(1).from(r), 1, inputs, gradient(op.weight).plane(1).from(first + r));
      this->worker_.spend(int64_t{6} * rows * inputs * count(op.output));
    }
    if (!op.passes_back) return;
    const Grid<V> dx = errors(op.input);
    times_weights(op, dy, weights(op.weight), outputs, inputs, dx, true);
    if (program_.values[op.input].activation == kAbsent) return;
    for_each_vector(*this, op.input, 4, [dx, slopes = this->slopes(op.input)](int64_t r, int c) {
      dx.store(r, c, dx.load(r, c) * slopes.load(r, c));
    });
  }

 private:
  static constexpr int kSumRows = 16;

  struct Copies {
    Grid<V> weights;
    Grid<V> gradient;
    Grid<V> transposed;  // of a linear operation's matrix
  };

  DualMachine(const Network& net, Worker& worker)
      : Base(net, hessian_block(net), worker),
        tensors_(program_.tensors.count, [](int) { return Copies{}; }),
        memory_([&](auto take) { place_tensors(take); }) {}

  static OE_INLINE int64_t stride_of(int columns) {
    return row_stride<P>(divide_up(columns, kLanesOf<P>)) * kLanesOf<P>;
  }
  static OE_INLINE bool is_transposed(const Tensor& tensor) {
    return tensor.role == Role::kMatrix || tensor.role == Role::kJointMatrix;
  }

  template <class Take>
  void place_tensors(Take take) {
    const auto grid = [&](int rows, int columns) {
      return Grid<V>::over(take(int64_t{2} * rows * stride_of(columns)), stride_of(columns));
    };
    int widest = 0;
    for (int index = 0; index < program_.tensors.count; ++index) {
      const Tensor& tensor = program_.tensors[index];
      tensors_[index] = {grid(tensor.rows, tensor.columns), grid(tensor.rows, tensor.columns), {}};
      if (is_transposed(tensor)) tensors_[index].transposed = grid(tensor.columns, tensor.rows);
      widest = greater(widest, tensor.columns);
    }
    block_sums_ = grid(kSumRows, widest).data;
  }

  void load(int index, const T* flat, const T* vector) const {
    const Tensor& tensor = program_.tensors[index];
    const Copies& to = tensors_[index];
    memset(to.gradient.data, 0, sizeof(T) * tensor.rows * to.gradient.stride);
    for (int64_t r = 0; r < tensor.rows; ++r) {
      memcpy(to.weights.at(r, 0), flat + tensor.offset + r * tensor.columns, sizeof(T) * tensor.columns);
      memcpy(to.weights.at(r, 0, 1), vector + tensor.offset + r * tensor.columns, sizeof(T) * tensor.columns);
    }
    for (int first = 0; first < tensor.rows && is_transposed(tensor); first += kLanesOf<P>) {
      to.weights.transpose([&](int lane) { return lesser(first + lane, tensor.rows - 1); }, tensor.columns,
                           to.transposed.from(0, first));
    }
  }

  // out = x matrix. Its change is one chain: x times the matrix's change, and then x's change times the matrix.
  void times_weights(const Op& op, Grid<V> x, Grid<V> matrix, int depth, int columns, Grid<V> out,
                     bool x_changes) const {
    constexpr int kStrip = 256;  // columns, between which the call can be cancelled
    const int rows = count(op.output);
    for (int first = 0; first < columns; first += kStrip) {
      const auto product = [&](int x_plane, int matrix_plane, From start) {
        oe::multiply(rows, lesser(kStrip, columns - first), depth, x.plane(x_plane).along(),
                     matrix.plane(matrix_plane).from(0, first), out.plane(x_plane + matrix_plane).from(0, first),
                     start);
      };
      product(0, 0, From::kZero);
      product(0, 1, From::kZero);
      if (x_changes) product(1, 0, From::kOut);
      this->worker_.spend(int64_t{6} * rows * lesser(kStrip, columns - first) * depth);
    }
  }

  // Turns a row of the outputs into its errors.
  void take_loss(const Data<T>& data, int row) const {
    T* z = values(this->outputs()).at(row, 0);
    T* changes = values(this->outputs()).at(row, 0, 1);
    const ExampleTarget<T> target(RowList::by_row(data), this->rows_.target_indices()[row]);
    const T scale = error_scale<T>(net_, data.scored);
    if (!is_softmax(net_.loss)) {
      return visit_terms(net_.loss, [&]<class Kind>(Kind) {
        for (int o = 0; o < net_.outputs; ++o) {
          changes[o] = scaled_error(Kind::curvature(z[o]) * changes[o], scale);
          z[o] = scaled_error(Kind::term(z[o], target(o)).error, scale);
        }
      });
    }
    T top = z[0];
    for (int o = 1; o < net_.outputs; ++o) top = greater(z[o], top);
    T sum = 0;
    T mass = 0;
    T weighted = 0;
    for (int o = 0; o < net_.outputs; ++o) {
      sum += z[o] = softmax_term(z[o] - top);
      weighted += z[o] * changes[o];
      mass += target(o);
    }
    for (int o = 0; o < net_.outputs; ++o) {
      const T expected = z[o] * (mass / sum);
      z[o] = scaled_error(expected - target(o), scale);
      changes[o] = scaled_error(expected * (changes[o] - weighted / sum), scale);
    }
  }

  Array<Copies> tensors_;
  T* block_sums_ = nullptr;  // of some rows of a matrix's gradient
  Arena<T> memory_;
};

}  // namespace oe::inline OE_TARGET
