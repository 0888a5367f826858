// The tile kernel: one run at a time, with vectors along its units. Built once for each instruction set and type.
#include "core/expand.h"
#include "cpu/arena.h"
#include "cpu/embedding.h"
#include "cpu/examples.h"
#include "cpu/kernels.h"
#include "cpu/row_loss.h"
#include "cpu/share.h"
#include "cpu/tile_layout.h"

namespace oe::inline OE_TARGET {
namespace {

template <class T>
class TileGroup final : public Group<T> {
  using V = Vector<T>;

 public:
  TileGroup(const GroupShape& shape, Worker& worker)
      : net_(shape.net),
        first_row_(net_.has_bias ? 0 : 1),
        worker_(worker),
        layers_(net_.depth, [&](int index) { return TileLayer<T>(shape, index, worker.crew_size()); }),
        slot_vectors_(place_weights()),
        parameters_(shape, slot_vectors_, shape.accumulates),
        embedding_(shape, parameters_),
        signals_([&](auto take) { place_signals(shape.capacity, take); }) {
    for (const TileLayer<T>& layer : layers_) {
      for (int e = 0; e < shape.capacity; ++e) scalars(layer.in.values)[e][-1] = 1;
    }
  }

  void load(Slot slot, const T* const* flats) override {
    if (flats[0] == nullptr) return;
    embedding_.load(slot, flats[0]);
    for_each_panel([&](const TileLayer<T>& layer, int panel) {
      layer.pack(panel, flats[0], net_.has_bias, parameters_.at(slot));
    });
  }

  void store(Slot slot, T* const* flats) override {
    if (flats[0] == nullptr) return;
    embedding_.store(slot, flats[0]);
    for_each_panel([&](const TileLayer<T>& layer, int panel) {
      layer.unpack(panel, parameters_.at(slot), net_.has_bias, flats[0]);
    });
  }

  void clear(Slot slot) override {
    embedding_.clear(slot);
    parameters_.clear(slot);
  }

  void set_loss(Loss loss) override { net_.loss = loss; }

  void set_update(int /*lane*/, const Update<T>& update) override {
    set_fields(parameters_.update, update, [](V& field, T value) { field = splat<V>(value); });
  }

  void step(const Data<T>& data, const Block<T>& block, Totals& totals) override {
    learn(Learn::kNow, data, block, totals);
    if (embeds()) embedding_.update_after(data, block.examples, block.most);
  }

  void accumulate(const Data<T>& data, const Block<T>& block, Totals& totals) override {
    learn(Learn::kLater, data, block, totals);
  }

  void apply_accumulated() override {
    parameters_.update_from(parameters_.at(Slot::kGradient), parameters_.weights(), slot_vectors_);
    if (embeds()) embedding_.update_all();
  }

  void score(const Data<T>& data, const Block<T>& block, bool count_right, Totals& totals) override {
    forward(data, block);
    const RowLoss<T> loss = loss_on(data, totals);
    if (count_right) loss.add_right_answers(block.examples, block.most, totals.right[0]);
    loss.template add_losses<false>(block.examples, block.most, 1, totals.loss[0]);
  }

  void predict(const Data<T>& data, const Block<T>& block, T* const* outputs) override {
    forward(data, block);
    for (int64_t e = 0; e < block.most; ++e) {
      memcpy(outputs[0] + e * net_.outputs, outputs_[e], static_cast<size_t>(net_.outputs) * sizeof(T));
    }
  }

 private:
  [[nodiscard]] bool embeds() const { return net_.vocabulary != 0; }

  int64_t place_weights() {
    int64_t vectors = 0;
    for (TileLayer<T>& layer : layers_) {
      layer.offset = vectors;
      vectors += layer.panel_rows * vectors_for<T>(layer.outputs);
    }
    return vectors;
  }

  template <class Take>
  void place_signals(int capacity, Take take) {
    const auto rows = [&](int count, int vectors) {
      return Rows<V>{take(count * row_stride(vectors)), row_stride(vectors)};
    };
    int widest = 0;
    for (int index = 0; index < net_.depth; ++index) {
      TileLayer<T>& layer = layers_[index];
      const int vectors = vectors_for<T>(layer.inputs);
      layer.in.activation = index == 0 ? kNoActivation : net_.activation;
      layer.in.values = rows(capacity, vectors + (index == 0 && embeds() ? 2 : 1));  // room for the 1 and for overruns
      if (layer.in.keeps_slopes()) layer.in.slopes = rows(capacity, vectors);
      if (index > 0) layers_[index - 1].out = layer.in;
      if (layer.strips.count == 0) continue;
      widest = greater(widest, vectors);
      strip_vectors_ = greater(strip_vectors_, row_stride(layer.strips.width(0) * (layer.outputs + kMostAtOnce<T>)));
    }
    outputs_ = rows(round_up(capacity, kLanes<T>), vectors_for<T>(net_.outputs));
    layers_[net_.depth - 1].out = {kNoActivation, outputs_, {}};
    loss_terms_ = rows(kLanes<T>, vectors_for<T>(net_.outputs));
    for (V*& errors : errors_) errors = take(capacity * row_stride(widest));
    strips_ = take(strip_vectors_ * worker_.crew_size());
  }

