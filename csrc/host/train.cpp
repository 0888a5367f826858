// The training loop on the host. A worker holds a run in each lane of its kernel, and when one ends gives the lane to
// the next.
#include <bit>
#include <mutex>
#include <vector>

#include "host/buffer.h"
#include "host/order_window.h"
#include "host/stepper.h"

namespace oe {
namespace {

using LaneSet = unsigned;  // a bit for each

template <class Body>
OE_INLINE void for_each_lane(LaneSet lanes, Body body) {
  for (; lanes != 0; lanes &= lanes - 1) body(std::countr_zero(lanes));
}

template <class T>
class Trainer {
 public:
  Trainer(const TrainJob<T>& job, const GroupShape& shape, const Kernel<T>& kernel, Worker& worker, Phases& phases)
      : job_(job),
        params_(job.net.params),
        kernel_(kernel),
        worker_(worker),
        phases_(phases),
        runs_(shape, kernel, job.orders.batch_size, job.dropout_seeds, worker),
        window_(kernel.lanes, job.orders.batch_size, job.stop_step - job.start_step),
        capacity_(shape.capacity),
        keeps_best_(job.stopping.patience.data != nullptr || job.out.best_weights != nullptr) {}

  [[nodiscard]] double examples() const { return examples_; }

  void train() {
    for (bool are_in_step = true;;) {
      // Scoring costs the same for one lane as for all, so runs join only where their records will fall together.
      while (are_in_step && take_on_runs()) pause();  // which may end them at once
      if (occupied_ == 0) return;
      advance();
      are_in_step = pause();
    }
  }

 private:
  // Where a lane's run has got to.
  struct Course {
    int64_t step;
    int64_t record;  // the next one
    int64_t snapshot;
    oe_watch watch;
    bool returns_to_best;
  };

  template <class Test>
  [[nodiscard]] LaneSet lanes_where(LaneSet among, Test test) const {
    LaneSet lanes = 0;
    for_each_lane(among, [&](int lane) { lanes |= test(lane) ? 1U << lane : 0; });
    return lanes;
  }

  void spend_on_copies(int64_t each_run, LaneSet lanes) {
    worker_.spend(kOperationsPerCopy * each_run * std::popcount(lanes));
  }

  int64_t next_run() {
    if (int64_t task = 0; next_run_ == claimed_end_ && worker_.next_task(task)) {
      next_run_ = task * kernel_.lanes;
      claimed_end_ = std::min(next_run_ + kernel_.lanes, job_.runs);
    }
    return next_run_ < claimed_end_ ? next_run_++ : kVacant;
  }

  bool take_on_runs() {
    std::array<int64_t, kMaxLanes> arrivals{};
    LaneSet lanes = 0;
    for (int lane = 0; lane < kernel_.lanes; ++lane) {
      arrivals[lane] = (occupied_ >> lane & 1) == 0 && has_runs_left_ ? next_run() : kVacant;
      has_runs_left_ = has_runs_left_ && ((occupied_ >> lane & 1) != 0 || arrivals[lane] != kVacant);
      lanes |= arrivals[lane] != kVacant ? 1U << lane : 0;
    }
    if (lanes == 0) return false;
    phases_.enter(Phase::kPacking, std::popcount(lanes));
    runs_.load(job_.in, job_.optimizer, arrivals);
    runs_.set_objective(job_.objective);
    occupied_ |= lanes;
    window_.discard();
    for_each_lane(lanes, [&](int lane) {
      const int64_t run = arrivals[lane];
      courses_[lane] = {job_.start_step, 0, 0, value_or(job_.watch, run, fresh_watch()), false};
      if (!keeps_best_) return;
      const PerRun<T> best = job_.best_weights.data != nullptr ? job_.best_weights : job_.in.weights;
      std::copy_n(row_of(best, run), params_, best_row(lane));
      canonicalize(best_row(lane), params_);
    });
    spend_on_copies(params_, lanes);
    return true;
  }

