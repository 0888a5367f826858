// The lane kernel: one run in each SIMD lane, for networks too small to fill vectors of their own. Every number of
// the scalar algorithm becomes a vector. It runs only linear operations and their activations. Built once for each
// instruction set and type.
#include "core/expand.h"
#include "core/loss.h"
#include "core/walk.h"
#include "cpu/examples.h"
#include "cpu/kernels.h"
#include "cpu/lane_examples.h"
#include "cpu/lane_sweeps.h"
#include "cpu/transpose.h"
#include "cpu/whole_step.h"
#include "host/arena.h"

namespace oe::inline OE_TARGET {
namespace {

template <class T>
class LaneGroup final : public Group<T> {
  using V = Vector<T>;
  using Layer = LaneLayer<V>;

 public:
  template <class Kind>
  static constexpr bool kRuns = std::is_same_v<Kind, Linear>;

  LaneGroup(const GroupShape& shape, Worker& worker)
      : net_(shape.net),
        program_(*net_.program),
        worker_(worker),
        layers_(program_.ops.count, [&](int index) { return Layer(shape, index); }),
        section_vectors_(place_weights()),
        places_(static_cast<int>(net_.params), [](int) { return 0; }),
        parameters_(shape, section_vectors_, shape.accumulates),
        accumulates_(shape.accumulates),
        whole_step_(shape),
        stretches_(program_.tensors.count, [](int) { return Stretch<V>{}; }),
        signals_([&](auto take) { place_signals(signal_rows(shape), take); }),
        sweeps_(layers_, parameters_) {
    for (const Op& op : program_.ops) {
      const Layer& layer = layers_[op.index];
      const Rows<V> weights = layer.panel(parameters_.weights(), 0);  // all of them, if it accumulates
      stretches_[op.weight] = {op.weight, &parameters_, weights[1], layer.inputs, layer.outputs, 0, layer.outputs};
      if (layer.has_bias) stretches_[op.bias] = {op.bias, &parameters_, weights[0], 1, layer.outputs, 0, layer.outputs};
      layer.list_places(places_.begin());
      for (int e = 0; e < signal_rows(shape); ++e) layer.in.values[e][-1] = constant<V>(1);
    }
  }

  void load(Section section, const T* const* flats) override {
    const T* any = nullptr;
    for (int lane = 0; lane < kLanes<T>; ++lane) any = flats[lane] != nullptr ? flats[lane] : any;
    if (any == nullptr) return;
    sweeps_.settle();
    const T* rows[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; ++lane) rows[lane] = flats[lane] != nullptr ? flats[lane] : any;
    const auto is_given = from_lanes<T>([&](int lane) { return static_cast<T>(flats[lane] != nullptr); }) > T{0};
    V* to = parameters_.at(section);
    for_each_column<T>(
        static_cast<int>(net_.params), [&](int lane) OE_INLINE_LAMBDA { return rows[lane]; },
        [&](int index, V column) OE_INLINE_LAMBDA { to[places_[index]] = is_given ? column : to[places_[index]]; });
  }

  void store(Section section, T* const* flats) override {
    sweeps_.settle();
    const V* from = parameters_.at(section);
    int first = 0;
    for (; first + kLanes<T> <= net_.params; first += kLanes<T>) {
      for_each_column<T>(
          kLanes<T>, [&](int k) OE_INLINE_LAMBDA { return scalars(from + places_[first + k]); },
          [&](int lane, V weights) OE_INLINE_LAMBDA {
            if (flats[lane] != nullptr) store_unaligned(flats[lane] + first, weights);
          });
    }
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      if (flats[lane] == nullptr) continue;
      for (int index = first; index < net_.params; ++index) flats[lane][index] = scalars(from + places_[index])[lane];
    }
  }

  void clear(Section section) override {
    sweeps_.settle();
    parameters_.clear(section);
  }

  void set_loss(Loss loss) override { net_.loss = loss; }

