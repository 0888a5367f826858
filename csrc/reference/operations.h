// Every operation in plain scalar code, on a block's values as (rows, width) arrays. This defines the order of each
// sum:
//   a unit's input        the bias, then the inputs in rising order
//   an input's error      the outputs in rising order
//   a linear gradient     the rows of a block in order, then the blocks in order
//   any other gradient    the rows in order, carrying on from the operations and blocks before
//   along a norm's row    16 partial sums, each of every 16th term; then those 8 apart are added, then 4, 2 and 1
//   in attention          rising units of a head, rising keys, or rising queries
// A row is an example, or an (example, position) in that order.
#pragma once

#include <algorithm>
#include <vector>

#include "core/masks.h"
#include "core/row_list.h"
#include "core/walk.h"
#include "host/buffer.h"
#include "host/worker.h"

namespace oe::reference {

template <class T>
struct Matrix {
  int width = 0;
  std::vector<T> numbers;

  void reset(int64_t rows, int columns) { numbers.assign(static_cast<size_t>(rows * (width = columns)), T{0}); }
  T* operator[](int64_t row) { return numbers.data() + row * width; }
};

// One block's way forward and back. Values and errors start at zero.
template <class T>
class Pass {
 public:
  Pass(const Network& net, int capacity, Worker& worker, const T* weights, T* gradient)
      : net_(net),
        program_(*net.program),
        worker_(worker),
        row_memory_(static_cast<size_t>(RowList::bytes(net, capacity))),
        rows_(net, capacity, row_memory_.as<void>()),
        weights_(weights),
        gradient_(gradient),
        values_(program_.values.count),
        slopes_(program_.values.count),
        errors_(program_.values.count),
        kept_(program_.ops.count) {
    for (int row = 0; row < rows_.room(); ++row) rows_.number(row);
  }

  [[nodiscard]] int output_rows() const { return count(program_.values.count - 1); }
  [[nodiscard]] const int64_t* target_indices() const { return rows_.target_indices(*data_, examples_); }
  [[nodiscard]] int example_of(int output_row) const {
    return rows_.places(program_.values.back().rows)[output_row].example;
  }
  Matrix<T>& outputs() { return values_.back(); }
  Matrix<T>& output_errors() { return errors_.back(); }

  void forward(const Data<T>& data, const int64_t* examples, int size, const MaskSource& masks) {
    data_ = &data;
    examples_ = examples;
    masks_ = masks;
    rows_.list(net_, data, examples, size);
    for (int value = 0; value < program_.values.count; ++value) {
      for (auto* matrices : {&values_, &slopes_, &errors_}) (*matrices)[value].reset(count(value), width(value));
    }
    for (int e = 0; e < size && width(0) != 0; ++e) {
      std::copy_n(data.features + examples[e] * data.x_stride, width(0), values_[0][e]);
    }
    for (const Op& op : program_.ops) Operations::visit(op.kind, [&](auto kind) { forward(kind, op); });
  }

  void backward() {
    for (int index = program_.ops.count - 1; index >= 0; --index) {
      Operations::visit(program_.ops[index].kind, [&](auto kind) { backward(kind, program_.ops[index]); });
    }
  }

 private:
  [[nodiscard]] int width(int value) const { return program_.values[value].width; }
  [[nodiscard]] int count(int value) const { return rows_.count(program_.values[value].rows); }
  [[nodiscard]] Place place(int value, int row) const { return rows_.places(program_.values[value].rows)[row]; }
  [[nodiscard]] int row_at(int value, int of, int row) const {
    return rows_.rows_in(program_.values[value].rows, program_.values[of].rows)[row];
  }

  [[nodiscard]] int64_t start(int tensor, int64_t row) const {
    return program_.tensors[tensor].offset + row * program_.tensors[tensor].columns;
  }
  [[nodiscard]] const T* weights(int tensor, int64_t row = 0) const { return weights_ + start(tensor, row); }
  [[nodiscard]] T* gradient(int tensor, int64_t row = 0) const { return gradient_ + start(tensor, row); }

  // Calls use(row, column) for each number of a value.
  template <class Use>
  void for_each_unit(int value, Use use) const {
    for (int r = 0; r < count(value); ++r) {
      for (int c = 0; c < width(value); ++c) use(r, c);
    }
  }

