// An ensemble's checks. What is rare, such as cloning a run, is done here once for all back ends, through the host.
#pragma once

#include <algorithm>

#include "api/batch.h"
#include "api/dataset.h"
#include "api/net.h"
#include "api/optimizer.h"
#include "api/schedule.h"
#include "api/stopping.h"
#include "core/update.h"

namespace oe {

inline int64_t count_runs(const oe_ensemble_options& options, const Start& start) {
  RunCount runs;
  require_between(options.runs, 0, kLargestCount, "runs");
  runs.include(start.state().weights.rows, "init");
  start.require_family_of(CheckedOptimizer(options.optimizer, options.net->lowered.get(), runs).values());
  checked_dropout_seeds(options.net->network, options.dropout_seeds, options.dropout_seed_count, runs);
  if (options.runs != 0 && runs.value() != 1 && runs.value() != options.runs) {
    refuse("runs is ", options.runs, ", but init or the optimizer has ", runs.value());
  }
  require_between(options.batch_size, 1, kLargestCount, "batch_size");
  const int64_t count = std::max(options.runs, runs.value());
  require_addressable(
      static_cast<double>(count) * static_cast<double>(options.batch_size) * options.net->network.inputs, "a batch");
  return count;
}

template <class T>
class CheckedEnsemble {
 public:
  CheckedEnsemble(const oe_ensemble_options& options, const Start& start, const Placement& placement)
      : lowered_(options.net->lowered),
        net_(fitted_to(options.net->network, 1)),
        runs_(count_runs(options, start)),
        batch_size_(options.batch_size),
        dropout_seeds_(options.dropout_seeds,
                       options.dropout_seeds + (net_.program->has_dropout ? options.dropout_seed_count : 0)),
        placement_(placement),
        isa_(placement.execution.isa),
        kernel_(placement.execution.kernel),
        optimizer_(owned(options.optimizer)),
        origins_(OE_FAMILY_SGD, start.type(), runs_, net_.params, 0),
        watches_(runs_, net_.params),
        reader_(net_, runs_, batch_size_, placement.execution.device, placement.execution.stream) {
    placement_.execution.isa = isa_.c_str();
    placement_.execution.kernel = kernel_.c_str();
    const OwnedState state(start.state());
    const StateIn<T> rows = Start::rows_of<T>(state);
    for (int64_t run = 0; run < runs_; ++run) set_origin(run, row_of(rows.weights, run));
    for (int64_t run = 0; run < runs_; ++run) watches_.take(run, state, run, origin(0));
    engine_ = make_engine(net_, optimizer_->values(), rows);
  }

  [[nodiscard]] oe_train_shape shape() const { return {runs_, moments(), 0, batch_size_}; }
  [[nodiscard]] oe_report report() const { return engine_->report(); }

  void step(const oe_batch& given, double* losses) {
    follow_context(given.x);
    Batch<T> batch{};
    {
      const Range range(Phase::kValidation, runs_);
      batch = reader_.read(given);
      if (watches_.are_kept() && batch.mask.data != reader_.host_mask().data)
        refuse("mask is on a GPU, but an ensemble whose runs may stop early needs it on the host");
      if (watches_.are_kept()) batch.mask = watches_.without_stopped(batch.mask, batch.examples_per_run);
      check_schedule(watches_.are_kept() ? batch.mask : reader_.host_mask(), batch.examples_per_run);
    }
    --safe_steps_;
    engine_->step(batch, losses);
  }

  void predict(const oe_array& x, bool per_run, void* outputs) {
    const oe_dataset data(x, nullptr);
    follow_context(x);
    if (x.memory == OE_CUDA && x.device != placement_.execution.device)
      refuse("x is on GPU ", x.device, ", but the ensemble is not");
    if (per_run && x.rows % runs_ != 0)
      refuse("x has ", x.rows, " examples in all, but each of the ", runs_, " runs must bring the same number");
    const int64_t examples = per_run ? x.rows / runs_ : x.rows;
    require_addressable(
        static_cast<double>(runs_) * static_cast<double>(examples) * static_cast<double>(outputs_per_example(net_)),
        "the predictions");
    engine_->predict(data.inputs_for<T>(net_, ""), examples, per_run, static_cast<T*>(outputs));
  }

  [[nodiscard]] std::unique_ptr<OwnedState> state() {
    auto state = blank_state(runs_);
    read_rows(0, runs_, state->template from_row<T>(0));
    for (int64_t run = 0; run < runs_; ++run) watches_.give(run, *state, run);
    return state;
  }