  void set_update(int lane, int group, const Update<T>& update) override {
    sweeps_.note_new_update();
    Update<V>& lanes = accumulates_ ? whole_step_.update(group) : parameters_.update;
    if (lane == kEveryLane) return set_fields(lanes, update, [](V& field, T value) { field = splat<V>(value); });
    set_fields(lanes, update, [&](V& field, T value) { scalars(&field)[lane] = value; });
  }

  void restrain(int lane, const Optimizer& optimizer, int64_t run) override {
    if (whole_step_.restrain(lane, optimizer, run)) clear(Section::kGradient);
  }

  void step(const Data<T>& data, const Block<T>& block, Totals& totals) override {
    layers_[0].is_online ? learn_from_one(data, block, totals) : learn(Learn::kNow, data, block, totals);
  }

  void accumulate(const Data<T>& data, const Block<T>& block, Totals& totals) override {
    learn(Learn::kLater, data, block, totals);
  }

  void apply_accumulated() override {
    const V factor = whole_step_.prepare([&](int tensor, auto use) { use(stretches_[tensor]); });
    for (const Stretch<V>& stretch : stretches_) {
      if (whole_step_.learns(stretch.tensor)) whole_step_.apply(stretch, factor);
    }
  }

  void score(const Data<T>& data, const Block<T>& block, bool count_right, Totals& totals) override {
    forward_only(data, block);
    for (int e = 0; e < block.most; ++e) {
      const ExampleTarget<T> shared(data, block.examples[e]);
      const auto target = [&](int output) OE_INLINE_LAMBDA { return splat<V>(shared(output)); };
      if (count_right) add(right_answers<V>(net_, outputs_[e], target), totals.right);
      const V losses = loss_and_errors(net_, outputs_[e], target, V{});
      add(losses, totals.loss);
      for (int lane = 0; lane < kLanes<T> && block.each_loss[lane] != nullptr; ++lane)
        block.each_loss[lane][e] += losses[lane];
    }
  }

  void predict(const Data<T>& data, const Block<T>& block, T* const* outputs) override {
    forward_only(data, block);
    for (int lane = 0; lane < kLanes<T> && outputs[lane] != nullptr; ++lane) {
      T* out = outputs[lane];
      for (int e = 0; e < block.most; ++e) {
        for (int o = 0; o < net_.outputs; ++o) *out++ = scalars(outputs_[e] + o)[lane];
      }
    }
  }

  OE_INLINE void linear_forward(const Op& op) {
    const Layer& layer = layers_[op.index];
    const int count = count_;
    for (int panel = 0; panel < layer.forward.count; ++panel) {
      forward_product(count, layer.forward.start(panel), layer.forward.width(panel), layer.depth,
                      along(layer.inputs_from(0)),
                      down(layer.panel(parameters_.weights(), panel).from_row(layer.first_row)), layer.out);
    }
    worker_.spend(int64_t{6} * kLanes<T> * (count + 2) * layer.depth * layer.outputs);
  }

  void linear_backward(const Op& op) const {
    const int index = op.index;
    const Layer& layer = layers_[index];
    const Rows<V> weights = layer.panel(parameters_.weights(), 0);
    for (int panel = 0; panel < layer.backward.count && index > whole_step_.first_learning_op(); ++panel) {
      const int first = layer.backward.start(panel);
      backward_product(count_, first, layer.backward.width(panel), layer.outputs, along(layer.errors),
                       along(weights.from_row(1 + first)), layer.in, layers_[index - 1].errors);
    }
    for (int panel = 0; panel < layer.gradient.count && whole_step_.learns(op); ++panel) {
      const int first = layer.gradient.start(panel);
      gradient_product(when_, whole_step_.learns(op.weight) ? layer.depth : 1, layer.gradient.width(panel), count_,
                       down(layer.inputs_from(0)), down(layer.errors.from_column(first)), parameters_,
                       weights.from_row(layer.first_row).from_column(first));
    }
  }

