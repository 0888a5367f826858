// Small networks at batch size 1, with a run's weights and moments in registers. A group of lanes takes a run, and lane
// u owns unit u of each hidden layer: its row of the first two matrices, and its column of the last. Widths are padded
// with zeros to sizes known at compile time. Shared memory carries the signals between lanes, and a copy of the
// matrices that are also read the other way round.
#include "core/activation.h"
#include "cuda/device/launch.cuh"

namespace oe::cuda {
namespace {

template <int kShapeIndex, class Formula>
class RegisterRun {
  static constexpr RegisterShape kShape = kRegisterShapes[kShapeIndex];
  static constexpr int kInputs = kShape.inputs;
  static constexpr int kOutputs = kShape.outputs;
  static constexpr int kSections = 1 + Formula::kMoments;
  static constexpr int kSharedFloats = kShape.shared_floats();

 public:
  static constexpr int kLanes = kShape.lanes;

  // What a lane brings to a step.
  struct Example {
    bool exists;
    float features[kInputs / kLanes];
    float target;  // of the lane's output, or the bits of the label
  };

  OE_DEVICE explicit RegisterRun(const RegisterPass& pass)
      : pass_(pass),
        lane_(thread_in_block() % kLanes),
        shared_(shared_memory() + thread_in_block() / kLanes * kSharedFloats) {}

  [[nodiscard]] OE_DEVICE Example fetch(int64_t number) const {
    const Data<float>& data = pass_.window.data;
    Example example{static_cast<uint64_t>(number) < static_cast<uint64_t>(data.count), {}, 0};
    if (!example.exists) return example;
    OE_UNROLL
    for (int k = 0; k < kInputs / kLanes; ++k) {
      const int input = k * kLanes + lane_;
      if (input < pass_.first.inputs) example.features[k] = data.features[number * data.x_stride + input];
    }
    if (data.labels != nullptr) {
      example.target = bit_cast<float>(data.labels[number * data.y_stride]);
    } else if (lane_ < pass_.last.outputs) {
      example.target = data.targets[number * data.y_stride + lane_];
    }
    return example;
  }

  // Moves a run between the flat layout and the registers. All lanes of the warp must take part.
  template <bool kSaves>
  OE_DEVICE void exchange(int64_t run, bool exists) {
    OE_UNROLL
    for (int s = 0; s < kSections; ++s) {
      float* flat = pass_.sections[s] + run * pass_.window.net.params;
      const auto move = [&](float& own, int64_t index, bool is_real) {
        if (kSaves && is_real && exists) flat[index] = own;
        if (!kSaves) own = is_real ? flat[index] : 0.0F;
      };
      exchange_rows<kSaves>(first_, s, pass_.first, move);
      exchange_rows<kSaves>(middle_, s, pass_.middle, move);
      OE_UNROLL
      for (int o = 0; o < kOutputs; ++o) {
        move(last_[o][s], pass_.last.matrix + o * pass_.last.inputs + lane_,
             o < pass_.last.outputs && lane_ < pass_.last.inputs);
      }
      const Layer* layers[] = {&pass_.first, &pass_.middle, &pass_.last};
      OE_UNROLL
      for (int k = 0; k < 3; ++k) {
        move(biases_[k][s], layers[k]->bias + lane_, pass_.window.net.has_bias && lane_ < layers[k]->outputs);
      }
    }
  }

