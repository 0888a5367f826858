#include "api/dataset.h"
#include "api/execution.h"
#include "api/net.h"
#include "api/optimizer.h"
#include "api/orders.h"
#include "api/state.h"
#include "core/update.h"
#include "core/walk.h"

namespace oe {
namespace {

// A validated job, with the storage that it points to.
template <class T>
class CheckedJob {
 public:
  CheckedJob(const oe_train_options& options, const Start& start) : options_(options) {
    job.net = required(options.data, "data").fit(options.net->network);
    job.data = options.data->examples_for<T>(job.net, "");
    if (options.held_out != nullptr) {
      held_out_ = options.held_out->examples_for<T>(job.net, "held_out.");
      job.held_out = &held_out_;
    }
    take_orders(required(options.orders, "orders"));
    job.records = checked_steps(options.record_steps, options.record_count, job.start_step + 1, "record");
    job.snapshots = checked_steps(options.snapshot_steps, options.snapshot_count, job.start_step, "snapshot");
    job.in = start.rows<T>(runs_);
    job.optimizer = checked_optimizer(options.optimizer, runs_);
    job.dropout_seeds = checked_dropout_seeds(job.net, options.dropout_seeds, options.dropout_seed_count, runs_);
    start.require_family_of(job.optimizer);
    job.runs = runs_.value();
    const double each_run = static_cast<double>(job.net.params) * static_cast<double>(1 + job.snapshots.count);
    require_addressable(static_cast<double>(job.runs) * (each_run + static_cast<double>(job.records.count)),
                        "the results");
    if (job.optimizer.schedule.data != nullptr) check_schedule_length(job.optimizer.schedule_length);
  }

  TrainJob<T> job{};

 private:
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
      if (job.in.diverged_at.data != nullptr && value_of(job.in.diverged_at, run) >= 0) continue;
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
  Data<T> held_out_{};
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

// Of the matrix products. Where labels skip positions, it is the mean example's, with every position attended to.
template <class T>
double operations_per_example(const Network& net, const Data<T>& data) {
  double operations = 0;
  for (const Op& op : net.program->ops) {
    const bool is_scored = net.program->values[op.output].rows == RowsOf::kScored;
    const double rows = is_scored ? static_cast<double>(data.scored) / static_cast<double>(data.count)
                                  : most_rows_of(net, op.output, 1);
    operations += rows * demands_of(net, op, 1).row_operations;
  }
  return operations;
}

template <class T>
Needs needs_of(const TrainJob<T>& job, const oe_train_options& options, const Start& start) {
  Needs needs(job.net, job.runs, job.stop_step - job.start_step, job.orders.batch_size, sizeof(T));
  start.include_in(needs);
  options.data->include_in(needs);
  if (options.held_out != nullptr) options.held_out->include_in(needs);
  for (const OwnedPart& part : options.orders->parts) {
    if (part.indices() != nullptr) needs.include(part.indices()->array(), "orders");
  }
  return needs;
}

}  // namespace
}  // namespace oe

oe_status oe_train_check(const oe_train_options* options, oe_train_shape* shape) {
  return oe::guarded([&] {
    const oe::Phases phases(oe::Phase::kValidation, 0);
    const oe_train_options whole = oe::sized(options, "options");
    oe::with_job(whole, [&](const auto& job, const oe::Start&) {
      const bool has_accuracy = whole.held_out != nullptr && whole.held_out->has_accuracy(job.net);
      oe::required(shape, "shape") = {job.runs, oe::moments_of(job.optimizer.rule), has_accuracy ? 1 : 0,
                                      job.orders.batch_size};
    });
  });
}

oe_status oe_train(const oe_train_options* options, const oe_execution* execution, oe_train_outputs* outputs) {
  return oe::guarded([&] {
    const oe_train_options whole = oe::sized(options, "options");
    oe_train_outputs out = oe::sized(outputs, "outputs");
    const double began = oe::seconds_now();
    oe::Phases phases(oe::Phase::kValidation, 0);
    oe::with_job(whole, [&]<class T>(oe::TrainJob<T> job, const oe::Start& start) {
      job.out = {static_cast<T*>(out.weights),
                 static_cast<T*>(out.deltas),
                 {static_cast<T*>(out.first_moment), static_cast<T*>(out.second_moment)},
                 out.steps_taken,
                 out.diverged_at,
                 out.loss,
                 out.held_out_loss,
                 out.held_out_accuracy,
                 static_cast<T*>(out.snapshots)};
      const oe::Placement placement = oe::place(execution, oe::needs_of(job, whole, start));
      phases.leave();
      const oe::Trained trained = placement.backend.train(job, placement.execution);
      out.report = trained.report;
      out.timings = {phases.seconds()[oe::Phase::kValidation],
                     trained.seconds[oe::Phase::kPacking],
                     trained.seconds[oe::Phase::kTraining],
                     trained.seconds[oe::Phase::kEvaluation],
                     trained.seconds[oe::Phase::kCopies],
                     oe::seconds_now() - began,
                     trained.examples * oe::operations_per_example(job.net, job.data)};
    });
    oe::write_back(out, outputs);
  });
}
