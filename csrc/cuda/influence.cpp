// Influence on a GPU, as host/influence.cpp finds it. A chunk of runs goes back through its steps together. Arrays are
// flat, with all of the chunk's runs in one section before those of the next.
#include <algorithm>
#include <type_traits>
#include <vector>

#include "core/checkpoints.h"
#include "core/error.h"
#include "cuda/jobs.h"
#include "cuda/kernels.h"
#include "cuda/transfer.h"

namespace oe::cuda {
namespace {

struct TracePlan {
  Shape training;
  Shape scoring;
  Shape curving;
  int64_t runs;  // in a chunk
  int64_t scratch_floats;
  CheckpointPlan checkpoints;
};

TracePlan plan_trace(const InfluenceJob<float>& job, const DeviceLimits& limits) {
  constexpr int64_t kProbeBlock = 48;
  const TrainJob<float>& training = job.training;
  const Network& net = training.net;
  const int64_t batch_size = training.orders.batch_size;
  const int64_t steps = std::max<int64_t>(training.stop_step - training.start_step, 1);
  TracePlan plan{
      .training = {net, Task::kTrain, training.optimizer.rule, batch_size, &training.optimizer, true, false, true},
      .scoring = {net, Task::kGradient, kRuleOf<PlainDescent>, net.block_examples, nullptr, true},
      .curving = {net, Task::kHessian, kRuleOf<PlainDescent>,
                  std::max(batch_size, job.probes.count != 0 ? kProbeBlock : 1)},
      .runs = training.runs,
      .scratch_floats = 2 * (net.params + room_for_hidden_matrices(&training.optimizer).numbers()),
      .checkpoints = {}};
  const double sections = 1 + moments_of(training.optimizer.rule);
  const double section_bytes = static_cast<double>(net.params) * sizeof(float);
  const double step_bytes = (sections + 1) * section_bytes + 2.0 * static_cast<double>(batch_size) * sizeof(int64_t) +
                            sizeof(Step) + sizeof(Totals);
  const double results = static_cast<double>(training.data.count + net.params) +
                         static_cast<double>(steps) * static_cast<double>(1 + batch_size + job.probes.count);
  const double memory = std::min(job.memory, kUsableMemory * free_bytes());
  for (;; plan.runs = divide_up<int64_t>(plan.runs, 2)) {
    double fixed = (1 + sections * (1 + job.targets.count)) * section_bytes +
                   static_cast<double>(plan.scratch_floats) * sizeof(float);
    for (const Shape& shape : {plan.training, plan.scoring, plan.curving}) {
      const LaunchPlan launches = plan_launch(shape, plan.runs, limits, nullptr, memory);
      plan.runs = std::min(plan.runs, launches.teams);
      fixed += static_cast<double>(launches.global_floats) * sizeof(float);
    }
    // As on the CPU, the results don't count against the caller's limit.
    const double result_bytes = 2 * job.targets.count * results * sizeof(double);
    const auto runs = static_cast<double>(plan.runs);
    const double each = std::min(memory / runs, kUsableMemory * free_bytes() / runs - result_bytes);
    plan.checkpoints = checkpoints_within(each - fixed, steps, step_bytes, sections * section_bytes + sizeof(Tally));
    const double needed = fixed + plan.checkpoints.bytes;
    if (needed <= each) return plan;
    if (plan.runs > 1) continue;
    throw Error(OE_OUT_OF_MEMORY, join(memory == job.memory ? "memory is " : "the GPU has ", in_units(memory),
                                       ", but going back through one run needs ", in_units(needed)));
  }
}

struct TracedChunk {
  explicit TracedChunk(Call& call) : transfers(call) {}

  Transfers transfers;
  StartRuns start{};
  Orders orders{};
  Objective<float> objective{};
  PerRun<uint64_t> dropout_seeds{};
  decltype(InfluenceJob<float>::out) out{};
};

class DeviceTracer {
 public:
  DeviceTracer(const InfluenceJob<float>& job, const Execution& execution)
      : job_(job),
        training_(job.training),
        params_(training_.net.params),
        batch_size_(training_.orders.batch_size),
        steps_(training_.stop_step - training_.start_step),
        sections_(1 + moments_of(training_.optimizer.rule)),
        call_(execution, training_.runs),
        shared_(call_),
        plan_(plan_trace(job, call_.limits())),
        section_floats_(plan_.runs * params_),
        trainer_(kernels_for(plan_.training)),
        scorer_(kernels_for(plan_.scoring)),
        curver_(kernels_for(plan_.curving)),
        data_(shared_.input(training_.data, training_.net)),
        chunks_{TracedChunk(call_), TracedChunk(call_)} {
    for (const Data<float>& data : job.targets) targets_.push_back(shared_.input(data, training_.net));
    for (const Data<float>& data : job.probes) probes_.push_back(shared_.input(data, training_.net));
    take_memory();
  }