  // Returns the loss. The run learns from the example only if `learns`.
  OE_DEVICE float step(const Example& example, bool learns, const Update<float>& update, float scale) {
    const bool has_middle = pass_.middle.outputs != 0;
    __syncwarp();  // all have finished the step before
    OE_UNROLL
    for (int k = 0; k < kInputs / kLanes; ++k) shared_[kFeatures + k * kLanes + lane_] = example.features[k];
    OE_UNROLL
    for (int o = 0; o < kOutputs; o += kQuad) {
      if (o >= pass_.last.outputs) break;
      OE_UNROLL
      for (int k = 0; k < kQuad; ++k) shared_[kLastCopy + (o + k) * kStride + lane_] = last_[o + k][0];
    }
    __syncwarp();  // the features are in place

    float z = biases_[0][0];
    for_each_input([&](int i, float x) { z = fma(x, first_[i][0], z); });
    const Activated<float> first = activated(z, pass_.first, kFirstValues);
    Activated<float> second = first;
    if (has_middle) {
      z = biases_[1][0];
      for_each_unit(kFirstValues, [&](int i, float x) { z = fma(x, middle_[i][0], z); });
      OE_UNROLL
      for (int i = 0; i < kLanes; i += kQuad) {
        store_quad(shared_ + kMiddleCopy + lane_ * kStride + i,
                   {{middle_[i][0], middle_[i + 1][0], middle_[i + 2][0], middle_[i + 3][0]}});
      }
      second = activated(z, pass_.middle, kSecondValues);
    }

    z = biases_[2][0];
    const float* row = shared_ + kLastCopy + lesser(lane_, pass_.last.outputs - 1) * kStride;
    Quad weights{};
    for_each_unit(has_middle ? kSecondValues : kFirstValues, [&](int i, float x) {
      if (i % kQuad == 0) weights = load_quad(row + i);
      z = fma(x, weights.at[i % kQuad], z);
    });
    const LossTerm<float> result = loss_and_error(z, example.target, scale);
    share(kOutputErrors, result.error);

    float error = 0;
    for_each_output(kOutputErrors, [&](int o, float from) { error = fma(from, last_[o][0], error); });
    const float second_error = error * second.slope;
    if (has_middle) {
      share(kSecondErrors, second_error);
      error = 0;
      for_each_unit(kSecondErrors,
                    [&](int o, float from) { error = fma(from, shared_[kMiddleCopy + o * kStride + lane_], error); });
    }
    const float first_error = error * first.slope;
    if (!learns) return result.loss;

    const auto move = [&](float (&weight)[kSections], float gradient, int index, int count, int lanes) {
      // Adam would divide the padding's zero by its eps, which may be zero too.
      const bool is_padding = kSections == 3 && (index >= count || lane_ >= lanes);
      Formula::move(update, is_padding ? 1.0F : gradient, weight, 1);
      if (is_padding) weight[0] = 0;
    };
    const bool has_bias = pass_.window.net.has_bias;
    for_each_input(
        [&](int i, float x) { move(first_[i], x * first_error, i, pass_.first.inputs, pass_.first.outputs); });
    if (has_bias) move(biases_[0], first_error, 0, 1, pass_.first.outputs);
    if (has_middle) {
      for_each_unit(kFirstValues, [&](int i, float x) {
        move(middle_[i], x * second_error, i, pass_.middle.inputs, pass_.middle.outputs);
      });
      if (has_bias) move(biases_[1], second_error, 0, 1, pass_.middle.outputs);
    }
    for_each_output(kOutputErrors, [&](int o, float from) {
      move(last_[o], second.value * from, o, pass_.last.outputs, pass_.last.inputs);
    });
    if (has_bias) move(biases_[2], result.error, 0, 1, pass_.last.outputs);
    return result.loss;
  }

 private:
  // Places in the group's shared memory.
  static constexpr int kStride = kLanes + kQuad;
  static constexpr int kMiddleCopy = 0;
  static constexpr int kLastCopy = kMiddleCopy + kLanes * kStride;
  static constexpr int kFeatures = kLastCopy + kOutputs * kStride;
  static constexpr int kFirstValues = kFeatures + kInputs;
  static constexpr int kSecondValues = kFirstValues + kLanes;
  static constexpr int kOutputValues = kSecondValues + kLanes;
  static constexpr int kTargets = kOutputValues + kLanes;
  static constexpr int kTerms = kTargets + kLanes;
  static constexpr int kOutputErrors = kTerms + kLanes;
  static constexpr int kSecondErrors = kOutputErrors + kLanes;
  static_assert(kSecondErrors + kLanes <= kSharedFloats);

  OE_DEVICE void share(int place, float own) const {
    shared_[place + lane_] = own;
    __syncwarp();  // every lane's is in place
  }