  // Takes steps until some run has a record or a snapshot to make, or has come to its end.
  void advance() {
    int64_t steps = INT64_MAX;
    for_each_lane(occupied_, [&](int lane) {
      const Course& course = courses_[lane];
      const int64_t next =
          std::min({step_at(job_.records, course.record), step_at(job_.snapshots, course.snapshot), job_.stop_step});
      steps = std::min(steps, next - course.step);
    });
    const int runs = std::popcount(occupied_);
    phases_.enter(Phase::kTraining, runs);
    int64_t taken = 0;
    for (; taken < steps && runs_.alive() > 0; ++taken, window_.move_on()) {
      if (window_.is_spent()) fill_window(taken);
      runs_.step(job_.optimizer, job_.data, window_.slots(), window_.lane_stride(), window_.is_full());
      worker_.advance(runs);
      prefetch_outputs(steps - taken);
    }
    worker_.advance(static_cast<double>(steps - taken) * runs);
    for_each_lane(occupied_, [&](int lane) { courses_[lane].step += steps; });
  }

  // A little at each of the last steps, since a group of tiny runs would otherwise wait for memory as it ends.
  OE_INLINE void prefetch_outputs(int64_t steps_left) const {
    constexpr int64_t kLine = kCacheLineBytes / sizeof(T);
    constexpr int64_t kEach = 4 * kLine;
    if (kernel_.lanes == 1 || steps_left > params_ * kernel_.lanes / kEach) return;
    const int64_t end = runs_.run(0) * params_ + steps_left * kEach;
    for (const T* output : {job_.out.weights, job_.out.deltas}) {
      if (output == nullptr || end < kEach || end > job_.runs * params_) continue;
      for (int64_t k = end - kEach; k < end; k += kLine) __builtin_prefetch(output + k, 0, 2);
    }
  }

  // From so many steps beyond each run's course.
  void fill_window(int64_t ahead) {
    int64_t furthest = 0;
    for_each_lane(occupied_, [&](int lane) { furthest = std::max(furthest, courses_[lane].step); });
    window_.begin(job_.stop_step - furthest - ahead);
    for_each_lane(unswept_ & ~occupied_, [&](int lane) { window_.vacate(lane); });
    unswept_ = occupied_;
    for_each_lane(occupied_, [&](int lane) {
      window_.fill(lane, job_.data.count, [&](int64_t count, int64_t* out) {
        kernel_.expand(job_.orders, runs_.run(lane), (courses_[lane].step + ahead) * job_.orders.batch_size, count,
                       out);
        worker_.spend(kOperationsPerCopy * count);
      });
    });
  }

  // Does what is due between steps. True if every run that goes on has just made a record.
  bool pause() {
    const auto is_due = [&](StepList list, int64_t Course::* next) {
      return [this, list, next](int lane) { return step_at(list, courses_[lane].*next) == courses_[lane].step; };
    };
    const LaneSet recording = lanes_where(occupied_, is_due(job_.records, &Course::record));
    if (recording != 0) write_records(recording);
    const LaneSet ending = lanes_where(occupied_, [&](int lane) {
      const Course& course = courses_[lane];
      return course.step == job_.stop_step || course.watch.stopped_at >= 0 || runs_.tally(lane).diverged_at >= 0;
    });
    if (ending != 0) finish(ending);
    write_rows(Section::kWeights, lanes_where(occupied_, is_due(job_.snapshots, &Course::snapshot)),
               [&](int lane) { return snapshot_row(lane, courses_[lane].snapshot++); });
    return (occupied_ & ~recording) == 0;
  }

