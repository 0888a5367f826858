// Exact derivatives of targets through a whole run, by going back through its steps.
//
// With u the target's derivative by a step's gradient: that by the weights gains the step's Hessian times u; and that
// by the weight of an example, or of a probe, is the slope of its loss along u.
#include <memory>

#include "core/error.h"
#include "host/replay.h"

namespace oe {
namespace {

template <class T>
struct InfluencePlan {
  GroupShape training;
  GroupShape scoring;
  Kernel<T> kernel;
  Derivatives<T> derivatives;
  int capacity;
  int targets_at_once;
  CheckpointPlan checkpoints;
};

template <class T>
class Tracer {
 public:
  Tracer(const InfluenceJob<T>& job, const InfluencePlan<T>& plan, const Sheets& sheets, Worker& worker)
      : job_(job),
        training_(job.training),
        net_(training_.net),
        plan_(plan),
        sheets_(sheets),
        worker_(worker),
        steps_(training_.stop_step - training_.start_step),
        adjoint_numbers_((1 + moments_of(training_.optimizer.rule)) * sheets.size),
        replay_(training_, plan.training, plan.kernel, sheets, plan.checkpoints, worker),
        scorer_(plan.kernel.create(plan.scoring, worker)),
        hessian_(plan.derivatives.make_hessian(net_, sheets, plan.capacity, worker)),
        pull_back_(plan.derivatives.make_pull_back(training_.optimizer, sheets, worker)),
        memory_(static_cast<size_t>(sheets.size + plan.targets_at_once * adjoint_numbers_) * sizeof(T)),
        flat_(static_cast<size_t>(net_.params)) {}

  // For the targets from `first_target` on, as many as fit.
  void trace(int64_t run, int first_target) {
    run_ = run;
    first_row_ = run * job_.targets.count + first_target;
    targets_ = {job_.targets.items + first_target, std::min(plan_.targets_at_once, job_.targets.count - first_target)};
    phases_.enter(Phase::kPacking, 1);
    fill_results(0);
    replay_.begin(run);
    const bool is_finite_run = unwind(plan_.checkpoints, *this, training_.start_step, training_.stop_step);
    phases_.enter(Phase::kCopies, 1);
    for (int target = 0; target < targets_.count && job_.out.by_init != nullptr; ++target)
      to_flat(sheets_, adjoint(target), job_.out.by_init + (first_row_ + target) * net_.params);
    if (is_finite_run) return for_each_result([](auto* values, int64_t count) { canonicalize(values, count); });
    fill_results(canonical_nan<double>());
    worker_.advance(static_cast<double>(steps_) * targets_.count * kUnitsPerStepBack);
  }

  // What unwind() asks.
  void save(int64_t checkpoint) { replay_.save(checkpoint); }
  void restore(int64_t checkpoint) { replay_.restore(checkpoint); }
  void skip(int64_t first, int64_t end, bool is_first_pass) { advance(first, end, is_first_pass, false); }

  bool go_back(int64_t first, int64_t end, bool is_first_pass) {
    advance(first, end, is_first_pass, true);
    phases_.enter(Phase::kEvaluation, 1);
    if (is_first_pass && !begin_adjoints()) return false;
    for (int64_t step = end - 1; step >= first; --step) step_back(step - first, step - training_.start_step);
    return true;
  }

  static constexpr double kUnitsPerStepBack = 3;  // of progress; a first step forward is 1

 private:
  [[nodiscard]] T* by_gradient() const { return memory_.as<T>(); }
  [[nodiscard]] T* adjoint(int target) const { return memory_.as<T>() + sheets_.size + target * adjoint_numbers_; }

  template <class Use>
  void for_each_result(Use use) const {
    const auto rows = [&](auto* array, int64_t width) {
      if (array != nullptr) use(array + first_row_ * width, targets_.count * width);
    };
    rows(job_.out.value, 1);
    rows(job_.out.by_example, training_.data.count);
    rows(job_.out.by_slot, steps_ * training_.orders.batch_size);
    rows(job_.out.by_rate, steps_);
    rows(job_.out.by_init, net_.params);
    rows(job_.out.by_probe, job_.probes.count * steps_);
  }

  void fill_results(double value) const {
    for_each_result([&]<class E>(E* values, int64_t count) { std::fill_n(values, count, static_cast<E>(value)); });
  }

  void advance(int64_t first, int64_t end, bool is_first_pass, bool tapes) {
    phases_.enter(Phase::kTraining, 1);
    replay_.advance(first, end, tapes);
    worker_.advance(is_first_pass ? static_cast<double>(end - first) : 0);
  }

