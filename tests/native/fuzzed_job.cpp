#include "fuzzed_job.h"

#include <algorithm>
#include <stdexcept>

#include "fuzzed_inputs.h"

namespace oe::test {
namespace {

class FuzzedJob : FuzzedInputs {
 public:
  FuzzedJob(uint64_t seed, const std::string& file, Coverage& coverage) : FuzzedInputs(seed, coverage), file_(file) {}

  void run() {
    if (!make_net()) return;
    make_data();
    make_orders();
    if (orders_) expand_orders();
    if (orders_ && data_) train();
    if (data_) query();
    drive_ensemble();
    tabulate_schedule();
    save_and_load();
  }

 private:
  void expand_orders() {
    const int64_t size = integer(batch_size_);
    const int64_t runs = oe_orders_runs(orders_.get());
    int64_t steps = 0;
    if (!CALL(oe_orders_steps, pointer(orders_.get()), size, pointer(&steps))) return;
    CALL(oe_orders_expand, orders_.get(), size, execution(), room<int64_t>({runs, steps, size}));
    if (steps < 1000) CALL(oe_orders_non_empty_steps, orders_.get(), size, room<int64_t>({runs}));
    const int64_t start = integer(std::max<int64_t>(steps - 3, 0));
    const int64_t stop = integer(steps);
    const int64_t rows = integer(1);
    int64_t* indices = start >= 0 && stop >= start ? room<int64_t>({rows, stop - start, size}) : nullptr;
    CALL(oe_orders_window, orders_.get(), size, integer(runs - 1), rows, start, stop, execution(), indices);
  }

  void tabulate_schedule() {
    const int64_t runs = integer(runs_);
    const int64_t steps = integer(draws.between(1, 9));
    CALL(oe_optimizer_check, optimizer());
    CALL(oe_schedule_factors, optimizer(), runs, steps, room<double>({runs, steps}));
  }

  // Returns the type of the arithmetic.
  template <class Options>
  oe_type fill_in_start(Options& options) {
    options.net = pointer(net_.get());
    options.optimizer = optimizer();
    options.batch_size = integer(batch_size_);
    options.dropout_seed_count = integer(runs_or_one());
    options.dropout_seeds = seeds(options.dropout_seed_count);
    if (draws.one_in(2)) options.state = state(runs_or_one());
    if (options.state == nullptr || strikes()) options.init = weights(runs_or_one());
    return options.state != nullptr ? options.state->weights.type : options.init.type;
  }

  oe_train_outputs* outputs(oe_type type, int64_t runs, int64_t records, int64_t snapshots, int64_t sets) {
    out_ = oe_default_train_outputs();
    const auto maybe = [&](auto* memory) { return draws.one_in(4) ? nullptr : memory; };
    for (void** field : {&out_.weights, &out_.deltas, &out_.first_moment, &out_.second_moment, &out_.third_moment,
                         &out_.best_weights}) {
      *field = maybe(numbers(type, {runs, params_}));
    }
    for (int64_t** field : {&out_.steps_taken, &out_.diverged_at}) *field = maybe(room<int64_t>({runs}));
    out_.watch = maybe(room<oe_watch>({runs}));
    out_.loss = maybe(room<double>({runs, records}));
    for (double** field : {&out_.held_out_loss, &out_.held_out_accuracy})
      *field = maybe(room<double>({runs, records, sets}));
    out_.snapshots = maybe(numbers(type, {runs, snapshots, params_}));
    return sized(out_);
  }