  oe_report run() {
    call_.in_chunks(training_.runs, plan_.runs,
                    {[&](int set, int64_t first, int64_t runs) { upload(chunks_[set], first, runs); },
                     [&](int set) { trace(chunks_[set]); }, [&](int set) { chunks_[set].transfers.download(); }});
    return report_of("tiled", call_.device().number());
  }

  // What unwind() asks.
  void save(int64_t checkpoint) {
    queue_copy(saved_states_ + checkpoint * sections_ * section_floats_, state_, sections_ * section_floats_,
               call_.stream());
    queue_copy(saved_tallies_ + checkpoint * plan_.runs, window_.tallies, window_.runs, call_.stream());
  }

  void restore(int64_t checkpoint) {
    queue_copy(state_, saved_states_ + checkpoint * sections_ * section_floats_, sections_ * section_floats_,
               call_.stream());
    queue_copy(window_.tallies, saved_tallies_ + checkpoint * plan_.runs, window_.runs, call_.stream());
  }

  void skip(int64_t first, int64_t end, bool /*is_first_pass*/) {
    for (; first < end; first += plan_.checkpoints.tape_steps)
      advance(first, std::min(first + plan_.checkpoints.tape_steps, end), false);
  }

  bool go_back(int64_t first, int64_t end, bool is_first_pass) {
    advance(first, end, true);
    call_.phases().enter(Phase::kEvaluation, window_.runs);
    if (is_first_pass) begin_adjoints();
    for (int64_t step = end - 1; step >= first; --step) {
      steps_undone_ = training_.stop_step - step;
      for (int target = 0; target < job_.targets.count; ++target)
        step_back(step - first, step - training_.start_step, target);
    }
    return true;
  }

 private:
  Kernels kernels_for(const Shape& shape) {
    const LaunchPlan launches = plan_launch(shape, plan_.runs, call_.limits(), nullptr, infinity<double>());
    return {shape, launches, call_.limits(), call_.memory(), call_.stream()};
  }

  void take_memory() {
    const CheckpointPlan& checkpoints = plan_.checkpoints;
    const int64_t saved = checkpoints.levels * (checkpoints.branches - 1);
    const int64_t cells = plan_.runs * checkpoints.tape_steps;
    state_ = shared_.scratch<float>(sections_ * section_floats_);
    clear(state_, sections_ * section_floats_, call_.stream());  // a short chunk copies rows that it doesn't fill
    tape_ = shared_.scratch<float>(checkpoints.tape_steps * (sections_ + 1) * section_floats_);
    saved_states_ = shared_.scratch<float>(saved * sections_ * section_floats_);
    saved_tallies_ = shared_.scratch<Tally>(saved * plan_.runs);
    adjoints_ = shared_.scratch<float>(job_.targets.count * (sections_ * section_floats_));
    by_gradient_ = shared_.scratch<float>(section_floats_);
    scratch_ = shared_.scratch<float>(plan_.runs * plan_.scratch_floats);
    slopes_ = shared_.scratch<double>(plan_.runs * batch_size_);
    probe_plans_ = shared_.scratch<Step>(plan_.runs);
    spoiled_ = shared_.scratch<uint32_t>(plan_.runs);
    window_.net = trainer_.pass().net;
    window_.data = data_;
    window_.tallies = shared_.scratch<Tally>(plan_.runs);
    window_.examples = shared_.scratch<int64_t>(cells * batch_size_);
    window_.places = shared_.scratch<int64_t>(cells * batch_size_);
    window_.plans = shared_.scratch<Step>(cells);
    window_.totals = shared_.scratch<Totals>(cells);
    std::vector<Step> plans;
    for (const Data<float>& data : targets_) plans.push_back(whole_step(training_.net, data));
    target_plans_ = shared_.input(plans.data(), std::ssize(plans));
  }

  // Calls use(a result of the chunk, the same of the job, the numbers in it for one run).
  template <class Use>
  void for_each_result(decltype(InfluenceJob<float>::out)& out, Use use) const {
    const int64_t targets = job_.targets.count;
    use(out.value, job_.out.value, targets);
    use(out.by_example, job_.out.by_example, targets * data_.count);
    use(out.by_slot, job_.out.by_slot, targets * steps_ * batch_size_);
    use(out.by_rate, job_.out.by_rate, targets * steps_);
    use(out.by_init, job_.out.by_init, targets * params_);
    use(out.by_probe, job_.out.by_probe, targets * job_.probes.count * steps_);
  }