  // At the run's end, each target's derivative by the weights is its gradient.
  bool begin_adjoints() {
    if (!replay_.write_weights(flat_.data())) return false;
    scorer_->load(Section::kWeights, std::array<const T*, kMaxLanes>{flat_.data()}.data());
    for (int target = 0; target < targets_.count; ++target) {
      const Data<T>& data = targets_[target];
      Totals totals{};
      scorer_->clear(Section::kGradient);
      for_each_block(net_, data, plan_.scoring.capacity,
                     [&](const Block<T>& block, int64_t) { scorer_->accumulate(data, block, totals); });
      std::fill_n(adjoint(target), adjoint_numbers_, T{0});
      scorer_->store_sheets(Section::kGradient, sheets_, adjoint(target));
      if (job_.out.value != nullptr) job_.out.value[first_row_ + target] = mean_loss(net_, totals.loss[0], data.scored);
    }
    return true;
  }

  // Step `index` of the tape is step `step` of the results.
  void step_back(int64_t index, int64_t step) {
    worker_.advance(targets_.count * kUnitsPerStepBack);
    if (replay_.is_empty(index)) return;
    const TapedStep<T> taped = replay_.step(index);
    Block<T> block = batch_of(replay_.slots_of(index), taped.steps_taken);
    const auto count = static_cast<int64_t>(examples_.size());
    for (int target = 0; target < targets_.count; ++target) {
      const int64_t row = first_row_ + target;
      const double by_rate = pull_back_->through(training_.optimizer, run_, taped, adjoint(target), by_gradient());
      if (job_.out.by_rate != nullptr) job_.out.by_rate[row * steps_ + step] = by_rate;
      hessian_->aim(taped.state, by_gradient());
      slopes_.assign(examples_.size(), 0);
      for (int64_t first = 0; first < count; first += plan_.capacity) {
        block.most = static_cast<int>(std::min<int64_t>(plan_.capacity, count - first));
        block.examples = examples_.data() + first;
        if (training_.dropout_seeds.data != nullptr) block.masks.slots = places_.data() + first;
        hessian_->add_product(training_.data, block, adjoint(target), slopes_.data() + first);
      }
      hessian_->finish(adjoint(target));
      write_slopes(row, step);
    }
  }

  // Lists a step's examples, and gives the block that they share all else of.
  Block<T> batch_of(const int64_t* slots, int64_t steps_taken) {
    examples_.clear();
    places_.clear();
    for (int64_t place = 0; place < training_.orders.batch_size; ++place) {
      if (slots[place] < 0 || slots[place] >= training_.data.count) continue;
      examples_.push_back(slots[place]);
      places_.push_back(place);
    }
    Block<T> block{};
    block.error_scale[0] =
        error_scale<T>(net_, count_scored(net_, training_.data, examples_.data(), std::ssize(examples_)));
    block.masks = {value_or(training_.dropout_seeds, run_, uint64_t{0}), steps_taken, nullptr};
    set_objective(block, 0, training_.objective, run_, net_);
    return block;
  }

  void write_slopes(int64_t row, int64_t step) {
    const auto& out = job_.out;
    for (size_t k = 0; k < examples_.size(); ++k) {
      if (out.by_example != nullptr) out.by_example[row * training_.data.count + examples_[k]] += slopes_[k];
      if (out.by_slot != nullptr)
        out.by_slot[(row * steps_ + step) * training_.orders.batch_size + places_[k]] = slopes_[k];
    }
    for (int probe = 0; probe < job_.probes.count && out.by_probe != nullptr; ++probe) {
      double& slope = out.by_probe[(row * job_.probes.count + probe) * steps_ + step];
      for_each_block(net_, job_.probes[probe], plan_.capacity,
                     [&](const Block<T>& block, int64_t) { hessian_->add_slopes(job_.probes[probe], block, slope); });
    }
  }