  RowLoss<T> loss_on(const Data<T>& data, Totals& totals) const {
    if (embeds() && embedding_.is_spoiled()) totals.loss[0] = canonical_nan<double>();
    return {net_, data, outputs_, loss_terms_};
  }

  // Each row starts at the constant 1, if there is a bias.
  [[nodiscard]] Rows<T> inputs_of(const TileLayer<T>& layer) const {
    return scalars(layer.in.values).from_column(first_row_ - 1);
  }

  [[nodiscard]] Rows<V> weights_of(const TileLayer<T>& layer, int panel) const {
    return layer.panel(parameters_.weights(), panel).from_row(first_row_);
  }

  static int64_t operations(int examples, int depth, const Panels& panels) {
    return int64_t{2} * kLanes<T> * panels.narrow_width * (examples + 2) * depth;
  }

  template <class Body>
  void for_each_panel(Body body) {
    for (const TileLayer<T>& layer : layers_) {
      share(worker_, layer.panels.count, operations(8, layer.inputs, layer.panels),
            [&](int panel, int) { body(layer, panel); });
    }
  }

  void forward(const Data<T>& data, const Block<T>& block) {
    const int count = block.most;
    for (int e = 0; e < count; ++e) {
      const int64_t row = block.examples[e] * data.x_stride;
      V* inputs = layers_[0].in.values[e];
      embeds() ? embedding_.look_up(data.tokens + row, scalars(inputs))
               : copy_padded(data.features + row, net_.inputs, inputs);
    }
    for (const TileLayer<T>& layer : layers_) {
      const int depth = layer.inputs + 1 - first_row_;
      share(worker_, layer.panels.count, operations(count, depth, layer.panels), [&](int panel, int) {
        forward_product(count, layer.panels.start(panel), layer.panels.width(panel), depth, along(inputs_of(layer)),
                        down(weights_of(layer, panel)), layer.out);
      });
    }
  }

  void learn(Learn when, const Data<T>& data, const Block<T>& block, Totals& totals) {
    const int count = block.most;
    forward(data, block);
    loss_on(data, totals).template add_losses<true>(block.examples, count, block.error_scale[0], totals.loss[0]);
    prefetch_examples(net_, data, block.upcoming, count);
    Rows<V> errors = outputs_;
    for (int index = net_.depth - 1; index >= 0; --index) {
      const TileLayer<T>& layer = layers_[index];
      const Rows<V> input_errors{errors_[index % 2], row_stride(vectors_for<T>(layer.inputs))};
      backward(layer, count, errors, input_errors);
      update(when, layer, count, errors);
      errors = input_errors;
    }
    for (int e = 0; e < count && embeds(); ++e) {
      embedding_.add_gradient(data.tokens + block.examples[e] * data.x_stride, scalars(errors[e]));
    }
  }

  void backward(const TileLayer<T>& layer, int count, Rows<V> errors, Rows<V> input_errors) {
    share(worker_, layer.strips.count, operations(count, layer.outputs, layer.strips), [&](int strip, int member) {
      const int width = layer.strips.width(strip);
      const Rows<V> transposed{strips_ + member * strip_vectors_, width};
      layer.transpose_strip(parameters_.weights(), strip, transposed.data);
      backward_product(count, layer.strips.start(strip), width, layer.outputs, along(scalars(errors)), down(transposed),
                       layer.in, input_errors);
    });
  }

  void update(Learn when, const TileLayer<T>& layer, int count, Rows<V> errors) {
    const int rows = layer.inputs + 1 - first_row_;
    share(worker_, layer.panels.count, operations(count, rows, layer.panels), [&](int panel, int) {
      gradient_product(when, rows, layer.panels.width(panel), count, down(inputs_of(layer)),
                       down(errors.from_column(layer.panels.start(panel))), parameters_, weights_of(layer, panel));
    });
  }

  Network net_;
  int first_row_;  // of a panel that counts
  Worker& worker_;
  Array<TileLayer<T>> layers_;
  int64_t slot_vectors_;
  Parameters<V> parameters_;
  Embedding<T> embedding_;
  Rows<V> outputs_{};  // the loss turns them into their errors
  Rows<V> loss_terms_{};
  V* errors_[2] = {};  // of the even and the odd layers' inputs
  V* strips_ = nullptr;
  int64_t strip_vectors_ = 0;  // for each member of the crew
  Arena<V> signals_;
};

template <class T>
double tile_cycles(const GroupShape& shape) {
  constexpr double kCyclesPerStep = 250;
  constexpr double kCyclesPerLayer = 100;
  constexpr double kCyclesPerExample = 30;
  double cycles = kCyclesPerStep + kCyclesPerExample * shape.batch;
  for (int index = 0; index < shape.net.depth; ++index)
    cycles += kCyclesPerLayer + TileLayer<T>(shape, index, 1).cycles;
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