  void write_records(LaneSet lanes) {
    const auto& out = job_.out;
    const auto cell = [&](int lane) { return runs_.run(lane) * job_.records.count + courses_[lane].record; };
    double watched[kMaxLanes] = {};
    for_each_lane(lanes, [&](int lane) {
      watched[lane] = close_interval(runs_.tally(lane), job_.net);
      if (out.loss != nullptr) out.loss[cell(lane)] = watched[lane];
    });
    for (int set = 0; set < job_.held_out.count; ++set) {
      const Data<T>& data = job_.held_out[set];
      Totals scores = score(data);
      for_each_lane(lanes, [&](int lane) {
        if (runs_.tally(lane).diverged_at >= 0) scores.loss[lane] = canonical_nan<double>();
        const int64_t place = cell(lane) * job_.held_out.count + set;
        const double loss = mean_loss(job_.net, scores.loss[lane], data.scored);
        if (set == 0) watched[lane] = loss;
        if (out.held_out_loss != nullptr) out.held_out_loss[place] = loss;
        if (out.held_out_accuracy == nullptr) return;
        out.held_out_accuracy[place] = mean_accuracy(job_.net, scores.right[lane], scores.loss[lane], data.scored);
      });
    }
    const LaneSet at_best = lanes_where(lanes, [&](int lane) {
      Course& course = courses_[lane];
      if (course.record++ >= job_.stopping.judged_records || runs_.tally(lane).diverged_at >= 0) return false;
      const Verdict verdict = judge(job_.stopping, runs_.run(lane), course.step, watched[lane], course.watch);
      course.returns_to_best = verdict == Verdict::kStopAtBest;
      return verdict == Verdict::kNewBest;
    });
    write_rows(Section::kWeights, at_best, [&](int lane) { return best_row(lane); });
    spend_on_copies(1, lanes);
  }

  Totals score(const Data<T>& data) {
    Totals scores{};
    if (runs_.alive() == 0) return scores;
    phases_.enter(Phase::kEvaluation, std::popcount(occupied_));
    for_each_block(job_.net, data, capacity_, [&](const Block<T>& block, int64_t) {
      runs_.group().score(data, block, job_.out.held_out_accuracy != nullptr, scores);
    });
    return scores;
  }

  // A row of an output or, if the caller wants none, of a spare.
  T* row_in(T* output, std::vector<T>& spare, int lane) {
    if (output != nullptr) return output + runs_.run(lane) * params_;
    spare.resize(static_cast<size_t>(params_ * kernel_.lanes));
    return spare.data() + lane * params_;
  }

  T* best_row(int lane) { return row_in(job_.out.best_weights, spare_best_, lane); }

  [[nodiscard]] T* snapshot_row(int lane, int64_t snapshot) const {
    if (job_.out.snapshots == nullptr) return nullptr;
    return job_.out.snapshots + (runs_.run(lane) * job_.snapshots.count + snapshot) * params_;
  }

  // Returns the lanes whose rows are finite.
  template <class Row>
  LaneSet write_rows(Section section, LaneSet lanes, Row row) {
    std::array<T*, kMaxLanes> rows{};
    lanes = lanes_where(lanes, [&](int lane) { return (rows[lane] = row(lane)) != nullptr; });
    if (lanes == 0) return 0;
    phases_.enter(Phase::kCopies, std::popcount(lanes));
    spend_on_copies(params_, lanes);
    return runs_.write(section, rows);
  }

  void finish(LaneSet lanes) {
    const auto& out = job_.out;
    const auto weights_row = [&](int lane) { return row_in(out.weights, spare_weights_, lane); };
    const LaneSet returning = lanes_where(lanes, [&](int lane) { return courses_[lane].returns_to_best; });
    const LaneSet finite = write_rows(Section::kWeights, lanes & ~returning, weights_row) | returning;
    for_each_lane(returning, [&](int lane) { std::copy_n(best_row(lane), params_, weights_row(lane)); });
    for_each_lane(lanes & ~finite, [&](int lane) { runs_.mark_diverged(lane); });
    for (int moment = 0; moment < moments_of(job_.optimizer.rule); ++moment) {
      if (out.moments[moment] == nullptr) continue;
      write_rows(moment_section(moment), lanes,
                 [&](int lane) { return out.moments[moment] + runs_.run(lane) * params_; });
    }
    for_each_lane(lanes, [&](int lane) {
      write_ending(lane, weights_row(lane));
      runs_.vacate(lane);
    });
    occupied_ &= ~lanes;
    window_.discard();
  }