  void train() {
    oe_train_options options = oe_default_train_options();
    const oe_type type = fill_in_start(options);
    options.data = pointer(data_.get());
    options.held_out = draws.one_in(2) ? data_.get() : nullptr;
    if ((options.held_out == nullptr || strikes()) && uses("held_out_sets", 2)) {
      options.held_out_set_count = integer(draws.between(1, 2));
      options.held_out_sets = data_sets(options.held_out_set_count);
    }
    options.orders = pointer(orders_.get());
    options.start_step = integer(draws.one_in(4) ? 1 : 0);
    options.stop_step = integer(-1);
    const auto rising = [&](int64_t index) { return integer(index + 1); };
    options.record_count = integer(draws.between(0, 2));
    options.record_steps = values<int64_t>(options.record_count, rising);
    options.snapshot_count = integer(draws.between(0, 2));
    options.snapshot_steps = values<int64_t>(options.snapshot_count, rising);
    if ((is_cross_entropy_ || strikes()) && uses("label_smoothing", 3)) options.label_smoothing = each_run(0, 1);
    if (uses("example_weights", 4)) options.example_weights = array(any_type(), runs_or_one(), examples_, 0, 3);
    const int64_t sets = options.held_out != nullptr ? 1 : options.held_out_set_count;
    if ((sets > 0 || strikes()) && uses("patience", 4)) options.patience = each_run(1, 2, true);
    if (uses("stop_at_loss", 5)) options.stop_at_loss = each_run(0, 3);
    options.unjudged_records = integer(options.record_count > 1 ? draws.between(0, 1) : 0);
    oe_train_shape shape{};
    if (!CALL(oe_train_check, sized(options), pointer(&shape))) return;
    const int64_t records = options.record_count;
    if (CALL(oe_train, &options, execution(), outputs(type, shape.runs, records, options.snapshot_count, sets))) {
      for (const std::string& feature : features_) ++coverage_.trained[feature];
    }
    if (draws.one_in(2)) influence(options, shape, type);
  }

  const oe_dataset* const* data_sets(int64_t count) {
    return values<const oe_dataset*>(count, [&](int64_t) { return pointer(data_.get()); });
  }

  void influence(const oe_train_options& training, const oe_train_shape& shape, oe_type type) {
    int64_t stop = training.stop_step;
    if (stop == -1 && !CALL(oe_orders_steps, training.orders, training.batch_size, &stop)) return;
    oe_influence_options options = oe_default_influence_options();
    options.training = pointer(&training);
    options.target_count = integer(draws.between(1, 2));
    options.targets = data_sets(options.target_count);
    options.probe_count = integer(draws.between(0, 1));
    options.probes = data_sets(options.probe_count);
    options.memory = real(draws.one_in(2) ? 0 : draws.uniform(1e4, 1e7));
    const int64_t runs = shape.runs;
    const int64_t targets = options.target_count;
    const int64_t steps = stop - training.start_step;
    oe_influence_outputs out = oe_default_influence_outputs();
    out.value = room<double>({runs, targets});
    out.by_example = room<double>({runs, targets, examples_});
    out.by_slot = room<double>({runs, targets, steps, shape.batch_size});
    out.by_rate = room<double>({runs, targets, steps});
    out.by_init = numbers(type, {runs, targets, params_});
    out.by_probe = room<double>({runs, targets, options.probe_count, steps});
    CALL(oe_influence, sized(options), execution(), sized(out));
  }

  void query() {
    const oe_net* net = pointer(net_.get());
    const oe_dataset* data = pointer(data_.get());
    const oe_array at = weights(runs_or_one());
    const oe_array along = weights(runs_or_one());
    CALL(oe_has_accuracy, net, data, room<int32_t>({1}));
    CALL(oe_query_check, net, pointer(&at), data, narrow(1));
    CALL(oe_evaluate, net, pointer(&at), data, execution(), room<double>({at.rows}), room<double>({at.rows}));
    CALL(oe_evaluate_each, net, pointer(&at), data, execution(), room<double>({at.rows, examples_}));
    CALL(oe_norms, pointer(&at), room<double>({at.rows}));
    CALL(oe_predict, net, pointer(&at), data, execution(),
         numbers(at.type, {at.rows, examples_, positions_, outputs_}));
    CALL(oe_gradient, net, pointer(&at), data, execution(), numbers(at.type, {at.rows, params_}));
    CALL(oe_hvp, net, pointer(&at), data, pointer(&along), execution(),
         numbers(at.type, {std::max(at.rows, along.rows), params_}));
  }