  // Calls use(index, value) in rising order, for whole stretches of kAtOnce values until `count` is reached.
  template <int kCount, int kAtOnce, class Use>
  OE_DEVICE void for_each_shared(int place, int count, Use use) const {
    OE_UNROLL
    for (int first = 0; first < kCount; first += kAtOnce) {
      if (first > 0 && first >= count) break;
      OE_UNROLL
      for (int index = first; index < first + kAtOnce; index += kQuad) {
        const Quad quad = load_quad(shared_ + place + index);
        OE_UNROLL
        for (int k = 0; k < kQuad; ++k) use(index + k, quad.at[k]);
      }
    }
  }

  template <class Use>
  OE_DEVICE void for_each_input(Use use) const {
    for_each_shared<kInputs, kInputs / 4>(kFeatures, pass_.first.inputs, use);
  }

  template <class Use>
  OE_DEVICE void for_each_unit(int place, Use use) const {
    for_each_shared<kLanes, kLanes>(place, kLanes, use);
  }

  template <class Use>
  OE_DEVICE void for_each_output(int place, Use use) const {
    for_each_shared<kOutputs, kQuad>(place, pass_.last.outputs, use);
  }

  [[nodiscard]] OE_DEVICE Activated<float> activated(float z, const Layer& layer, int place) const {
    Activated<float> unit = activate<Relu>(z);
    if (pass_.window.net.activation != kReluIndex) {
      Activations::visit(pass_.window.net.activation, [&]<class Kind>(Kind) { unit = activate<Kind>(z); });
    }
    if (lane_ >= layer.outputs) unit = {};
    share(place, unit.value);
    return unit;
  }

  // core/loss.h with an output a lane: the example's loss, and the lane's scaled error.
  [[nodiscard]] OE_DEVICE LossTerm<float> loss_and_error(float z, float given, float scale) const {
    const int outputs = pass_.last.outputs;
    const bool is_real = lane_ < outputs;
    const bool has_label = pass_.window.data.labels != nullptr;
    const auto label = bit_cast<uint32_t>(given);
    const float target = has_label ? (label == static_cast<uint32_t>(lane_) ? 1.0F : 0.0F) : given;
    const auto sum_of = [&](float term) {
      share(kTerms, is_real ? term : 0.0F);
      float sum = 0;
      for_each_output(kTerms, [&](int /*output*/, float other) { sum += other; });
      return sum;
    };
    if (!is_softmax(pass_.window.net.loss)) {
      const LossTerm<float> term = loss_term(pass_.window.net.loss, z, target);
      return {sum_of(term.loss), is_real ? scaled_error(term.error, scale) : 0.0F};
    }
    if (!has_label) shared_[kTargets + lane_] = target;
    share(kOutputValues, is_real ? z : -infinity<float>());
    float largest = -infinity<float>();
    for_each_output(kOutputValues, [&](int /*output*/, float other) { largest = greater(other, largest); });
    float mass = 1;
    float picked = shared_[kOutputValues + static_cast<int>(label % kLanes)] - largest;
    if (!has_label) {
      mass = picked = 0;
      OE_DONT_UNROLL
      for (int o = 0; o < outputs; ++o) {
        mass += shared_[kTargets + o];
        picked = fma(shared_[kTargets + o], shared_[kOutputValues + o] - largest, picked);
      }
    }
    const float term = softmax_term(z - largest);
    const float sum = sum_of(term);
    return {fma(mass, log(sum), -picked), is_real ? scaled_error(fma(term, mass / sum, -target), scale) : 0.0F};
  }

  // By way of shared memory, so that neighbouring lanes touch neighbouring weights.
  template <bool kSaves, int kColumns, class Move>
  OE_DEVICE void exchange_rows(float (&rows)[kColumns][kSections], int section, const Layer& layer, Move move) {
    OE_UNROLL
    for (int first = 0; first < kColumns; first += kLanes) {
      __syncwarp();  // all have finished with the copy
      OE_UNROLL
      for (int i = 0; i < kLanes && kSaves; ++i) shared_[lane_ * kStride + i] = rows[first + i][section];
      __syncwarp();
      OE_UNROLL_BY(8)
      for (int o = 0; o < kLanes; ++o) {
        move(shared_[o * kStride + lane_], layer.matrix + o * layer.inputs + first + lane_,
             o < layer.outputs && first + lane_ < layer.inputs);
      }
      __syncwarp();
      OE_UNROLL
      for (int i = 0; i < kLanes && !kSaves; ++i) rows[first + i][section] = shared_[lane_ * kStride + i];
    }
  }

