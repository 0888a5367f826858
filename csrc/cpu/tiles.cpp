// The tile kernel: one run at a time, with vectors along its units. It runs every operation. Built once for each
// instruction set and type.
#include "core/expand.h"
#include "cpu/examples.h"
#include "cpu/hidden_matrices.h"
#include "cpu/kernels.h"
#include "cpu/row_loss.h"
#include "cpu/sparse_block.h"
#include "cpu/sparse_row.h"
#include "cpu/tables.h"
#include "cpu/tile_layout.h"
#include "host/workspace.h"

namespace oe::inline OE_TARGET {
namespace {

template <class T>
class TileGroup final : public Group<T>, public Workspace<Vector<T>> {
  using Base = Workspace<Vector<T>>;
  using Base::net_;
  using Base::outputs;
  using Base::program_;

 public:
  using V = Vector<T>;
  using Base::count;
  using Base::share;

  TileGroup(const GroupShape& shape, Worker& worker)
      : Base(shape.net, shape.capacity, worker),
        layers_(program_.ops.count,
                [&](int index) { return TileLayer<T>(shape, program_.ops[index], worker.crew_size()); }),
        section_vectors_(place_weights()),
        parameters_(shape, section_vectors_, shape.accumulates),
        tables_(shape, parameters_),
        accumulates_(shape.accumulates),
        whole_step_(shape),
        hidden_(shape, worker),
        linear_of_(program_.tensors.count, [](int) { return kAbsent; }),
        sparse_(program_.ops.count, [](int) { return SparseRow<T>(); }),
        memory_([&](auto take) { place_scratch(shape, take); }) {
    for (const Op& op : program_.ops) {
      if (!is_a<Linear>(op)) continue;
      linear_of_[op.weight] = op.index;
      if (op.bias != kAbsent) linear_of_[op.bias] = op.index;
      layers_[op.index].in = units_of(op.input);
      layers_[op.index].out = units_of(op.output);
      for (int r = 0; r < most_rows_of(net_, op.input, shape.capacity); ++r) *this->values(op.input).at(r, -1) = 1;
    }
  }

  void load(Section section, const T* const* flats) override {
    if (flats[0] == nullptr) return;
    tables_.load(section, flats[0]);
    for (SparseRow<T>& row : sparse_) row.forget_weights();
    for_each_panel([&](const TileLayer<T>& layer, int panel) { layer.pack(panel, flats[0], parameters_.at(section)); });
  }

  void store(Section section, T* const* flats) override {
    if (flats[0] == nullptr) return;
    tables_.store(section, flats[0]);
    for_each_panel(
        [&](const TileLayer<T>& layer, int panel) { layer.unpack(panel, parameters_.at(section), flats[0]); });
  }

  // A few rows at a time from every panel, so that the tape, which is beyond the caches, is written front to back.
  void store_sheets(Section section, const Sheets& layout, T* sheets) override {
    constexpr int kRows = 8;
    constexpr int kAhead = 4096 / sizeof(T);
    for (int tensor = 0; tensor < layout.each.count; ++tensor) {
      const Sheet& sheet = layout.each[tensor];
      for (int top = 0; top < sheet.rows; top += kRows) {
        for_each_stretch(tensor, [&](const Stretch<V>& stretch) OE_INLINE_LAMBDA {
          const Rows<V> from{stretch.sections->at(section) + (stretch.weights - stretch.sections->weights()),
                             stretch.width};
          const Grid<V> to{sheets + sheet.offset + stretch.first * kLanes<T>, sheet.stride};
          const int columns = lesser(stretch.width * kLanes<T>, sheet.columns - stretch.first * kLanes<T>);
          for (int r = top; r < lesser(top + kRows, sheet.rows); ++r) {
            to.fill_exactly(r, columns, [&](int c) OE_INLINE_LAMBDA {
              __builtin_prefetch(to.at(r, c) + kAhead, 1, 2);
              return *in_register(from[r] + c / kLanes<T>);
            });
          }
        });
      }
    }
    this->worker_.spend(16 * layout.size);
  }

  void clear(Section section) override {
    tables_.clear(section);
    parameters_.clear(section);
  }

  void set_loss(Loss loss) override { net_.loss = loss; }

  void set_update(int /*lane*/, int group, const Update<T>& update) override {
    set_fields(accumulates_ ? whole_step_.update(group) : parameters_.update, update,
               [](V& field, T value) { field = splat<V>(value); });
  }

  void restrain(int /*lane*/, const Optimizer& optimizer, int64_t run) override {
    if (whole_step_.restrain(0, optimizer, run)) clear(Section::kGradient);
    hidden_.set_run(optimizer, run);
  }

