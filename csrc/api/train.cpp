// oe_train: checks the job, and hands it to a back end.
#include "api/checked_job.h"
#include "core/demands.h"

namespace oe {
namespace {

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

}  // namespace
}  // namespace oe

oe_status oe_train_check(const oe_train_options* options, oe_train_shape* shape) {
  return oe::guarded([&] {
    const oe::Phases phases(oe::Phase::kValidation, 0);
    const oe_train_options whole = oe::sized(options, "options");
    oe::with_job(whole, [&](const auto& job, const oe::Start&) {
      const bool has_accuracy = std::ranges::any_of(oe::held_out_sets(whole),
                                                    [&](const oe_dataset* set) { return set->has_accuracy(job.net); });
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
      job.out = {
          static_cast<T*>(out.weights),
          static_cast<T*>(out.deltas),
          {static_cast<T*>(out.first_moment), static_cast<T*>(out.second_moment), static_cast<T*>(out.third_moment)},
          out.steps_taken,
          out.diverged_at,
          out.loss,
          out.held_out_loss,
          out.held_out_accuracy,
          static_cast<T*>(out.snapshots),
          out.watch,
          static_cast<T*>(out.best_weights)};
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