  const InfluenceJob<T>& job_;
  const TrainJob<T>& training_;
  const Network& net_;
  const InfluencePlan<T>& plan_;
  const Sheets& sheets_;
  Worker& worker_;
  Phases phases_{Phase::kPacking, 0};
  int64_t steps_;
  int64_t adjoint_numbers_;  // of one target: by the weights, and by each moment
  Replay<T> replay_;
  std::unique_ptr<Group<T>> scorer_;
  std::unique_ptr<Hessian<T>> hessian_;
  std::unique_ptr<PullBack<T>> pull_back_;
  Buffer memory_;
  std::vector<T> flat_;
  int64_t run_ = 0;
  int64_t first_row_ = 0;  // of the results, which have one for each run and target
  List<Data<T>> targets_{};
  std::vector<int64_t> examples_;  // of the step in hand
  std::vector<int64_t> places_;
  std::vector<double> slopes_;
};

// Sets the checkpoints, and returns as many of `workers` as fit in the job's memory.
template <class T>
int fit_in_memory(const InfluenceJob<T>& job, const Sheets& sheets, int workers, InfluencePlan<T>& plan) {
  const TrainJob<T>& training = job.training;
  const double sections = 1 + moments_of(training.optimizer.rule);
  const double sheet_bytes = static_cast<double>(sheets.size) * sizeof(T);
  const double batch_bytes = static_cast<double>(training.orders.batch_size) * sizeof(int64_t);
  const double step_bytes =
      (sections + (tapes_gradient(training) ? 1 : 0)) * sheet_bytes + batch_bytes + sizeof(int64_t);
  const double state_bytes = sections * static_cast<double>(training.net.params) * sizeof(T) + sizeof(int64_t);
  const double fixed =
      group_bytes(plan.training, plan.kernel, 4 * batch_bytes) + group_bytes(plan.scoring, plan.kernel, 0) +
      hessian_numbers(training.net, plan.capacity) * sizeof(T) +
      (1 + sections * plan.targets_at_once + (has_hidden_matrices(training.optimizer) ? 8 : 0)) * sheet_bytes;
  const int64_t steps = std::max<int64_t>(training.stop_step - training.start_step, 1);
  for (;; --workers) {
    plan.checkpoints = checkpoints_within(job.memory / workers - fixed, steps, step_bytes, state_bytes);
    const double needed = (fixed + plan.checkpoints.bytes) * workers;
    if (needed <= job.memory) {
      require_memory(needed, "the checkpoints of the influence (which `memory` can limit)");
      return workers;
    }
    if (workers > 1) continue;
    throw Error(OE_OUT_OF_MEMORY,
                join("memory is ", in_units(job.memory), ", but going back through one run needs ", in_units(needed)));
  }
}

template <class T>
oe_report run_influence(const HostBackend& backend, const InfluenceJob<T>& job, Execution execution) {
  constexpr int kProbeBlock = 48;
  const TrainJob<T>& training = job.training;
  const Network& net = training.net;
  const SheetLayout layout(net);
  InfluencePlan<T> plan{};
  plan.training = shape_for_steps(net, training.optimizer, training.orders.batch_size, 1);
  plan.training.accumulates = plan.training.accumulates || tapes_gradient(training);
  plan.scoring = {net, kRuleOf<PlainDescent>, net.block_examples, net.block_examples, true};
  plan.capacity = std::clamp(job.probes.count != 0 ? kProbeBlock : 1, plan.training.batch, net.block_examples);
  oe_report report = backend.choose(execution, plan.kernel, plan.derivatives);

  // Threads that would otherwise idle each replay a run for some of its targets.
  const int64_t wanted_shares = divide_up<int64_t>(execution.threads, training.runs);
  plan.targets_at_once = static_cast<int>(divide_up<int64_t>(job.targets.count, wanted_shares));
  const int shares = divide_up(job.targets.count, plan.targets_at_once);
  const double steps =
      static_cast<double>(training.runs) * static_cast<double>(training.stop_step - training.start_step);
  const double units = steps * (shares + Tracer<T>::kUnitsPerStepBack * job.targets.count);
  const double step_operations = 6 * weight_uses(net) * static_cast<double>(training.orders.batch_size + 8) + 3000;
  const Workload workload{training.runs * shares, units * step_operations, units};
  report.threads = execution.threads =
      fit_in_memory(job, layout.view(), worker_count(workload, execution.threads), plan);
  run_workers(workload, execution, [&](Worker& worker) {
    Tracer<T> tracer(job, plan, layout.view(), worker);
    for (int64_t task = 0; worker.next_task(task);)
      tracer.trace(task / shares, static_cast<int>(task % shares) * plan.targets_at_once);
  });
  return report;
}

}  // namespace

oe_report HostBackend::influence(const InfluenceJob<float>& job, const Execution& execution) const {
  return run_influence(*this, job, execution);
}

oe_report HostBackend::influence(const InfluenceJob<double>& job, const Execution& execution) const {
  return run_influence(*this, job, execution);
}

}  // namespace oe