  // A run that ends early has NaN in its later records, and its last weights in its later snapshots.
  void write_ending(int lane, const T* weights) {
    const auto& out = job_.out;
    const int64_t run = runs_.run(lane);
    const Tally& tally = runs_.tally(lane);
    const Course& course = courses_[lane];
    const auto blank = [&](double* records, int64_t width) {
      if (records == nullptr) return;
      std::fill(records + (run * job_.records.count + course.record) * width,
                records + (run + 1) * job_.records.count * width, canonical_nan<double>());
    };
    blank(out.loss, 1);
    blank(out.held_out_loss, job_.held_out.count);
    blank(out.held_out_accuracy, job_.held_out.count);
    for (int64_t later = course.snapshot; later < job_.snapshots.count && out.snapshots != nullptr; ++later) {
      std::copy_n(weights, params_, snapshot_row(lane, later));
      spend_on_copies(params_, 1);
    }
    if (out.deltas != nullptr) write_deltas(run, weights, tally.diverged_at >= 0);
    if (out.steps_taken != nullptr) out.steps_taken[run] = tally.steps_taken;
    if (out.diverged_at != nullptr) out.diverged_at[run] = tally.diverged_at;
    if (out.watch != nullptr) out.watch[run] = course.watch;
    examples_ += static_cast<double>(tally.examples);
    worker_.advance(static_cast<double>(job_.stop_step - course.step));
  }

  void write_deltas(int64_t run, const T* weights, bool has_diverged) const {
    T* deltas = job_.out.deltas + run * params_;
    if (has_diverged) {
      std::fill_n(deltas, params_, canonical_nan<T>());
    } else {
      std::transform(weights, weights + params_, row_of(job_.in.weights, run), deltas, std::minus<>());
    }
  }

  const TrainJob<T>& job_;
  int64_t params_;
  Kernel<T> kernel_;
  Worker& worker_;
  Phases& phases_;
  Stepper<T> runs_;
  OrderWindow window_;
  int capacity_;
  bool keeps_best_;
  LaneSet occupied_ = 0;
  LaneSet unswept_ = 0;  // whose slots in the window a run has filled
  Course courses_[kMaxLanes]{};
  int64_t next_run_ = 0;
  int64_t claimed_end_ = 0;
  bool has_runs_left_ = true;
  std::vector<T> spare_weights_;
  std::vector<T> spare_best_;
  double examples_ = 0;
};

template <class T>
Trained run_training(const HostBackend& backend, const TrainJob<T>& job, const Execution& execution) {
  constexpr int kHeldOutBlock = 24;
  const int64_t batch_size = job.orders.batch_size;
  const GroupShape shape =
      shape_for_steps(job.net, job.optimizer, batch_size, job.held_out.count != 0 ? kHeldOutBlock : 1);
  const auto steps = static_cast<double>(job.stop_step - job.start_step);
  double examples = steps * static_cast<double>(batch_size);
  for (const Data<T>& held_out : job.held_out)
    examples += static_cast<double>(held_out.count) / 3 * static_cast<double>(job.records.count);

  const Demand demand{shape, job.runs, examples / shape.batch};
  Plan<T> plan{};
  backend.choose(demand, execution, plan);
  Workload workload =
      plan_workload(demand, plan, execution.threads, steps, static_cast<double>(batch_size) * sizeof(int64_t));
  workload.units = steps * static_cast<double>(job.runs);
  const int workers = worker_count(workload, execution.threads);
  Trained trained{plan.report, {}, 0};
  trained.report.threads = workers * plan.crew_size;
  std::mutex mutex;
  run_workers(workload, execution, [&](Worker& worker) {
    Phases phases(Phase::kPacking, 0);
    Trainer<T> trainer(job, demand.shape, plan.kernel, worker, phases);
    trainer.train();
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