  void step(const Data<T>& data, const Block<T>& block, Totals& totals) override {
    learn(Learn::kNow, data, block, totals);
    if (tables_.any()) tables_.update_after(data, block.examples, block.most);
  }

  void accumulate(const Data<T>& data, const Block<T>& block, Totals& totals) override {
    learn(Learn::kLater, data, block, totals);
  }

  void apply_accumulated() override {
    const V factor = whole_step_.prepare([&](int tensor, auto use) { for_each_stretch(tensor, use); });
    for (const Op& op : program_.ops) {
      if (!is_a<Linear>(op)) continue;
      const TileLayer<T>& layer = layers_[op.index];
      const bool moves_matrix = whole_step_.learns(op.weight);
      if (moves_matrix && hidden_.include(op.weight))
        hidden_.move(layer, parameters_, whole_step_.update_of(op.weight), factor[0]);
      share(layer.panels.count, operations(8, layer.inputs, layer.panels), [&](int panel, int) {
        if (whole_step_.learns(op.bias)) whole_step_.apply(stretch_of(op.bias, panel), factor);
        if (moves_matrix && !hidden_.include(op.weight)) whole_step_.apply(stretch_of(op.weight, panel), factor);
      });
    }
    tables_.apply(whole_step_, factor);
  }

  void score(const Data<T>& data, const Block<T>& block, bool count_right, Totals& totals) override {
    if (!forward(data, block)) return;
    const Data<T> targets = RowList::by_row(data);
    const RowLoss<T> loss = loss_on(targets, block, totals);
    if (count_right) loss.add_right_answers(this->target_indices(), count(outputs()), totals.right[0]);
    take_losses<false>(loss, 1, nullptr);
    for (int row = 0; row < count(outputs()); ++row) {
      totals.loss[0] += row_losses_[row];
      if (block.each_loss[0] != nullptr) block.each_loss[0][this->place(outputs(), row).example] += row_losses_[row];
    }
  }

  void predict(const Data<T>& data, const Block<T>& block, T* const* to) override {
    forward(data, block);
    for (int64_t r = 0; r < count(outputs()); ++r) {
      memcpy(to[0] + r * net_.outputs, this->values(outputs()).at(r, 0), sizeof(T) * net_.outputs);
    }
  }

  [[nodiscard]] OE_INLINE Grid<V> weights(int tensor) const { return tables_.at(Section::kWeights, tensor); }
  [[nodiscard]] OE_INLINE Grid<V> gradient(int tensor) const { return tables_.at(Section::kGradient, tensor); }

  [[nodiscard]] OE_INLINE bool adds_in_product(const Op& op) const {
    return is_a<Residual>(op) && !Residual::opens(op) && is_a<Linear>(program_.ops[op.index - 1]) &&
           count(op.skip) == count(op.output);
  }

  OE_INLINE void linear_forward(const Op& op) {
    const TileLayer<T>& layer = layers_[op.index];
    const int rows = count(op.output);
    SparseRow<T>& sparse = sparse_[op.index];
    const bool skips_zeros = sparse.skips_forward(layer, rows);
    const bool is_listed = op.index == 0 && sparse_features_.list(layer, rows);
    if (op.index + 1 < program_.ops.count && adds_in_product(program_.ops[op.index + 1])) {
      return forward_with_skip(layer, rows, program_.ops[op.index + 1]);
    }
    if (skips_zeros) {
      return share(layer.panels.count, operations(1, layer.depth, layer.panels), [&](int panel, int) {
        forward_product(1, layer.panels.start(panel), layer.panels.width(panel), sparse.count(),
                        sparse.of(layer.input_rows()), down(weights_of(layer, panel)), layer.out);
      });
    }
    share(layer.panels.count, operations(rows, layer.depth, layer.panels), [&](int panel, int) {
      if (is_listed && sparse_features_.forward(layer, rows, panel, weights_of(layer, panel))) return;
      forward_product(rows, layer.panels.start(panel), layer.panels.width(panel), layer.depth,
                      along(layer.input_rows()), down(weights_of(layer, panel)), layer.out);
    });
  }

