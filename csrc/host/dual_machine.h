// The usual walk on dual numbers, whose changes start as a direction of the weights. The changes of the gradient are
// then the Hessian times that direction. `P` is a scalar or a vector, and the bits are the same for either.
//
// `Products` has two functions of (rows, columns, depth, left, right, out), each sum being one chain from zero:
//   set(...)  out = left right        add_transposed(...)  out += left' right
#pragma once

#include "core/dual_loss.h"
#include "core/multiply.h"
#include "host/derivatives.h"
#include "host/workspace.h"

namespace oe::inline OE_TARGET {

template <class P, class Products>
class DualMachine final : public Hessian<ScalarOf<P>>, public Workspace<Dual<P>> {
  using Base = Workspace<Dual<P>>;
  using Base::net_;
  using Base::outputs;
  using Base::program_;

 public:
  using V = Dual<P>;
  using T = ScalarOf<P>;
  using Base::count;
  using Base::errors;
  using Base::values;

  static Hessian<T>* make(const Network& net, const Sheets& layout, int capacity, Worker& worker) {
    return new DualMachine(net, layout, capacity, worker);
  }

  void aim(const T* weights, const T* direction) override {
    planes_[0] = weights;
    planes_[1] = direction;
    for (int index = 0; index < program_.tensors.count; ++index) {
      const Grid<V> copy = tensors_[index].weights;
      for (int p = 0; p < 2 && copy.data != nullptr; ++p) {
        const Sheet& sheet = sheets_[index];
        const Grid<P> from = sheet_of(index, p);
        if (is_matrix(program_.tensors[index])) {
          for (int first = 0; first < sheet.rows; first += kLanesOf<P>) {
            from.transpose([&](int lane) { return lesser(first + lane, sheet.rows - 1); }, sheet.columns,
                           copy.plane(p).from(0, first));
          }
        } else {
          for (int64_t r = 0; r < sheet.rows; ++r) memcpy(copy.at(r, 0, p), from.at(r, 0), sizeof(T) * sheet.columns);
        }
      }
    }
    this->worker_.spend(16 * net_.params);
  }

  void add_product(const Data<T>& data, const Block<T>& block, T* product, double* slopes) override {
    product_ = product;
    const auto note = [&](int example, T slope) {
      if (slopes != nullptr) slopes[example] += slope;
    };
    if (forward(data, block, note)) walk_backward(program_, *this);
  }

  void finish(T* product) override {
    for (int index = 0; index < program_.tensors.count; ++index) {
      if (is_matrix(program_.tensors[index])) continue;
      const Sheet& sheet = sheets_[index];
      const Grid<P> sums{product + sheet.offset, sheet.stride};
      const Grid<P> changes = gradient(index).plane(1);
      for (int64_t r = 0; r < sheet.rows; ++r)
        sums.fill_exactly(r, sheet.columns, [&](int c) { return sums.load(r, c) + changes.load(r, c); });
      memset(gradient(index).data, 0, sizeof(T) * sheet.rows * gradient(index).stride);
    }
  }

  void add_slopes(const Data<T>& data, const Block<T>& block, double& total) override {
    forward(data, block, [&](int /*example*/, T slope) { total += slope; });
  }

  [[nodiscard]] OE_INLINE Grid<V> weights(int tensor) const { return tensors_[tensor].weights; }
  [[nodiscard]] OE_INLINE Grid<V> gradient(int tensor) const { return tensors_[tensor].gradient; }

  void linear_forward(const Op& op) {
    const Grid<V> y = values(op.output);
    const int width = width_of(net_, op.output);
    times_weights(op, values(op.input), sheet_of(op.weight, 0), sheet_of(op.weight, 1), width_of(net_, op.input), width,
                  y, op.passes_back);
    if (op.bias != kAbsent) {
      for_each_vector(*this, op.output, 4,
                      [y, b = weights(op.bias)](int64_t r, int c) { y.store(r, c, y.load(r, c) + b.load(0, c)); });
    }
    const int activation = program_.values[op.output].activation;
    if (activation != kAbsent) activate_rows(activation, count(op.output), width, y, y, this->slopes(op.output));
  }

  void linear_backward(const Op& op) {
    const Grid<V> dy = errors(op.output);
    const int width = width_of(net_, op.output);
    if (op.bias != kAbsent) add_rows(dy, count(op.output), width, gradient(op.bias));
    add_matrix_change(op);
    if (!op.passes_back) return;
    const Grid<V> dx = errors(op.input);
    const Grid<V> matrix = weights(op.weight);
    times_weights(op, dy, matrix.plane(0), matrix.plane(1), width, width_of(net_, op.input), dx, true);
    if (program_.values[op.input].activation == kAbsent) return;
    for_each_vector(*this, op.input, 4, [dx, slopes = this->slopes(op.input)](int64_t r, int c) {
      dx.store(r, c, dx.load(r, c) * slopes.load(r, c));
    });
  }

 private:
  static constexpr int kStrip = 256;  // columns, between which the call can be cancelled