  void step(oe_ensemble* ensemble, const oe_train_shape& shape) {
    const int64_t each = draws.one_in(2) ? shape.batch_size : 1;
    oe_batch batch = oe_default_batch();
    batch.x = inputs(shape.runs * each);
    const bool has_gradient = draws.one_in(3);
    if (has_gradient) batch.output_gradient = array(any_type(), batch.x.rows, outputs_, -1, 1);
    if (has_gradient == strikes()) batch.y = targets(batch.x.rows);
    if (draws.one_in(2)) batch.mask = array(OE_UINT8, shape.runs, draws.one_in(2) ? each : kVector, 0, 2, true);
    if (draws.one_in(4)) batch.example_weights = array(any_type(), batch.x.rows, kVector, 0, 3);
    if (draws.one_in(6)) batch.label_smoothing = each_run(0, 1);
    CALL(oe_ensemble_step, ensemble, sized(batch), room<double>({shape.runs}));
  }

  void act_on(oe_ensemble* ensemble, const oe_train_shape& shape, oe_type type) {
    const int64_t count = integer(draws.between(0, 3));
    const int last = static_cast<int>(shape.runs - 1);
    const int64_t* runs = integers(count, 0, last);
    const int32_t per_run = narrow(draws.between(0, 1));
    const oe_array x = inputs(shape.runs * draws.between(1, 6));
    const oe_array fresh = weights(draws.one_in(2) ? 1 : count);
    switch (draws.between(0, 10)) {
      case 0: CALL(oe_ensemble_reset, ensemble, runs, count); break;
      case 1: CALL(oe_ensemble_clone, ensemble, runs, integers(count, 0, last), count); break;
      case 2: CALL(oe_ensemble_overwrite, ensemble, runs, count, pointer(&fresh), nullptr); break;
      case 3: CALL(oe_ensemble_overwrite, ensemble, runs, count, nullptr, state(fresh.rows)); break;
      case 4: CALL(oe_ensemble_set_optimizer, ensemble, optimizer()); break;
      case 5: CALL(oe_ensemble_read, ensemble, outputs(type, shape.runs, 0, 0, 0)); break;
      case 6:
        CALL(oe_ensemble_predict, ensemble, pointer(&x), per_run,
             numbers(type, {per_run != 0 ? 1 : shape.runs, x.rows, positions(x), outputs_}));
        break;
      case 7:
        CALL(oe_ensemble_record, ensemble,
             values<double>(shape.runs, [&](int64_t) { return real(draws.uniform(0, 3)); }),
             draws.one_in(3) ? oe_values{} : each_run(1, 2, true), draws.one_in(2) ? oe_values{} : each_run(0, 1));
        break;
      default: step(ensemble, shape);
    }
  }

  void drive_ensemble() {
    oe_ensemble_options options = oe_default_ensemble_options();
    const oe_type type = fill_in_start(options);
    options.runs = integer(draws.between(0, 1) * runs_);
    oe_ensemble* made = nullptr;
    if (!CALL(oe_ensemble_create, sized(options), execution(), pointer(&made))) return;
    const Owned<oe_ensemble> ensemble(made, oe_ensemble_destroy);
    oe_train_shape shape{};
    if (!CALL(oe_ensemble_describe, pointer(made), &shape, room<oe_report>({1}))) return;
    for (int turn = 0; turn < 6; ++turn) act_on(pointer(made), shape, type);
    oe_state* copy = nullptr;
    CALL(oe_ensemble_state, made, pointer(&copy));
    oe_state_destroy(copy);
  }

  // Saving waits for the disk, so few trials do.
  void save_and_load() {
    if (!draws.one_in(8) || !CALL(oe_state_save, state(runs_), pointer(file_.c_str()))) return;
    oe_state* loaded = nullptr;
    if (oe_state_load(file_.c_str(), &loaded) != OE_OK) throw std::logic_error(oe_last_error());
    oe_state_destroy(loaded);
  }

  const std::string& file_;
  oe_train_outputs out_{};
};

}  // namespace

void run_fuzzed_job(uint64_t seed, const std::string& scratch_file, Coverage& coverage) {
  FuzzedJob(seed, scratch_file, coverage).run();
}

}  // namespace oe::test