  OE_INLINE void linear_backward(const Op& op) {
    const TileLayer<T>& layer = layers_[op.index];
    const int rows = count(op.output);
    const Rows<V> errors = as_rows(this->errors(op.output));
    const int strips = op.index > whole_step_.first_learning_op() ? layer.strips.count : 0;
    share(strips, operations(rows, layer.outputs, layer.strips), [&](int strip, int member) {
      const int width = layer.strips.width(strip);
      const Rows<V> transposed{strips_ + member * strip_vectors_, width};
      layer.transpose_strip(parameters_.weights(), strip, transposed.data);
      backward_product(rows, layer.strips.start(strip), width, layer.outputs, along(scalars(errors)), down(transposed),
                       layer.in, as_rows(this->errors(op.input)));
    });
    if (!whole_step_.learns(op)) return;
    if (SparseRow<T>& sparse = sparse_[op.index];
        sparse.skips_update(layer, rows, errors.data, parameters_.update.rate[0])) {
      return share(layer.panels.count, operations(1, layer.depth, layer.panels), [&](int panel, int) {
        sparse.update(parameters_.update, layer.input_rows().data, errors.data + layer.panels.start(panel),
                      weights_of(layer, panel));
      });
    }
    const bool is_listed = op.index == 0 && sparse_features_.is_listed() && whole_step_.learns(op.weight);
    share(layer.panels.count, operations(rows, layer.depth, layer.panels), [&](int panel, int member) {
      const Rows<V> own = errors.from_column(layer.panels.start(panel));
      if (is_listed && sparse_features_.learn(when_, layer, rows, own, parameters_, weights_of(layer, panel), member))
        return;
      gradient_product(when_, whole_step_.learns(op.weight) ? layer.depth : 1, layer.panels.width(panel), rows,
                       down(layer.input_rows()), down(own), parameters_, weights_of(layer, panel));
    });
  }

 private:
  int64_t place_weights() {
    int64_t vectors = 0;
    for (TileLayer<T>& layer : layers_) {
      layer.offset = vectors;
      vectors += layer.panel_rows * vectors_for<T>(layer.outputs);
    }
    return vectors;
  }

  template <class Take>
  void place_scratch(const GroupShape& shape, Take take) {
    for (int index = 0; index < program_.ops.count; ++index) {
      if (!is_a<Linear>(program_.ops[index]) || !SparseRow<T>::suits(shape, layers_[index])) continue;
      sparse_[index] = SparseRow<T>(reinterpret_cast<int*>(take(vectors_for<T>(layers_[index].depth) + 1)));
    }
    if (is_a<Linear>(program_.ops[0])) sparse_features_ = {layers_[0], shape.capacity, this->crew_size(), take};
    for (const TileLayer<T>& layer : layers_) {
      if (layer.strips.count == 0) continue;
      strip_vectors_ = greater(strip_vectors_, row_stride<V>(layer.strips.width(0) * (layer.outputs + kMostAtOnce<T>)));
    }
    const int64_t stride = row_stride<V>(vectors_for<T>(net_.outputs));
    loss_terms_ = {take(kLanes<T> * stride * this->crew_size()), stride};
    strips_ = take(strip_vectors_ * this->crew_size());
    row_weights_ = scalars(take(vectors_for<T>(most_rows_of(net_, outputs(), shape.capacity))));
    row_losses_ = scalars(take(vectors_for<T>(most_rows_of(net_, outputs(), shape.capacity))));
  }

  [[nodiscard]] Units<V> units_of(int value) const {
    return {program_.values[value].activation, as_rows(this->values(value)), as_rows(this->slopes(value))};
  }

  RowLoss<T> loss_on(const Data<T>& targets, const Block<T>& block, Totals& totals) const {
    if (tables_.any() && tables_.is_spoiled()) totals.loss[0] = canonical_nan<double>();
    return {net_, targets, smoothing_in(block), as_rows(this->values(outputs()))};
  }

  // Into row_losses_. `weights` is null, or has a factor for each row.
  template <bool kErrors>
  OE_INLINE void take_losses(const RowLoss<T>& loss, T error_scale, const T* weights) {
    const int rows = count(outputs());
    share(vectors_for<T>(rows), int64_t{100} * kLanes<T> * net_.outputs, [&](int stretch, int member) {
      const int first = stretch * kLanes<T>;
      const V factors = weights != nullptr ? load_unaligned(weights + first) : constant<V>(1);
      const V losses = loss.template take<kErrors>(this->target_indices(), first, lesser(kLanes<T>, rows - first),
                                                   error_scale * factors, loss_terms_.from_row(member * kLanes<T>));
      store_unaligned(row_losses_ + first, factors * losses);
    });
  }

  // Null if all are 1.
  const T* weights_by_row(const Block<T>& block) {
    if (block.example_weights[0] == nullptr) return nullptr;
    for (int r = 0; r < count(outputs()); ++r)
      row_weights_[r] = block.example_weights[0][block.examples[this->place(outputs(), r).example]];
    return row_weights_;
  }

  template <class Use>
  OE_INLINE void for_each_stretch(int tensor, Use use) const {
    if (linear_of_[tensor] == kAbsent) return use(tables_.stretch_of(tensor));
    for (int panel = 0; panel < layers_[linear_of_[tensor]].panels.count; ++panel) use(stretch_of(tensor, panel));
  }