  static Activated<T> activated(int activation, T z) {
    Activated<T> unit{z, 1};
    Activations::visit(activation, [&]<class Kind>(Kind) { unit = activate<Kind>(z); });
    return unit;
  }

  [[nodiscard]] T mask(const Op& op, int example, int64_t unit) const {
    if (masks_.slots == nullptr) return 1;
    const MaskKey key = mask_key(masks_, op.layer, example);
    return Masks<T>(op.dropout).factors(key.offset + static_cast<uint32_t>(unit), key.salt);
  }

  void forward(Linear /*kind*/, const Op& op) {
    const int inputs = width(op.input);
    for_each_unit(op.output, [&](int r, int o) {
      worker_.spend(int64_t{6} * inputs);
      const T* x = values_[op.input][r];
      const T* row = weights(op.weight, o);
      T z = op.bias != kAbsent ? weights(op.bias)[o] : 0;
      for (int i = 0; i < inputs; ++i) z = fma(x[i], row[i], z);
      const Activated<T> unit = activated(program_.values[op.output].activation, z);
      values_[op.output][r][o] = unit.value;
      slopes_[op.output][r][o] = unit.slope;
    });
  }

  // Sums over the rows carry on from `matrix` and `bias`.
  void pass_back_product(const Op& op, T* matrix, T* bias) {
    const int inputs = width(op.input);
    for_each_unit(op.output, [&](int r, int o) {
      worker_.spend(int64_t{12} * inputs);
      const T error = errors_[op.output][r][o];
      const T* x = values_[op.input][r];
      const T* row = weights(op.weight, o);
      T* dx = errors_[op.input][r];
      T* sums = matrix + int64_t{o} * inputs;
      if (op.bias != kAbsent) bias[o] += error;
      for (int i = 0; i < inputs; ++i) {
        sums[i] = fma(x[i], error, sums[i]);
        dx[i] = fma(error, row[i], dx[i]);
      }
    });
  }

  void backward(Linear /*kind*/, const Op& op) {
    const int64_t size = int64_t{width(op.output)} * width(op.input);
    std::vector<T> block(static_cast<size_t>(size + (op.bias != kAbsent ? width(op.output) : 0)));
    pass_back_product(op, block.data(), block.data() + size);
    std::transform(block.begin(), block.end(), gradient(op.weight), gradient(op.weight), std::plus<>());
    if (program_.values[op.input].activation == kAbsent) return;
    for_each_unit(op.input, [&](int r, int i) { errors_[op.input][r][i] *= slopes_[op.input][r][i]; });
  }

  void forward(TiedHead /*kind*/, const Op& op) { forward(Linear{}, op); }
  void backward(TiedHead /*kind*/, const Op& op) {
    pass_back_product(op, gradient(op.weight), op.bias != kAbsent ? gradient(op.bias) : nullptr);
  }

  void forward(Activate /*kind*/, const Op& op) {
    for_each_unit(op.output, [&](int r, int c) {
      const Activated<T> unit = activated(op.activation, values_[op.input][r][c]);
      values_[op.output][r][c] = unit.value;
      slopes_[op.output][r][c] = unit.slope;
    });
  }

  void backward(Activate /*kind*/, const Op& op) {
    for_each_unit(op.output,
                  [&](int r, int c) { errors_[op.input][r][c] = errors_[op.output][r][c] * slopes_[op.output][r][c]; });
  }

  void forward(Gated /*kind*/, const Op& op) {
    for_each_unit(op.output, [&](int r, int c) {
      const T* x = values_[op.input][r];
      values_[op.output][r][c] = activated(op.activation, x[c]).value * x[width(op.output) + c];
    });
  }

  void backward(Gated /*kind*/, const Op& op) {
    const int half = width(op.output);
    for_each_unit(op.output, [&](int r, int c) {
      const T* x = values_[op.input][r];
      const Activated<T> gate = activated(op.activation, x[c]);
      errors_[op.input][r][c] = errors_[op.output][r][c] * x[half + c] * gate.slope;
      errors_[op.input][r][half + c] = errors_[op.output][r][c] * gate.value;
    });
  }

  // Where a number of an embedding's output lies in its table.
  [[nodiscard]] int64_t table_entry(const Op& op, int r, int c) const {
    const auto [example, position] = place(op.output, r);
    const int64_t token = data_->tokens[examples_[example] * data_->x_stride + position + c / net_.embedding_dim];
    return token * net_.embedding_dim + c % net_.embedding_dim;
  }