  void read(const oe_train_outputs& out) {
    std::unique_ptr<OwnedState> spare;  // for what the caller doesn't ask for
    T* weights = static_cast<T*>(out.weights != nullptr ? out.weights : out.deltas);
    if (weights == nullptr)
      spare = std::make_unique<OwnedState>(OE_FAMILY_SGD, origins_.weights.type, runs_, net_.params, 0);
    const StateOut<T> counts = origins_.from_row<T>(0);
    const StateOut<T> rows{
        spare ? spare->from_row<T>(0).weights : weights,
        {static_cast<T*>(out.first_moment), static_cast<T*>(out.second_moment), static_cast<T*>(out.third_moment)},
        out.steps_taken != nullptr ? out.steps_taken : counts.steps_taken,
        out.diverged_at != nullptr ? out.diverged_at : counts.diverged_at};
    read_rows(0, runs_, rows);
    for (int64_t run = 0; run < runs_ && out.watch != nullptr; ++run)
      out.watch[run] = watches_.are_kept() ? watches_[run] : fresh_watch();
    if (out.best_weights != nullptr)
      std::copy_n(watches_.keep_best() ? watches_.best(0) : origin(0), runs_ * net_.params,
                  static_cast<T*>(out.best_weights));
    if (out.deltas == nullptr) return;
    std::transform(weights, weights + runs_ * net_.params, origin(0), static_cast<T*>(out.deltas),
                   [](T weight, T start) { return is_finite(weight) ? weight - start : canonical_nan<T>(); });
  }

  void record(const double* losses, oe_values patience, oe_values stop_at_loss) {
    RunCount count;
    const Stopping stopping = checked_stopping(patience, stop_at_loss, 1, count);
    count.require(runs_, "patience or stop_at_loss", "the ensemble");
    const auto now = blank_state(runs_);
    read_rows(0, runs_, now->template from_row<T>(0));
    watches_.begin(stopping.patience.data != nullptr, origin(0));
    for (int64_t run = 0; run < runs_; ++run) {
      if (watches_[run].stopped_at >= 0 || now->diverged_at[run] >= 0) continue;
      T* weights = now->template from_row<T>(run).weights;
      const Verdict verdict = judge(stopping, run, now->steps_taken[run], losses[run], watches_[run]);
      if (verdict == Verdict::kNewBest) std::copy_n(weights, net_.params, watches_.best(run));
      if (verdict != Verdict::kStopAtBest) continue;
      std::copy_n(watches_.best(run), net_.params, weights);
      write(run, Start::rows_of<T>(*now), run);
    }
  }

  void set_optimizer(const oe_optimizer* options) {
    auto changed = owned(options);
    const Optimizer& values = changed->values();
    if (family_of(values) != family_of(optimizer_->values())) {
      refuse("the optimizer is of another family than the ensemble's; make a new ensemble from its weights");
    }
    if (changed->is_laid_out_like(*optimizer_)) {
      engine_->set_optimizer(values);
    } else {
      engine_ = make_engine(net_, values, Start::rows_of<T>(*state()));
    }
    optimizer_ = std::move(changed);
    safe_steps_ = 0;
  }

  void reset(const int64_t* runs, int64_t count) {
    check_runs(runs, count, "runs");
    for (int64_t k = 0; k < count; ++k) {
      write(runs[k], {{origin(runs[k]), 0}, {}, {}, {}}, 0);
      watches_.take(runs[k], oe_default_state(), 0, origin(0));
    }
  }

  void overwrite(const int64_t* runs, int64_t count, const oe_array* weights, const oe_state* state) {
    check_runs(runs, count, "runs");
    const Start start(net_, weights != nullptr ? *weights : oe_array{}, state);
    start.require_family_of(optimizer_->values());
    if (start.type() != origins_.weights.type) refuse("init must be float", 8 * sizeof(T), ", as the ensemble is");
    const OwnedState copy(start.state());
    if (copy.weights.rows != 1 && copy.weights.rows != count)
      refuse("init has ", copy.weights.rows, " runs, but ", count, " are to be overwritten");
    const StateIn<T> rows = Start::rows_of<T>(copy);
    for (int64_t k = 0; k < count; ++k) {
      write(runs[k], rows, k);
      set_origin(runs[k], row_of(rows.weights, k));
      watches_.take(runs[k], copy, k, origin(0));
    }
  }

  void clone(const int64_t* runs, const int64_t* sources, int64_t count) {
    check_runs(runs, count, "runs");
    check_runs(sources, count, "sources");
    if (count == 0) return;
    const auto copies = blank_state(count);
    std::vector<T> origins;
    for (int64_t k = 0; k < count; ++k) {
      read_rows(sources[k], 1, copies->template from_row<T>(k));
      watches_.give(sources[k], *copies, k);
      origins.insert(origins.end(), origin(sources[k]), origin(sources[k]) + net_.params);
    }
    for (int64_t k = 0; k < count; ++k) {
      write(runs[k], Start::rows_of<T>(*copies), k);
      set_origin(runs[k], origins.data() + k * net_.params);
      watches_.take(runs[k], *copies, k, origin(0));
    }
  }

 private:
  [[nodiscard]] std::unique_ptr<CheckedOptimizer> owned(const oe_optimizer* options) const {
    RunCount runs;
    auto optimizer = std::make_unique<CheckedOptimizer>(options, lowered_.get(), runs);
    runs.require(runs_, "the optimizer", "the ensemble");
    if (lacks_steps(optimizer->values().schedule))
      refuse("an ensemble has no order whose steps the schedule could span; give the schedule its steps");
    optimizer->keep_copies(runs_);
    return optimizer;
  }

