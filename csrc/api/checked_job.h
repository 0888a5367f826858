// Checks a call of oe_train, for whatever trains by its options.
#pragma once

#include <algorithm>
#include <limits>

#include "api/dataset.h"
#include "api/execution.h"
#include "api/net.h"
#include "api/optimizer.h"
#include "api/orders.h"
#include "api/schedule.h"
#include "api/stopping.h"
#include "core/update.h"

namespace oe {

inline std::span<const oe_dataset* const> held_out_sets(const oe_train_options& options) {
  require_between(options.held_out_set_count, 0, INT32_MAX / 2, "held_out_set_count");
  if (options.held_out_set_count == 0) return {&options.held_out, options.held_out != nullptr ? 1U : 0U};
  if (options.held_out != nullptr) refuse("held_out and held_out_sets were both given, but only one will do");
  return {&required(options.held_out_sets, "held_out_sets"), static_cast<size_t>(options.held_out_set_count)};
}

// A validated job, with the storage that it points to.
template <class T>
class CheckedJob {
 public:
  CheckedJob(const oe_train_options& options, const Start& start) : options_(options) {
    job.net = required(options.data, "data").fit(options.net->network);
    job.data = options.data->examples_for<T>(job.net, "");
    take_held_out();
    take_orders(required(options.orders, "orders"));
    job.records = checked_steps(options.record_steps, options.record_count, job.start_step + 1, "record");
    job.snapshots = checked_steps(options.snapshot_steps, options.snapshot_count, job.start_step, "snapshot");
    job.in = start.rows<T>(runs_);
    job.watch = {start.state().watch, job.in.steps_taken.stride};
    job.best_weights = Start::rows_in<T>(start.state().best_weights);
    auto& optimizer = optimizer_.emplace(options.optimizer, options.net->lowered.get(), runs_);
    take_objective();
    take_stopping();
    job.dropout_seeds = checked_dropout_seeds(job.net, options.dropout_seeds, options.dropout_seed_count, runs_);
    start.require_family_of(optimizer.values());
    job.runs = runs_.value();
    const double each_run = static_cast<double>(job.net.params) * static_cast<double>(1 + job.snapshots.count);
    require_addressable(
        static_cast<double>(job.runs) * (each_run + static_cast<double>(job.records.count) * (1 + job.held_out.count)),
        "the results");
    const Schedule& schedule = optimizer.values().schedule;
    if (schedule.shape == ScheduleShape::kArray) check_schedule_length(schedule.length);
    if (lacks_steps(schedule)) optimizer.set_schedule_steps(whole_orders_steps());
    job.optimizer = optimizer.values();
  }

  TrainJob<T> job{};

 private:
  void take_held_out() {
    const auto sets = held_out_sets(options_);
    for (size_t index = 0; index < sets.size(); ++index) {
      const std::string owner = options_.held_out != nullptr ? "held_out." : join("held_out[", index, "].");
      held_out_.push_back(required(sets[index], "a held-out set").template examples_for<T>(job.net, owner.c_str()));
    }
    job.held_out = {held_out_.data(), static_cast<int>(held_out_.size())};
  }

  void take_objective() {
    job.objective.label_smoothing = checked_smoothing(options_.label_smoothing, job.net.loss, runs_);
    const oe_array& given = options_.example_weights;
    if (given.ndim == 0) return;
    const InputArray& weights = example_weights_.emplace(given, "example_weights");
    require_on_host(given, "example_weights");
    if (given.ndim != 2 || given.columns != job.data.count) {
      refuse("example_weights has shape ", shape_of(given), ", but must have a row of ", job.data.count,
             " factors, one for each example, for all runs or for each");
    }
    weights.require_finite();
    const double largest = std::numeric_limits<T>::max();
    if (!weights.is_within(0, largest, false))
      weights.refuse_outside(0, largest, false, "", join("must be from 0 to the largest float", 8 * sizeof(T)));
    const PerRun<T> rows = weights.rows<T>();
    job.objective.example_weights = runs_.include(rows.data, given.rows, rows.stride, "example_weights");
  }

  void take_stopping() {
    require_between(options_.unjudged_records, 0, job.records.count, "unjudged_records");
    job.stopping = checked_stopping(options_.patience, options_.stop_at_loss,
                                    job.records.count - options_.unjudged_records, runs_);
    if (job.stopping.patience.data != nullptr && job.held_out.count == 0)
      refuse("patience counts records without a lower held-out loss, so it needs held_out");
  }