  void forward(Embedding /*kind*/, const Op& op) {
    for_each_unit(op.output,
                  [&](int r, int c) { values_[op.output][r][c] = weights(op.weight)[table_entry(op, r, c)]; });
  }

  void backward(Embedding /*kind*/, const Op& op) {
    for_each_unit(op.output,
                  [&](int r, int c) { gradient(op.weight)[table_entry(op, r, c)] += errors_[op.output][r][c]; });
  }

  void forward(Positions /*kind*/, const Op& op) {
    for_each_unit(op.output, [&](int r, int c) {
      values_[op.output][r][c] = values_[op.input][r][c] + weights(op.weight, place(op.output, r).position)[c];
    });
  }

  void backward(Positions /*kind*/, const Op& op) {
    errors_[op.input] = errors_[op.output];
    for_each_unit(op.output, [&](int r, int c) {
      gradient(op.weight, place(op.output, r).position)[c] += errors_[op.output][r][c];
    });
  }

  void forward(Flatten /*kind*/, const Op& op) { values_[op.output].numbers = values_[op.input].numbers; }
  void backward(Flatten /*kind*/, const Op& op) { errors_[op.input].numbers = errors_[op.output].numbers; }

  void forward(Residual /*kind*/, const Op& op) {
    if (Residual::opens(op)) return;
    for_each_unit(op.output, [&](int r, int c) {
      values_[op.output][r][c] = values_[op.skip][row_at(op.skip, op.output, r)][c] + values_[op.input][r][c];
    });
  }

  void backward(Residual /*kind*/, const Op& op) {
    if (!Residual::opens(op)) {
      errors_[op.input] = errors_[op.output];
      return;
    }
    for_each_unit(op.skip,
                  [&](int r, int c) { errors_[op.input][row_at(op.input, op.skip, r)][c] += errors_[op.skip][r][c]; });
  }

  void drop(const Op& op, Matrix<T>& from, Matrix<T>& to) {
    for_each_unit(op.output, [&](int r, int c) {
      const auto [example, position] = place(op.output, r);
      to[r][c] = from[r][c] * mask(op, example, int64_t{position} * to.width + c);
    });
  }

  void forward(Dropout /*kind*/, const Op& op) { drop(op, values_[op.input], values_[op.output]); }
  void backward(Dropout /*kind*/, const Op& op) { drop(op, errors_[op.output], errors_[op.input]); }

  // add(sum, column) adds one term.
  template <class Add>
  static T row_mean(int width, Add add) {
    T sums[16] = {};
    for (int c = 0; c < width; ++c) sums[c % 16] = add(sums[c % 16], c);
    for (int half = 8; half > 0; half /= 2) {
      for (int k = 0; k < half; ++k) sums[k] += sums[k + half];
    }
    return sums[0] / static_cast<T>(width);
  }

  // Keeps each row, normalised, followed by its scale.
  void forward(Norm /*kind*/, const Op& op) {
    const int size = width(op.output);
    kept_[op.index].reset(count(op.output), size + 1);
    for (int r = 0; r < count(op.output); ++r) {
      const T* x = values_[op.input][r];
      T* h = kept_[op.index][r];
      const T mean = op.centres ? row_mean(size, [&](T sum, int c) { return sum + x[c]; }) : 0;
      const T variance = row_mean(size, [&](T sum, int c) { return fma(x[c] - mean, x[c] - mean, sum); });
      h[size] = 1 / sqrt(variance + static_cast<T>(op.eps));
      for (int c = 0; c < size; ++c) {
        h[c] = (x[c] - mean) * h[size];
        values_[op.output][r][c] = fma(h[c], weights(op.weight)[c], op.bias != kAbsent ? weights(op.bias)[c] : T{0});
      }
    }
  }

  void backward(Norm /*kind*/, const Op& op) {
    const int size = width(op.output);
    for (int r = 0; r < count(op.output); ++r) {
      const T* h = kept_[op.index][r];
      const T* dy = errors_[op.output][r];
      const auto g = [&](int c) { return dy[c] * weights(op.weight)[c]; };
      const T mean_g = op.centres ? row_mean(size, [&](T sum, int c) { return sum + g(c); }) : 0;
      const T mean_gh = row_mean(size, [&](T sum, int c) { return fma(g(c), h[c], sum); });
      for (int c = 0; c < size; ++c) {
        errors_[op.input][r][c] = fma(-h[c], mean_gh, g(c) - mean_g) * h[size];
        gradient(op.weight)[c] = fma(dy[c], h[c], gradient(op.weight)[c]);
        if (op.bias != kAbsent) gradient(op.bias)[c] += dy[c];
      }
    }
  }