 private:
  static int signal_rows(const GroupShape& shape) { return greater(shape.capacity, 2); }

  int64_t place_weights() {
    int64_t vectors = 0;
    for (Layer& layer : layers_) {
      layer.offset = vectors;
      vectors += (1 + int64_t{layer.inputs}) * layer.outputs;
    }
    return vectors + Layer::kChains * kMostColumns;
  }

  template <class Take>
  void place_signals(int capacity, Take take) {
    const auto rows = [&](int64_t vectors) {
      return Rows<V>{take(capacity * (vectors | 1) + Layer::kChains), vectors | 1};
    };
    for (int index = 0; index < program_.ops.count; ++index) {
      Layer& layer = layers_[index];
      layer.in = {program_.values[program_.ops[index].input].activation, rows(layer.inputs + 1), {}};
      if (layer.in.keeps_slopes()) layer.in.slopes = rows(layer.inputs);
      if (index > 0) layers_[index - 1].out = layer.in;
      layer.errors = rows(layer.outputs);
    }
    outputs_ = layers_[program_.ops.count - 1].errors;
    layers_[program_.ops.count - 1].out = {kAbsent, outputs_, {}};
    targets_ = rows(net_.outputs);
  }

  static OE_INLINE void add(V values, double* totals) {
    for (int lane = 0; lane < kLanes<T>; ++lane) totals[lane] += values[lane];
  }

  OE_INLINE void gather_features(const Data<T>& data, const LaneExamples<T>& examples, V* to) const {
    examples.gather(data.features, data.x_stride, net_.inputs, to);
  }

  OE_INLINE void gather_targets(const Data<T>& data, const LaneExamples<T>& examples, V* to) const {
    if (data.labels == nullptr) return examples.gather(data.targets, data.y_stride, net_.outputs, to);
    const auto labels = examples.labels(data.labels, data.y_stride);
    for (int o = 0; o < net_.outputs; ++o) to[o] = labels == static_cast<BitsOf<T>>(o) ? constant<V>(1) : V{};
  }

  void forward_only(const Data<T>& data, const Block<T>& block) {
    sweeps_.settle();
    for (int e = 0; e < block.most; ++e) {
      if (block.lane_stride != 0) {
        gather_features(data, {block, e}, layers_[0].in.values[e]);
        continue;
      }
      const T* features = data.features + block.examples[e] * data.x_stride;
      for (int i = 0; i < net_.inputs; ++i) layers_[0].in.values[e][i] = splat<V>(features[i]);
    }
    forward(block.most);
  }

  void forward(int count) {
    count_ = count;
    walk_forward(program_, *this);
  }

  // Makes a row add nothing to the gradient of the lanes that have no example in it.
  template <class Mask>
  void clear_gaps(int e, Mask is_present) const {
    const auto clear = [&](V* row, int count) {
      for (int k = 0; k < count; ++k) row[k] = is_present ? row[k] : V{};
    };
    clear(outputs_[e], net_.outputs);
    for (const Layer& layer : layers_) {
      clear(layer.in.values[e + sweeps_.turn()], layer.inputs);
      if (layer.in.keeps_slopes()) clear(layer.in.slopes[e], layer.inputs);
    }
  }

  void smooth(const Block<T>& block, V* targets) const {
    const Smoothing<V> smoothed{load_unaligned(block.kept), load_unaligned(block.spread)};
    for (int o = 0; o < net_.outputs; ++o) targets[o] = smoothed(targets[o]);
  }

  static __attribute__((noinline)) V weights_of(const Block<T>& block, int e) {
    return from_lanes<T>([&](int lane) OE_INLINE_LAMBDA {
      return block.example_weights[lane][e < block.count[lane] ? block.examples[lane * block.lane_stride + e] : 0];
    });
  }