  [[nodiscard]] bool has_ended(int64_t run) const {
    return value_or(job.in.diverged_at, run, int64_t{-1}) >= 0 ||
           value_or(job.watch, run, fresh_watch()).stopped_at >= 0;
  }

  // A schedule is indexed by a run's own count of steps, which spans this order only if both began together.
  [[nodiscard]] std::vector<double> whole_orders_steps() const {
    const oe_orders& orders = *options_.orders;
    std::vector<double> steps;
    int64_t before = 0;
    for (int64_t run = 0; run < job.runs; ++run) {
      if (run < orders.runs.value()) {
        before = orders.non_empty_steps(stepped_, run, 0, job.start_step);
        steps.push_back(
            static_cast<double>(before + orders.non_empty_steps(stepped_, run, job.start_step, stepped_.steps)));
      }
      const int64_t taken = value_or(job.in.steps_taken, run, int64_t{0});
      if (taken == before || has_ended(run)) continue;
      refuse("the schedule has no steps, and so would span this order; but run ", run, " has taken ", taken,
             " steps, where the order has ", before, " before this call's first. Give the schedule its steps",
             taken != 0 ? ", counting those taken, or start from the state's weights to begin it anew" : "");
    }
    return steps;
  }

  void take_orders(const oe_orders& orders) {
    runs_.include(orders.runs.value(), "orders");
    for (const OwnedPart& part : orders.parts) part.require_examples_below(job.data.count);
    stepped_ = orders.in_tight_steps(options_.batch_size);
    job.orders = stepped_.view();
    job.start_step = options_.start_step;
    job.stop_step = options_.stop_step == -1 ? stepped_.steps : options_.stop_step;
    if (job.start_step < 0 || job.start_step > job.stop_step || job.stop_step > stepped_.steps) {
      refuse("steps is (", job.start_step, ", ", job.stop_step, "), but needs 0 <= start <= stop <= ", stepped_.steps,
             ", the orders' number of steps");
    }
  }

  [[nodiscard]] StepList checked_steps(const int64_t* steps, int64_t count, int64_t earliest, const char* what) const {
    if (count < 0 || (count > 0 && steps == nullptr)) refuse(what, "_steps is NULL or has a negative count");
    for (int64_t index = 0; index < count; earliest = steps[index++] + 1) {
      if (steps[index] >= earliest && steps[index] <= job.stop_step) continue;
      refuse(what, "_at[", index, "] is ", steps[index], ", but the steps must rise, and this one lie from ", earliest,
             " to ", job.stop_step);
    }
    return {steps, count};
  }

  void check_schedule_length(int64_t length) const {
    const bool are_fresh = job.in.steps_taken.data == nullptr;
    if (are_fresh && job.stop_step - job.start_step <= length) return;
    const int64_t distinct_runs = are_fresh ? options_.orders->runs.value() : job.runs;
    for (int64_t run = 0; run < distinct_runs; ++run) {
      if (has_ended(run)) continue;
      const int64_t taken = are_fresh ? 0 : value_of(job.in.steps_taken, run);
      if (taken + job.stop_step - job.start_step <= length) continue;
      const int64_t to_take = options_.orders->non_empty_steps(stepped_, run, job.start_step, job.stop_step);
      if (to_take == 0 || taken + to_take <= length) continue;
      refuse("schedule has ", length, " steps, but run ", run, " needs ", taken + to_take,
             taken == 0 ? "" : join(", counting the ", taken, " that its state has taken"));
    }
  }

  const oe_train_options& options_;
  RunCount runs_;
  SteppedOrders stepped_{};
  std::vector<Data<T>> held_out_;
  std::optional<CheckedOptimizer> optimizer_;
  std::optional<InputArray> example_weights_;
};

// Calls body(job, start) with the validated job, in the type of its starting weights.
template <class Body>
void with_job(const oe_train_options& options, Body body) {
  const Start start(required(options.net, "net").network, options.init, options.state);
  if (start.type() == OE_FLOAT32) {
    body(CheckedJob<float>(options, start).job, start);
  } else {
    body(CheckedJob<double>(options, start).job, start);
  }
}

template <class T>
Needs needs_of(const TrainJob<T>& job, const oe_train_options& options, const Start& start) {
  Needs needs(job.net, job.runs, job.stop_step - job.start_step, job.orders.batch_size, sizeof(T));
  start.include_in(needs);
  options.data->include_in(needs);
  for (const oe_dataset* set : held_out_sets(options)) set->include_in(needs);
  for (const OwnedPart& part : options.orders->parts) {
    if (part.indices() != nullptr) needs.include(part.indices()->array(), "orders");
  }
  return needs;
}

}  // namespace oe
