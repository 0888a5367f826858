// The training loop on the host: a worker takes one group of runs through all its steps, then the next group.
#include <mutex>
#include <vector>

#include "host/stepper.h"

namespace oe {
namespace {

// Each lane's order for a stretch of steps.
class OrderWindow {
 public:
  OrderWindow(int lanes, int64_t batch_size, int64_t steps)
      : batch_size_(batch_size),
        capacity_(std::max<int64_t>(1, std::min(kSlots / batch_size, steps))),
        lane_stride_((capacity_ * batch_size_ + kSlotsPerLine) | kSlotsPerLine),
        slots_(static_cast<size_t>(lanes * lane_stride_ + kBlockExamples)),  // and room for Block::upcoming
        is_full_(static_cast<size_t>(capacity_)) {}

  [[nodiscard]] int64_t end() const { return end_; }
  [[nodiscard]] int64_t lane_stride() const { return lane_stride_; }
  [[nodiscard]] int64_t* slots_at(int64_t step) { return slots_.data() + (step - begin_) * batch_size_; }
  [[nodiscard]] bool is_full_at(int64_t step) const { return is_full_[static_cast<size_t>(step - begin_)] != 0; }

  void restart(int64_t step, int size) {
    begin_ = end_ = step;
    std::fill(slots_.begin() + size * lane_stride_, slots_.end(), 0);
  }

  // Moves on to the next stretch; expand(lane, first slot, count, out) supplies it.
  template <class Expand>
  void slide(int64_t stop, int size, int64_t examples, Expand expand) {
    begin_ = end_;
    end_ = std::min(begin_ + capacity_, stop);
    const int64_t count = (end_ - begin_) * batch_size_;
    std::ranges::fill(is_full_, 1);
    for (int lane = 0; lane < size; ++lane) {
      int64_t* slots = slots_.data() + lane * lane_stride_;
      expand(lane, begin_ * batch_size_, count, slots);
      if (are_examples(slots, count, examples)) continue;
      for (int64_t step = 0; step < end_ - begin_; ++step) {
        if (!are_examples(slots + step * batch_size_, batch_size_, examples)) is_full_[static_cast<size_t>(step)] = 0;
      }
    }
  }

 private:
  static constexpr int64_t kSlots = 1024;
  static constexpr int64_t kSlotsPerLine = 8;  // lanes an odd number of lines apart use different sets of the cache

  static bool are_examples(const int64_t* slots, int64_t count, int64_t examples) {
    uint64_t signs = 0;
    for (int64_t k = 0; k < count; ++k) {
      const auto slot = static_cast<uint64_t>(slots[k]);
      signs |= slot | (static_cast<uint64_t>(examples - 1) - slot);
    }
    return signs >> 63 == 0;
  }

  int64_t batch_size_;
  int64_t capacity_;
  int64_t lane_stride_;
  std::vector<int64_t> slots_;
  std::vector<char> is_full_;
  int64_t begin_ = 0;
  int64_t end_ = 0;
};

template <class T>
class Trainer {
 public:
  Trainer(const TrainJob<T>& job, const GroupShape& shape, const Kernel<T>& kernel, Worker& worker, Phases& phases)
      : job_(job),
        kernel_(kernel),
        worker_(worker),
        phases_(phases),
        runs_(shape, kernel, job.orders.batch_size, job.dropout_seeds, worker),
        window_(kernel.lanes, job.orders.batch_size, job.stop_step - job.start_step),
        capacity_(shape.capacity) {}

  [[nodiscard]] double examples() const { return examples_; }

  void train(int64_t first_run) {
    phases_.enter(Phase::kPacking, std::min<int64_t>(kernel_.lanes, job_.runs - first_run));
    runs_.load(job_.in, job_.optimizer, first_run, job_.runs);
    spend_on_copies(job_.net.params);
    window_.restart(job_.start_step, runs_.size());
    int64_t record = 0;
    int64_t snapshot = 0;
    for (int64_t step = job_.start_step;;) {
      if (step_at(job_.records, record) == step) write_record(record++);
      if (step_at(job_.snapshots, snapshot) == step) write_snapshot(snapshot++);
      if (step == job_.stop_step) break;
      const int64_t pause =
          std::min({step_at(job_.records, record), step_at(job_.snapshots, snapshot), job_.stop_step});
      advance(step, pause);
      step = pause;
    }
    write_state();
  }

 private:
  void spend_on_copies(int64_t each_run) { worker_.spend(kOperationsPerCopy * each_run * runs_.size()); }

  // Takes the steps [step, stop), or stops early when every run has diverged.
  void advance(int64_t step, int64_t stop) {
    phases_.enter(Phase::kTraining, runs_.size());
    for (; step < stop && runs_.alive() > 0; ++step) {
      if (step == window_.end()) slide_window();
      runs_.step(job_.optimizer, job_.data, window_.slots_at(step), window_.lane_stride(), window_.is_full_at(step));
      worker_.advance(1);
    }
    worker_.advance(static_cast<double>(stop - step));
  }

  void slide_window() {
    window_.slide(job_.stop_step, runs_.size(), job_.data.count,
                  [&](int lane, int64_t first, int64_t count, int64_t* out) {
                    kernel_.expand(job_.orders, runs_.first_run() + lane, first, count, out);
                    worker_.spend(kOperationsPerCopy * count);
                  });
  }