  void add_losses(const Block<T>& block, Totals& totals) const {
    for (int e = 0; e < block.most; ++e) {
      V* targets = targets_[e];
      const auto target = [targets](int output) OE_INLINE_LAMBDA { return targets[output]; };
      if (block.is_smoothed) smooth(block, targets);
      const V weights = block.example_weights[0] != nullptr ? weights_of(block, e) : constant<V>(1);
      V losses = weights * loss_and_errors(net_, outputs_[e], target, load_unaligned(block.error_scale) * weights);
      if (e >= block.fewest) {
        const auto is_present = from_lanes<T>([&](int lane) { return static_cast<T>(block.count[lane] - e); }) > T{0};
        clear_gaps(e, is_present);
        losses = is_present ? losses : V{};
      }
      add(losses, totals.loss);
    }
  }

  OE_INLINE void prefetch_upcoming(const Data<T>& data, const Block<T>& block) const {
    if (block.upcoming == nullptr || net_.inputs < kLanes<T>) return;
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      prefetch_examples(net_, data, block.upcoming + lane * block.lane_stride, block.most);
    }
  }

  void learn_from_one(const Data<T>& data, const Block<T>& block, Totals& totals) {
    gather_features(data, {block, 0}, layers_[0].in.values[sweeps_.turn()]);
    sweeps_.forward();
    gather_targets(data, {block, 0}, targets_[0]);
    add_losses(block, totals);
    prefetch_upcoming(data, block);
    sweeps_.backward();
    worker_.spend(int64_t{18} * kLanes<T> * net_.params);
  }

  void learn(Learn when, const Data<T>& data, const Block<T>& block, Totals& totals) {
    const int count = block.most;
    for (int e = 0; e < count; ++e) {
      const LaneExamples<T> examples(block, e);
      gather_features(data, examples, layers_[0].in.values[e]);
      gather_targets(data, examples, targets_[e]);
    }
    forward(count);
    add_losses(block, totals);
    prefetch_upcoming(data, block);
    when_ = when;
    walk_backward(program_, *this, whole_step_.first_learning_op());
  }

  Network net_;
  const Program& program_;
  int count_ = 0;  // of the block's examples
  Learn when_ = Learn::kNow;
  Worker& worker_;
  Array<Layer> layers_;
  int64_t section_vectors_;
  Array<int> places_;  // in a section, of each weight of the flat layout
  Parameters<V> parameters_;
  bool accumulates_;
  WholeStep<V, true> whole_step_;
  Array<Stretch<V>> stretches_;  // one a tensor
  Rows<V> outputs_{};            // the loss turns them into their errors
  Rows<V> targets_{};
  Arena<V> signals_;
  LaneSweeps<V> sweeps_;
};

template <class T>
double lane_cycles(const GroupShape& shape, int /*crew_size*/) {
  constexpr double kCyclesPerLane = 25;
  constexpr double kCyclesPerOutput = 20;
  double cycles =
      kLanes<T> * kCyclesPerLane + shape.batch * (kCyclesPerOutput * (2 + shape.net.outputs) + 2 * shape.net.inputs);
  for (int index = 0; index < shape.net.program->ops.count; ++index)
    cycles += LaneLayer<Vector<T>>(shape, index).cycles;
  // A group is kLanes times the size of a run, and slows down as it outgrows the caches.
  constexpr double kBytesAtHalfSpeed = 4 << 20;
  const double bytes = static_cast<double>(shape.net.params) * (1 + moments_of(shape.rule)) * kVectorBytes;
  return cycles * (1.05 + bytes / kBytesAtHalfSpeed);
}

}  // namespace

template <class T>
CpuKernel<T> lane_kernel() {
  const auto create = [](const GroupShape& shape, Worker& worker) -> Group<T>* {
    return new LaneGroup<T>(shape, worker);
  };
  return {{kLanes<T>, create, expand_slots}, lane_cycles<T>};
}

template CpuKernel<OE_SCALAR> lane_kernel();

}  // namespace oe::inline OE_TARGET