  const RegisterPass& pass_;
  int lane_;
  float* shared_;
  float first_[kInputs][kSections];
  float middle_[kLanes][kSections];
  float last_[kOutputs][kSections];
  float biases_[3][kSections];
};

// A schedule's formula takes more registers than the leanest kernels have to spare.
template <int kShape, class Formula, bool kFormulas>
constexpr int kBlocksPerSm =
    kRegisterShapes[kShape].blocks_per_sm[greater(Formula::kMoments, kShape == 0 && kFormulas ? 1 : 0)];

}  // namespace

// A step is so short that the kernel also plans and counts it, as steps.cu does for the others.
template <int kShape, class Formula, bool kFormulas = true>
__global__ __launch_bounds__(kWarpKernelThreads, (kBlocksPerSm<kShape, Formula, kFormulas>)) void train_registers(
    const __grid_constant__ RegisterPass pass) {
  using Run = RegisterRun<kShape, Formula>;
  const Window& window = pass.window;
  const bool exists = thread_in_grid() / Run::kLanes < window.runs;
  const bool leads = exists && thread_in_block() % Run::kLanes == 0;
  const int64_t index = lesser(thread_in_grid() / Run::kLanes, window.runs - 1);
  Tally tally = window.tallies[index];
  if (!exists) tally.diverged_at = 0;
  Run run(pass);
  run.template exchange<false>(index, exists);

  using Kinds = std::conditional_t<(Formula::kMoments < 2), KindList<Sgd>, FusedOptimizers>;
  const bool varies = varies_by_step<Kinds>(window.optimizer);
  const auto next_update = [&] {
    const Schedule& schedule = window.optimizer.schedule;
    const double factor = kFormulas ? schedule_factor(schedule, index, tally.steps_taken)
                                    : listed_factor(schedule, index, tally.steps_taken);
    return uniform_update<float, Kinds>(window.optimizer, index, tally.steps_taken, factor);
  };
  Update<float> update = varies ? Update<float>{} : next_update();
  const float scale = error_scale<float>(window.net, 1);

  const auto steps = static_cast<int>(window.steps);
  const int64_t* numbers = window.examples + index * steps;
  auto example = run.fetch(numbers[0]);
  int64_t upcoming = numbers[lesser(1, steps - 1)];
  int64_t record = window.first_record;
  for (int step = 0; step < steps; ++record) {
    const int64_t recorded = record < window.record_count ? window.record_steps[record] - window.first_step : steps + 1;
    OE_DONT_UNROLL
    for (const auto end = static_cast<int>(lesser<int64_t>(recorded, steps)); step < end; ++step) {
      const auto next = run.fetch(upcoming);
      upcoming = numbers[lesser(step + 2, steps - 1)];
      const bool learns = example.exists && tally.diverged_at < 0;
      if (varies && learns) update = next_update();
      const float loss = run.step(example, learns, update, scale);
      if (learns) count_step(tally, 1, 1, loss);
      example = next;
    }
    if (step != recorded) continue;
    const double mean = close_interval(tally, window.net);
    if (leads) window.loss[index * window.record_count + record] = mean;
  }
  run.template exchange<true>(index, exists);
  if (leads) window.tallies[index] = tally;
}

void launch(const RegisterPass& pass, const LaunchPlan& plan, cudaStream_t stream) {
  void (*const kernels[2][4])(RegisterPass) = {
      {train_registers<0, PlainDescent, false>, train_registers<0, DecayingDescent, false>,
       train_registers<0, FullMomentum>, train_registers<0, DecayingAdam>},
      {train_registers<1, PlainDescent>, train_registers<1, DecayingDescent>}};
  const Rule rule = pass.window.optimizer.rule;
  auto* kernel = kernels[plan.register_shape][rule == kRuleOf<PlainDescent> ? 0 : 1 + moments_of(rule)];
  if (plan.register_shape == 0 && moments_of(rule) == 0 && has_formula(pass.window.optimizer.schedule))
    kernel = train_registers<0, DecayingDescent>;
  start(kernel, pass, divide_up<int64_t>(pass.window.runs, plan.teams_per_block), plan.threads, plan.shared_bytes,
        stream);
}

}  // namespace oe::cuda