  void upload(TracedChunk& chunk, int64_t first, int64_t runs) {
    Transfers& transfers = chunk.transfers;
    transfers.rewind();
    chunk.orders = transfers.input(training_.orders, first, runs);
    chunk.objective = transfers.input(training_.objective, data_.count, first, runs);
    chunk.dropout_seeds = transfers.input(training_.dropout_seeds, 1, first, runs);
    chunk.start = transfers.start_of(training_, first, runs);
    chunk.start.tallies = window_.tallies;
    for (int section = 0; section < sections_; ++section)
      chunk.start.sections[section] = state_ + section * section_floats_;
    for_each_result(chunk.out,
                    [&](auto*& own, auto* whole, int64_t each) { own = transfers.output(whole, each, first, runs); });
  }

  void trace(TracedChunk& chunk) {
    chunk_ = &chunk;
    steps_undone_ = 0;
    window_.orders = chunk.orders;
    window_.optimizer = chunk.start.optimizer;
    window_.runs = chunk.start.runs;
    launch(chunk.start, call_.stream());
    for_each_result(chunk.out, [&](auto* own, auto* /*whole*/, int64_t each) {
      if (own != nullptr) clear(own, window_.runs * each, call_.stream());
    });
    unwind(plan_.checkpoints, *this, training_.start_step, training_.stop_step);
    for (int target = 0; target < job_.targets.count && chunk.out.by_init != nullptr; ++target) {
      launch(Export{.runs = window_.runs,
                    .params = params_,
                    .from = {adjoint(target), params_},
                    .to = chunk.out.by_init + target * params_,
                    .to_stride = job_.targets.count * params_,
                    .spoiled = spoiled_},
             call_.stream());
    }
    for_each_result(chunk.out, [&]<class E>(E* own, auto* /*whole*/, int64_t each) {
      if constexpr (std::is_same_v<E, double>) {
        if (own != nullptr) launch(SpoilRows{window_.runs, each, own, spoiled_, nullptr}, call_.stream());
      }
    });
  }

  // The weights before the step, each moment after it, and then its gradient.
  [[nodiscard]] float* taped(int64_t index, int section) const {
    return tape_ + (index * (sections_ + 1) + section) * section_floats_;
  }
  [[nodiscard]] float* adjoint(int target) const { return adjoints_ + target * (sections_ * section_floats_); }

  void pace() { call_.pace(static_cast<double>(steps_undone_) / static_cast<double>(std::max<int64_t>(steps_, 1))); }

  void take_step(const Kernels& kernels, const Pass& pass, int64_t index) {
    kernels.tiled().take_step(pass, window_.optimizer, index, [&](int64_t) { pace(); });
  }

  [[nodiscard]] Pass pass_over(const Kernels& kernels, const Data<float>& data, const float* weights) const {
    Pass pass = kernels.pass();
    pass.data = data;
    pass.runs = window_.runs;
    pass.tallies = window_.tallies;
    pass.weights = {weights, params_};
    pass.steps = 1;
    pass.batch_size = pass.end_example = data.count;
    pass.totals = window_.totals;
    return pass;
  }

  [[nodiscard]] Pass pass_over_window(const Kernels& kernels, const float* weights) const {
    Pass pass = pass_over(kernels, data_, weights);
    pass.steps = window_.steps;
    pass.batch_size = pass.end_example = batch_size_;
    pass.plans = {window_.plans, window_.steps};
    pass.examples = window_.examples;
    pass.places = chunk_->dropout_seeds.data != nullptr ? window_.places : nullptr;
    pass.dropout_seeds = chunk_->dropout_seeds;
    pass.objective = chunk_->objective;
    return pass;
  }

  void advance(int64_t first, int64_t end, bool tapes) {
    if (first == end) return;
    call_.phases().enter(Phase::kTraining, window_.runs);
    window_.first_step = first;
    window_.steps = end - first;
    launch_expand_orders(window_, call_.stream());
    launch_plan_steps(window_, call_.stream());
    Pass pass = pass_over_window(trainer_, state_);
    std::ranges::copy(chunk_->start.sections, pass.sections);
    for (int64_t index = 0; index < window_.steps; ++index) {
      pass.gradient = taped(index, sections_);
      if (tapes) queue_copy(taped(index, 0), state_, section_floats_, call_.stream());
      take_step(trainer_, pass, index);
      if (tapes)
        queue_copy(taped(index, 1), state_ + section_floats_, (sections_ - 1) * section_floats_, call_.stream());
    }
    launch_tally_steps(window_, call_.stream());
  }

