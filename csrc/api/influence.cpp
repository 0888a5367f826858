// oe_influence: checks the job, its targets and its probes, and hands it to a back end.
#include "api/checked_job.h"

namespace oe {
namespace {

void require_derivative(const Optimizer& optimizer) {
  visit_rule(optimizer.rule, [&]<class Formula>(Formula) {
    if (!kHasDerivative<Formula>)
      refuse("influence can't differentiate ", optimizer_traits(optimizer.kind).name,
             ", whose step jumps with its gradient");
  });
}

void refuse_early_stopping(const oe_train_options& options, const Start& start) {
  const char* name = is_given(options.patience)       ? "patience"
                     : is_given(options.stop_at_loss) ? "stop_at_loss"
                                                      : nullptr;
  if (name != nullptr)
    refuse("influence can't differentiate an early stop, so it takes no ", name,
           "; pass the steps up to the stop instead");
  const oe_state& state = start.state();
  for (int64_t run = 0; state.watch != nullptr && run < state.weights.rows; ++run) {
    if (state.watch[run].stopped_at >= 0)
      refuse("influence can't differentiate an early stop, and run ", run, " of the state has made one");
  }
}

template <class T>
std::vector<Data<T>> checked_sets(const oe_dataset* const* sets, int64_t count, int64_t fewest, const char* name,
                                  const Network& net, Needs& needs) {
  require_between(count, fewest, INT32_MAX / 2, join("the number of ", name));
  std::vector<Data<T>> checked;
  for (int64_t index = 0; index < count; ++index) {
    const oe_dataset& set = required((&required(sets, name))[index], name);
    checked.push_back(set.examples_for<T>(net, join(name, "[", index, "].").c_str()));
    if (checked.back().scored == 0)
      refuse("every label of ", name, "[", index, "] is -1, but a loss needs at least one");
    set.include_in(needs);
  }
  return checked;
}

}  // namespace
}  // namespace oe

oe_status oe_influence(const oe_influence_options* options, const oe_execution* execution,
                       oe_influence_outputs* outputs) {
  using namespace oe;
  return guarded([&] {
    const oe_influence_options whole = sized(options, "options");
    const oe_train_options training = sized(whole.training, "training");
    oe_influence_outputs out = sized(outputs, "outputs");
    Phases phases(Phase::kValidation, 0);
    refuse_early_stopping(training, Start(required(training.net, "net").network, training.init, training.state));
    with_job(training, [&]<class T>(const TrainJob<T>& job, const Start& start) {
      require_derivative(job.optimizer);
      if (!(whole.memory >= 0))
        refuse("memory is ", whole.memory, ", but must be a number of bytes, or 0 for no limit");
      Needs needs = needs_of(job, training, start);
      needs.steps = 0;  // so that it takes a GPU only when asked to
      const auto targets = checked_sets<T>(whole.targets, whole.target_count, 1, "targets", job.net, needs);
      const auto probes = checked_sets<T>(whole.probes, whole.probe_count, 0, "probes", job.net, needs);
      const auto steps = static_cast<double>(job.stop_step - job.start_step);
      const double row = static_cast<double>(job.data.count + job.net.params) +
                         steps * (static_cast<double>(job.orders.batch_size) + static_cast<double>(whole.probe_count));
      require_addressable(static_cast<double>(job.runs) * static_cast<double>(whole.target_count) * row,
                          "the influences");
      const InfluenceJob<T> traced{
          job,
          {targets.data(), static_cast<int>(targets.size())},
          {probes.data(), static_cast<int>(probes.size())},
          whole.memory != 0 ? whole.memory : infinity<double>(),
          {out.value, out.by_example, out.by_slot, out.by_rate, static_cast<T*>(out.by_init), out.by_probe}};
      const Placement placement = place(execution, needs);
      phases.leave();
      out.report = placement.backend.influence(traced, placement.execution);
    });
    write_back(out, outputs);
  });
}