  void write_record(int64_t record) {
    const auto& out = job_.out;
    Totals scores{};
    if (job_.held_out != nullptr && runs_.alive() > 0) {
      phases_.enter(Phase::kEvaluation, runs_.size());
      for_each_block(job_.net, *job_.held_out, capacity_, [&](const Block<T>& block, int64_t) {
        runs_.group().score(*job_.held_out, block, out.held_out_accuracy != nullptr, scores);
      });
    }
    for (int lane = 0; lane < runs_.size(); ++lane) {
      Tally& tally = runs_.tally(lane);
      const int64_t cell = (runs_.first_run() + lane) * job_.records.count + record;
      if (tally.diverged_at >= 0) scores.loss[lane] = canonical_nan<double>();
      if (out.loss != nullptr) out.loss[cell] = close_interval(tally, job_.net);
      if (job_.held_out == nullptr) continue;
      const int64_t count = job_.held_out->scored;
      if (out.held_out_loss != nullptr) out.held_out_loss[cell] = mean_loss(job_.net, scores.loss[lane], count);
      if (out.held_out_accuracy == nullptr) continue;
      out.held_out_accuracy[cell] = mean_accuracy(job_.net, scores.right[lane], scores.loss[lane], count);
    }
    spend_on_copies(1);
  }

  // Lane l gets the row at first + l * stride.
  unsigned write_rows(Slot slot, T* first, int64_t stride) {
    phases_.enter(Phase::kCopies, runs_.size());
    spend_on_copies(job_.net.params);
    return runs_.write(slot, by_lane(runs_.size(), [&](int lane) { return first + lane * stride; }));
  }

  void write_snapshot(int64_t snapshot) {
    if (job_.out.snapshots == nullptr) return;
    const int64_t stride = job_.snapshots.count * job_.net.params;
    write_rows(Slot::kWeights, job_.out.snapshots + runs_.first_run() * stride + snapshot * job_.net.params, stride);
  }

  void write_state() {
    const auto& out = job_.out;
    const int64_t params = job_.net.params;
    const int64_t start = runs_.first_run() * params;
    if (out.weights == nullptr) spare_weights_.resize(static_cast<size_t>(params * runs_.size()));
    T* weights = out.weights != nullptr ? out.weights + start : spare_weights_.data();
    const unsigned finite = write_rows(Slot::kWeights, weights, params);
    for (int lane = 0; lane < runs_.size(); ++lane) {
      const int64_t run = runs_.first_run() + lane;
      Tally& tally = runs_.tally(lane);
      if ((finite >> lane & 1) == 0 && tally.diverged_at < 0) tally.diverged_at = tally.steps_taken;
      examples_ += static_cast<double>(tally.examples);
      if (out.deltas != nullptr) write_deltas(run, weights + lane * params, tally.diverged_at >= 0);
      if (out.steps_taken != nullptr) out.steps_taken[run] = tally.steps_taken;
      if (out.diverged_at != nullptr) out.diverged_at[run] = tally.diverged_at;
    }
    for (int moment = 0; moment < moments_of(job_.optimizer.rule); ++moment) {
      if (out.moments[moment] != nullptr) write_rows(moment_slot(moment), out.moments[moment] + start, params);
    }
  }

  void write_deltas(int64_t run, const T* weights, bool has_diverged) const {
    const int64_t params = job_.net.params;
    T* deltas = job_.out.deltas + run * params;
    if (has_diverged) {
      std::fill_n(deltas, params, canonical_nan<T>());
    } else {
      std::transform(weights, weights + params, row_of(job_.in.weights, run), deltas, std::minus<>());
    }
  }

  const TrainJob<T>& job_;
  Kernel<T> kernel_;
  Worker& worker_;
  Phases& phases_;
  Stepper<T> runs_;
  OrderWindow window_;
  int capacity_;
  std::vector<T> spare_weights_;
  double examples_ = 0;
};

template <class T>
Trained run_training(const HostBackend& backend, const TrainJob<T>& job, const Execution& execution) {
  constexpr int kHeldOutBlock = 24;
  const int64_t batch_size = job.orders.batch_size;
  const GroupShape shape =
      shape_for_steps(job.net, job.optimizer.rule, batch_size, job.held_out != nullptr ? kHeldOutBlock : 1);
  const auto steps = static_cast<double>(job.stop_step - job.start_step);
  double examples = steps * static_cast<double>(batch_size);
  if (job.held_out != nullptr)
    examples += static_cast<double>(job.held_out->count) / 3 * static_cast<double>(job.records.count);

  const Demand demand{shape, job.runs, examples / shape.batch};
  Plan<T> plan{};
  backend.choose(demand, execution, plan);
  const Workload workload =
      plan_workload(demand, plan, execution.threads, steps, static_cast<double>(batch_size) * sizeof(int64_t));
  const int workers = worker_count(workload, execution.threads);
  Trained trained{plan.report, {}, 0};
  trained.report.threads = workers * plan.crew_size;
  std::mutex mutex;
  run_workers(workload, execution, [&](Worker& worker) {
    Phases phases(Phase::kPacking, 0);
    Trainer<T> trainer(job, demand.shape, plan.kernel, worker, phases);
    for (int64_t task = 0; worker.next_task(task);) trainer.train(task * plan.kernel.lanes);
    phases.leave();
    const std::lock_guard lock(mutex);
    trained.seconds.add(phases.seconds(), 1.0 / workers);
    trained.examples += trainer.examples();
  });
  return trained;
}

}  // namespace

Trained HostBackend::train(const TrainJob<float>& job, const Execution& execution) const {
  return run_training(*this, job, execution);
}

Trained HostBackend::train(const TrainJob<double>& job, const Execution& execution) const {
  return run_training(*this, job, execution);
}

}  // namespace oe