  // A matrix has no gradient here, and weights only for passing errors back: (outputs, inputs).
  struct Copies {
    Grid<V> weights;
    Grid<V> gradient;
  };

  DualMachine(const Network& net, const Sheets& layout, int capacity, Worker& worker)
      : Base(net, capacity, worker),
        sheets_(layout.each),
        tensors_(program_.tensors.count, [](int) { return Copies{}; }),
        memory_([&](auto take) { place_tensors(capacity, take); }) {}

  static OE_INLINE int64_t stride_of(int columns) {
    return row_stride<P>(divide_up(columns, kLanesOf<P>)) * kLanesOf<P>;
  }

  template <class Take>
  void place_tensors(int capacity, Take take) {
    const auto grid = [&](const Tensor& tensor) {
      return Grid<V>::over(take(int64_t{2} * tensor.rows * stride_of(tensor.columns)), stride_of(tensor.columns));
    };
    for (int index = 0; index < program_.tensors.count; ++index) {
      if (const Tensor& tensor = program_.tensors[index]; !is_matrix(tensor))
        tensors_[index] = {grid(tensor), grid(tensor)};
    }
    int64_t most_errors = 0;
    for (const Op& op : program_.ops) {
      if (!is_a<Linear>(op)) continue;
      if (op.passes_back) tensors_[op.weight].weights = grid(program_.tensors[op.weight]);
      most_errors =
          greater(most_errors, 2 * most_rows_of(net_, op.output, capacity) * stride_of(width_of(net_, op.output)));
    }
    paired_errors_ = take(most_errors);
  }

  [[nodiscard]] OE_INLINE Grid<P> sheet_of(int tensor, int plane) const {
    return {const_cast<T*>(planes_[plane]) + sheets_[tensor].offset,
            sheets_[tensor].stride};  // NOLINT(*-const-cast): read only
  }

  // out = x matrix. Its change is one chain: x times the matrix's change, and then x's change times the matrix.
  void times_weights(const Op& op, Grid<V> x, Grid<P> matrix, Grid<P> change, int depth, int columns, Grid<V> out,
                     bool x_changes) const {
    const int rows = count(op.output);
    for (int first = 0; first < columns; first += kStrip) {
      const int width = lesser(kStrip, columns - first);
      Products::set(rows, width, depth, x.plane(0), matrix.from(0, first), out.plane(0).from(0, first));
      Products::set(rows, width, depth, x.plane(0), change.from(0, first), out.plane(1).from(0, first));
      if (x_changes) {
        multiply(rows, width, depth, x.plane(1).along(), matrix.from(0, first), out.plane(1).from(0, first),
                 From::kOut);
      }
      this->worker_.spend(int64_t{6} * rows * width * depth);
    }
  }

  // The change of x' dy is one chain over the rows: x times dy's change, and then x's change times dy. So it is a plain
  // product of twice the depth.
  void add_matrix_change(const Op& op) const {
    const Sheet& sheet = sheets_[op.weight];
    const int terms = op.passes_back ? 2 : 1;
    const int depth = terms * count(op.output);
    const Grid<V> x = values(op.input);
    const Grid<P> paired{paired_errors_, stride_of(sheet.columns)};
    for (int k = 0; k < depth; ++k) {
      const Grid<P> dy = errors(op.output).plane(1 - k % terms);
      for (int c = 0; c < sheet.columns; c += kLanesOf<P>)
        paired.store(k, c, dy.load_first(k / terms, c, lesser(kLanesOf<P>, sheet.columns - c)));
    }
    const Grid<P> sums{product_ + sheet.offset, sheet.stride};
    for (int first = 0; first < sheet.columns; first += kStrip) {
      const int width = lesser(kStrip, sheet.columns - first);
      Products::add_transposed(sheet.rows, width, depth, Grid<P>{x.data, x.stride / terms}, paired.from(0, first),
                               sums.from(0, first));
      this->worker_.spend(int64_t{2} * sheet.rows * width * depth);
    }
  }

  // Leaves the outputs' errors, and calls use(example, slope) for each row. False if nothing is scored.
  template <class Use>
  bool forward(const Data<T>& data, const Block<T>& block, Use use) {
    if (!this->begin_block(data, block.examples, block.most, block.masks)) return false;
    walk_forward(program_, *this);
    const Smoothing<T> smoothed = smoothing_in(block);
    for (int r = 0; r < count(outputs()); ++r) {
      const int example = this->place(outputs(), r).example;
      const T weight = block.example_weights[0] != nullptr ? block.example_weights[0][block.examples[example]] : 1;
      const ExampleTarget<T> target(RowList::by_row(data), this->target_indices()[r]);
      const T slope = take_dual_loss(
          net_, values(outputs()), r, [&](int output) { return smoothed(target(output)); },
          block.error_scale[0] * weight);
      use(example, slope * block.error_scale[0]);
    }
    return true;
  }

  List<Sheet> sheets_;
  Array<Copies> tensors_;
  const T* planes_[2]{};  // the weights and the direction
  T* product_ = nullptr;
  T* paired_errors_ = nullptr;
  Arena<T> memory_;
};

}  // namespace oe::inline OE_TARGET