  // At the run's end, each target's derivative by the weights is its gradient.
  void begin_adjoints() {
    launch_find_spoiled({.runs = window_.runs,
                         .params = params_,
                         .from = {state_, params_},
                         .spoiled = spoiled_,
                         .tallies = window_.tallies},
                        call_.stream());
    clear(adjoints_, job_.targets.count * (sections_ * section_floats_), call_.stream());
    for (int target = 0; target < job_.targets.count; ++target) {
      const Data<float>& data = targets_[static_cast<size_t>(target)];
      Pass pass = pass_over(scorer_, data, state_);
      pass.plans = {target_plans_ + target, 0};
      pass.gradient = adjoint(target);
      take_step(scorer_, pass, 0);
      if (chunk_->out.value == nullptr) continue;
      launch(Scores{.net = pass.net,
                    .runs = pass.runs,
                    .scored = data.scored,
                    .tallies = pass.tallies,
                    .totals = pass.totals,
                    .loss = chunk_->out.value + target,
                    .stride = job_.targets.count},
             call_.stream());
    }
  }

  // Step `index` of the tape is step `step` of the results.
  void step_back(int64_t index, int64_t step, int target) {
    const auto& out = chunk_->out;
    const int64_t targets = job_.targets.count;
    const auto cell = [](double* result, int64_t offset) { return result != nullptr ? result + offset : nullptr; };
    const PerRun<Step> plans{window_.plans + index, window_.steps};
    launch(AdjointStep{window_.net, window_.optimizer, window_.tallies, plans, section_floats_, taped(index, 0),
                       taped(index, sections_), adjoint(target), by_gradient_, scratch_, plan_.scratch_floats,
                       room_for_hidden_matrices(&training_.optimizer), cell(out.by_rate, target * steps_ + step),
                       targets * steps_},
           window_.runs, call_.stream());

    Pass pass = pass_over_window(curver_, taped(index, 0));
    pass.direction = {by_gradient_, params_};
    pass.gradient = adjoint(target);
    pass.slopes = slopes_;
    pass.slopes_stride = batch_size_;
    clear(slopes_, window_.runs * batch_size_, call_.stream());
    take_step(curver_, pass, index);
    launch(StepSlopes{window_, index, slopes_, cell(out.by_example, target * data_.count), targets * data_.count,
                      cell(out.by_slot, (target * steps_ + step) * batch_size_), targets * steps_ * batch_size_},
           call_.stream());

    for (int64_t probe = 0; probe < job_.probes.count && out.by_probe != nullptr; ++probe) {
      const Data<float>& data = probes_[static_cast<size_t>(probe)];
      launch(ProbeStep{window_.runs, window_.tallies, plans, whole_step(training_.net, data), probe_plans_},
             call_.stream());
      Pass reading = pass_over(curver_, data, taped(index, 0));
      reading.task = Task::kSlopes;
      reading.direction = pass.direction;
      reading.plans = {probe_plans_, 1};
      reading.slopes = out.by_probe + (target * int64_t{job_.probes.count} + probe) * steps_ + step;
      reading.slopes_stride = targets * job_.probes.count * steps_;
      take_step(curver_, reading, 0);
    }
  }

  const InfluenceJob<float>& job_;
  const TrainJob<float>& training_;
  int64_t params_;
  int64_t batch_size_;
  int64_t steps_;
  int sections_;  // the weights and the moments
  Call call_;
  Transfers shared_;
  TracePlan plan_;
  int64_t section_floats_;
  Kernels trainer_;
  Kernels scorer_;
  Kernels curver_;
  Data<float> data_;
  std::vector<Data<float>> targets_;
  std::vector<Data<float>> probes_;
  TracedChunk chunks_[2];
  const TracedChunk* chunk_ = nullptr;  // in hand
  int64_t steps_undone_ = 0;
  Window window_{};
  float* state_ = nullptr;
  float* tape_ = nullptr;
  float* saved_states_ = nullptr;
  Tally* saved_tallies_ = nullptr;
  float* adjoints_ = nullptr;  // of each target: by the weights, and by each moment
  float* by_gradient_ = nullptr;
  float* scratch_ = nullptr;
  double* slopes_ = nullptr;
  const Step* target_plans_ = nullptr;
  Step* probe_plans_ = nullptr;
  uint32_t* spoiled_ = nullptr;
};

}  // namespace

oe_report run_influence(const InfluenceJob<float>& job, const Execution& execution) {
  return DeviceTracer(job, execution).run();
}

}  // namespace oe::cuda