  [[nodiscard]] int moments() const { return moments_of(optimizer_->values().rule); }
  [[nodiscard]] T* origin(int64_t run) { return origins_.from_row<T>(run).weights; }
  void set_origin(int64_t run, const T* weights) { std::copy_n(weights, net_.params, origin(run)); }

  [[nodiscard]] std::unique_ptr<OwnedState> blank_state(int64_t runs) const {
    return std::make_unique<OwnedState>(family_of(optimizer_->values()), origins_.weights.type, runs, net_.params,
                                        moments());
  }

  [[nodiscard]] std::unique_ptr<Ensemble<T>> make_engine(const Network& net, const Optimizer& optimizer,
                                                         const StateIn<T>& state) const {
    const PerRun<uint64_t> seeds{dropout_seeds_.empty() ? nullptr : dropout_seeds_.data(),
                                 dropout_seeds_.size() > 1 ? 1 : 0};
    return placement_.backend.ensemble(EnsembleJob<T>{net, optimizer, runs_, batch_size_, state, seeds},
                                       placement_.execution);
  }

  // A network that leaves its context to the data is laid out anew when that changes.
  void follow_context(const oe_array& x) {
    if (net_.vocabulary == 0 || lowered_->network.context != 0 || x.columns == net_.context) return;
    const Network net = with_context(net_, fitted_to(lowered_->network, x.columns).context);
    BatchReader<T> reader(net, runs_, batch_size_, placement_.execution.device, placement_.execution.stream);
    engine_ = make_engine(net, optimizer_->values(), Start::rows_of<T>(*state()));
    reader_ = std::move(reader);
    net_ = net;
  }

  void check_runs(const int64_t* runs, int64_t count, const char* name) const {
    require_between(count, 0, kLargestCount, "count");
    for (int64_t k = 0; k < count; ++k)
      require_between((&required(runs, name))[k], 0, runs_ - 1, join(name, "[", k, "]"));
  }

  // As `train` leaves them: all of a diverged run is NaN.
  void read_rows(int64_t first_run, int64_t runs, const StateOut<T>& out) {
    engine_->read(first_run, runs, out);
    for (int64_t row = 0; row < runs; ++row) {
      for (int moment = 0; moment < moments() && out.diverged_at[row] >= 0; ++moment) {
        if (out.moments[moment] != nullptr)
          std::fill_n(out.moments[moment] + row * net_.params, net_.params, canonical_nan<T>());
      }
    }
  }

  void write(int64_t run, const StateIn<T>& rows, int64_t row) {
    zeros_.resize(static_cast<size_t>(net_.params));
    const auto at = [&]<class E>(PerRun<E> values) {
      return PerRun<E>{values.data != nullptr ? row_of(values, row) : nullptr, 0};
    };
    const auto moment = [&](int index) {
      const bool is_kept = rows.moments[index].data != nullptr && keeps_first_moment(optimizer_->values(), run);
      return is_kept ? at(rows.moments[index]) : PerRun<T>{zeros_.data(), 0};
    };
    engine_->write(run,
                   {at(rows.weights), {moment(0), moment(1), moment(2)}, at(rows.steps_taken), at(rows.diverged_at)});
    safe_steps_ = 0;
  }

  // The counts are read only when some run may be at the end of its schedule.
  void check_schedule(const Mask& host_mask, int64_t examples_per_run) {
    const Optimizer& optimizer = optimizer_->values();
    if (optimizer.schedule.shape != ScheduleShape::kArray || safe_steps_ > 0) return;
    const StateOut<T> counts = origins_.from_row<T>(0);
    engine_->read_counts(counts.steps_taken, counts.diverged_at);
    int64_t fewest = optimizer.schedule.length;
    for (int64_t run = 0; run < runs_; ++run) {
      if (counts.diverged_at[run] >= 0) continue;
      const int64_t left = optimizer.schedule.length - counts.steps_taken[run];
      fewest = std::min(fewest, left);
      for (int64_t k = 0; left <= 0 && k < examples_per_run; ++k) {
        if (!is_present(host_mask, run, k)) continue;
        refuse("schedule has ", optimizer.schedule.length, " steps, but run ", run, " needs ",
               counts.steps_taken[run] + 1);
      }
    }
    safe_steps_ = fewest;
  }

  std::shared_ptr<const Lowered> lowered_;
  Network net_;
  int64_t runs_;
  int64_t batch_size_;
  std::vector<uint64_t> dropout_seeds_;
  Placement placement_;
  std::string isa_;
  std::string kernel_;
  std::unique_ptr<CheckedOptimizer> optimizer_;
  OwnedState origins_;  // of the deltas; its counts are scratch
  Watches<T> watches_;
  BatchReader<T> reader_;
  std::vector<T> zeros_;
  int64_t safe_steps_ = 0;  // that no schedule can run out in
  std::unique_ptr<Ensemble<T>> engine_;
};

}  // namespace oe