  // One head's view from one query. Its keys are the positions from 0 to below `keys`.
  struct Query {
    int example;
    int keys;
    int size;
    int64_t first_unit;  // of its dropout mask
    int64_t q;           // where its q, the first k and the first v lie in the input, and its y in the output
    int64_t k;
    int64_t v;
    int64_t y;
    T* p;
  };

  template <class Use>
  void for_each_query(const Op& op, Use use) {
    const int dim = width(op.output);
    const int size = dim / op.heads;
    const int64_t context = net_.context;
    for (int r = 0; r < count(op.output); ++r) {
      const auto [example, position] = place(op.output, r);
      const int64_t row = row_at(op.input, op.output, r);
      const int64_t first = (row - position) * 3 * dim;
      for (int head = 0; head < op.heads; ++head) {
        worker_.spend(12 * context * size);
        const int64_t at = int64_t{head} * size;
        use(Query{example, op.causal ? position + 1 : net_.context, size, (head * context + position) * context,
                  row * 3 * dim + at, first + dim + at, first + int64_t{2} * dim + at, int64_t{r} * dim + at,
                  kept_[op.index][int64_t{r} * op.heads + head]});
      }
    }
  }

  static T dot(const T* a, const T* b, int size) {
    T sum = 0;
    for (int c = 0; c < size; ++c) sum = fma(a[c], b[c], sum);
    return sum;
  }

  static void add_scaled(T factor, const T* from, int size, T* to) {
    for (int c = 0; c < size; ++c) to[c] = fma(factor, from[c], to[c]);
  }

  void forward(Attention /*kind*/, const Op& op) {
    kept_[op.index].reset(int64_t{count(op.output)} * op.heads, net_.context);
    const T* x = values_[op.input][0];
    const int64_t stride = width(op.input);
    for_each_query(op, [&](const Query& at) {
      const auto scale = static_cast<T>(attention_scale(at.size));
      for (int j = 0; j < at.keys; ++j) at.p[j] = dot(x + at.k + j * stride, x + at.q, at.size) * scale;
      const T top = *std::max_element(at.p, at.p + at.keys);
      T sum = 0;
      for (int j = 0; j < at.keys; ++j) sum += at.p[j] = attention_term(at.p[j] - top);
      for (int j = 0; j < at.keys; ++j) {
        at.p[j] *= 1 / sum;
        add_scaled(at.p[j] * mask(op, at.example, at.first_unit + j), x + at.v + j * stride, at.size,
                   values_[op.output][0] + at.y);
      }
    });
  }

  void backward(Attention /*kind*/, const Op& op) {
    const T* x = values_[op.input][0];
    T* dx = errors_[op.input][0];
    const int64_t stride = width(op.input);
    std::vector<T> dp(static_cast<size_t>(net_.context));
    for_each_query(op, [&](const Query& at) {
      const T* dy = errors_[op.output][0] + at.y;
      T expected = 0;
      for (int j = 0; j < at.keys; ++j) {
        const T factor = mask(op, at.example, at.first_unit + j);
        add_scaled(at.p[j] * factor, dy, at.size, dx + at.v + j * stride);
        dp[j] = dot(x + at.v + j * stride, dy, at.size) * factor;
        expected = fma(at.p[j], dp[j], expected);
      }
      for (int j = 0; j < at.keys; ++j) {
        const T ds = at.p[j] * (dp[j] - expected) * static_cast<T>(attention_scale(at.size));
        add_scaled(ds, x + at.q, at.size, dx + at.k + j * stride);
        add_scaled(ds, x + at.k + j * stride, at.size, dx + at.q);
      }
    });
  }

  Network net_;
  const Program& program_;
  Worker& worker_;
  Buffer row_memory_;
  RowList rows_;
  const T* weights_;
  T* gradient_;
  const Data<T>* data_ = nullptr;
  const int64_t* examples_ = nullptr;
  MaskSource masks_{};
  std::vector<Matrix<T>> values_;
  std::vector<Matrix<T>> slopes_;
  std::vector<Matrix<T>> errors_;
  std::vector<Matrix<T>> kept_;  // by each operation
};

}  // namespace oe::reference