  [[nodiscard]] Stretch<V> stretch_of(int tensor, int panel) const {
    const TileLayer<T>& layer = layers_[linear_of_[tensor]];
    const bool is_bias = !is_matrix(program_.tensors[tensor]);
    const Rows<V> rows = layer.panel(parameters_.weights(), panel);
    return {tensor,
            &parameters_,
            rows[is_bias ? 0 : 1],
            is_bias ? 1 : layer.inputs,
            layer.panels.width(panel),
            layer.panels.start(panel),
            layer.outputs};
  }

  [[nodiscard]] OE_INLINE Rows<V> weights_of(const TileLayer<T>& layer, int panel) const {
    return layer.panel(parameters_.weights(), panel).from_row(layer.first_row);
  }

  static int64_t operations(int rows, int depth, const Panels& panels) {
    return int64_t{2} * kLanes<T> * panels.narrow_width * (rows + 2) * depth;
  }

  template <class Body>
  void for_each_panel(Body body) {
    for (const TileLayer<T>& layer : layers_) {
      share(layer.panels.count, operations(8, layer.inputs, layer.panels), [&](int panel, int) { body(layer, panel); });
    }
  }

  void forward_with_skip(const TileLayer<T>& layer, int rows, const Op& closing) {
    share(layer.panels.count, operations(rows, layer.depth, layer.panels), [&](int panel, int) {
      const auto columns = [&](int value) {
        return as_rows(this->values(value)).from_column(layer.panels.start(panel));
      };
      product(rows, layer.panels.width(panel), layer.depth, along(layer.input_rows()), down(weights_of(layer, panel)),
              EmitTo<V, Emit::kPlusSkip>{columns(closing.output), columns(closing.skip)});
    });
  }

  bool forward(const Data<T>& data, const Block<T>& block) {
    if (!this->begin_block(data, block.examples, block.most, block.masks)) return false;
    walk_forward(program_, *this);
    return true;
  }

  void learn(Learn when, const Data<T>& data, const Block<T>& block, Totals& totals) {
    if (!forward(data, block)) return;
    const Data<T> targets = RowList::by_row(data);
    take_losses<true>(loss_on(targets, block, totals), block.error_scale[0], weights_by_row(block));
    double total = totals.loss[0];
    for (int row = 0, rows = count(outputs()); row < rows; ++row) total += row_losses_[row];
    totals.loss[0] = total;
    prefetch_examples(net_, data, block.upcoming, block.most);
    when_ = when;
    walk_backward(program_, *this, whole_step_.first_learning_op());
  }

  Array<TileLayer<T>> layers_;  // one for each operation; empty unless that is linear
  int64_t section_vectors_;
  Parameters<V> parameters_;
  Tables<T> tables_;
  bool accumulates_;
  WholeStep<V, false> whole_step_;
  HiddenMatrices<T> hidden_;
  Array<int> linear_of_;  // the operation of each tensor that is in a product
  Array<SparseRow<T>> sparse_;
  SparseBlock<T> sparse_features_;
  Learn when_ = Learn::kNow;
  T* row_weights_ = nullptr;
  T* row_losses_ = nullptr;
  Rows<V> loss_terms_{};
  V* strips_ = nullptr;
  int64_t strip_vectors_ = 0;  // for each member of the crew
  Arena<V> memory_;
};

template <class T>
double tile_cycles(const GroupShape& shape, int crew_size) {
  constexpr double kCyclesPerStep = 250;
  constexpr double kCyclesPerOperation = 100;
  constexpr double kCyclesPerExample = 30;
  constexpr double kCyclesPerLineBetweenCores = 12;
  double cycles = kCyclesPerStep + kCyclesPerExample * shape.batch;
  for (const Op& op : shape.net.program->ops) {
    const TileLayer<T> layer(shape, op, crew_size);
    cycles += kCyclesPerOperation + layer.cycles;
    if (crew_size == 1 || !is_a<Linear>(op)) continue;
    const double numbers =
        static_cast<double>(most_rows_of(shape.net, op.output, shape.batch)) * (layer.inputs + layer.outputs);
    cycles += kCyclesPerLineBetweenCores * numbers * sizeof(T) / kCacheLineBytes;
  }
  return cycles;
}

}  // namespace

template <class T>
CpuKernel<T> tile_kernel() {
  const auto create = [](const GroupShape& shape, Worker& worker) -> Group<T>* {
    return new TileGroup<T>(shape, worker);
  };
  return {{1, create, expand_slots}, tile_cycles<T>};
}

template CpuKernel<OE_SCALAR> tile_kernel();

}  // namespace oe::inline OE_TARGET
