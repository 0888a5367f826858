// The training loop for a GPU: chunks of runs go through windows of steps. Between windows a run's weights rest in
// the flat layout, in the buffer that becomes the result.
#include <algorithm>
#include <deque>

#include "cuda/jobs.h"
#include "cuda/launcher.h"

namespace oe::cuda {
namespace {

constexpr double kWindowBytes = 256 << 20;

struct Chunk {
  explicit Chunk(Call& call) : transfers(call) {}

  Transfers transfers;
  StartRuns start{};
  StartWatches watches{};
  Orders orders{};
  Objective<float> objective{};
  Stopping stopping{};
  PerRun<uint64_t> dropout_seeds{};
  decltype(TrainJob<float>::out) out{};
};

bool judges(const TrainJob<float>& job) {
  return job.stopping.patience.data != nullptr || job.stopping.stop_at_loss.data != nullptr;
}

bool keeps_best(const TrainJob<float>& job) {
  return job.stopping.patience.data != nullptr || job.out.best_weights != nullptr;
}

Shape shape_of(const TrainJob<float>& job) {
  return {
      .net = job.net,
      .task = Task::kTrain,
      .rule = job.optimizer.rule,
      .batch_size = job.orders.batch_size,
      .optimizer = &job.optimizer,
      .weighs_examples = job.objective.example_weights.data != nullptr || job.objective.label_smoothing.data != nullptr,
      .stops_early = judges(job) || keeps_best(job) || job.watch.data != nullptr || job.out.watch != nullptr};
}

class Trainer {
 public:
  Trainer(const TrainJob<float>& job, const Execution& execution)
      : job_(job),
        params_(job.net.params),
        shape_(shape_of(job)),
        call_(execution, job.runs),
        shared_(call_),
        trainer_(call_, shared_, shape_, job.data, job.runs, execution.kernel),
        chunks_{Chunk(call_), Chunk(call_)} {
    for (const Data<float>& data : job.held_out) {
      scorers_.emplace_back(call_, shared_, Shape{job.net, Task::kScore, kRuleOf<PlainDescent>, data.count}, data,
                            job.runs, execution.kernel);
    }
  }

  Trained run() {
    const int64_t* record_steps = shared_.input(job_.records.steps, job_.records.count);
    const double memory = kUsableMemory * free_bytes();
    const Footprint footprint = measure();
    const int64_t chunk =
        plan_chunk(trainer_.plan(), job_.runs, footprint.bytes, 0.75 * memory, footprint.copied_bytes);
    prepare_scratch(chunk, std::min(kWindowBytes, memory / 4));
    window_.record_steps = record_steps;
    call_.in_chunks(job_.runs, chunk,
                    {[&](int set, int64_t first, int64_t runs) { upload(chunks_[set], first, runs); },
                     [&](int set) { compute(chunks_[set]); }, [&](int set) { chunks_[set].transfers.download(); }});
    uint64_t examples = 0;
    call_.copy(&examples, examples_, sizeof(examples));
    call_.phases().leave();
    return {report_of(kVariantNames[static_cast<int>(trainer_.plan().variant)], call_.device().number()),
            call_.phases().seconds(), static_cast<double>(examples)};
  }

 private:
  [[nodiscard]] int moments() const { return moments_of(job_.optimizer.rule); }

  [[nodiscard]] bool drops() const { return job_.dropout_seeds.data != nullptr; }

  [[nodiscard]] double bytes_per_step() const {
    const size_t bookkeeping = trainer_.kernels().needs_bookkeeping() ? sizeof(Step) + sizeof(Totals) : 0;
    return static_cast<double>(job_.orders.batch_size) * (drops() ? 2 : 1) * sizeof(int64_t) +
           static_cast<double>(bookkeeping);
  }

  [[nodiscard]] Footprint measure() const {
    const auto& out = job_.out;
    Footprint footprint(call_);
    footprint.input(job_.orders);
    footprint.input(job_.optimizer.schedule.factors, job_.optimizer.schedule.length);
    footprint.input(job_.in.weights, params_);
    footprint.needed_output(out.weights, params_);
    footprint.output(out.deltas, params_);
    for (int moment = 0; moment < moments(); ++moment) {
      footprint.input(job_.in.moments[moment], params_);
      footprint.needed_output(out.moments[moment], params_);
    }
    footprint.output(out.snapshots, job_.snapshots.count * params_);
    footprint.scratch<double>((1.0 + 2 * job_.held_out.count) * static_cast<double>(job_.records.count));
    footprint.input(job_.objective.example_weights, job_.data.count);
    footprint.input(job_.best_weights, params_);
    if (keeps_best(job_)) footprint.needed_output(out.best_weights, params_);
    footprint.scratch<double>(40 + 2.0 * job_.optimizer.group_count);  // a run's single numbers
    footprint.scratch<char>(bytes_per_step());
    if (job_.orders.batch_size > job_.net.block_examples) footprint.scratch<float>(static_cast<double>(params_));
    return footprint;
  }

  // Only kernels use it, one chunk after another, so there is one set.
  void prepare_scratch(int64_t runs, double window_bytes) {
    const auto fitting = static_cast<int64_t>(window_bytes / static_cast<double>(runs) / bytes_per_step());
    window_steps_ =
        std::max<int64_t>(1, std::min({trainer_.steps_per_launch(runs), fitting, job_.stop_step - job_.start_step}));
    window_.net = trainer_.pass(runs).net;
    window_.data = trainer_.pass(runs).data;
    window_.record_count = job_.records.count;
    window_.tallies = shared_.scratch<Tally>(runs);
    window_.examples = shared_.scratch<int64_t>(runs * window_steps_ * job_.orders.batch_size);
    window_.places = shared_.scratch<int64_t>(drops() ? runs * window_steps_ * job_.orders.batch_size : 0);
    const int64_t kept_steps = trainer_.kernels().needs_bookkeeping() ? window_steps_ : 1;
    window_.plans = shared_.scratch<Step>(runs * kept_steps);
    window_.totals = shared_.scratch<Totals>(runs * kept_steps);
    examples_ = shared_.scratch<uint64_t>(1);
    clear(examples_, 1, call_.stream());
    spoiled_ = shared_.scratch<uint32_t>(runs);
    gradient_ = shared_.scratch<float>(trainer_.steps_per_launch(runs) == 0 ? runs * params_ : 0);
  }

  void upload(Chunk& chunk, int64_t first, int64_t runs) {
    Transfers& transfers = chunk.transfers;
    transfers.rewind();
    const auto& out = job_.out;
    const int64_t records = job_.records.count;
    chunk.orders = transfers.input(job_.orders, first, runs);
    chunk.objective = transfers.input(job_.objective, job_.data.count, first, runs);
    chunk.dropout_seeds = transfers.input(job_.dropout_seeds, 1, first, runs);
    chunk.start = transfers.start_of(job_, first, runs);
    chunk.start.tallies = window_.tallies;
    for (int section = 0; section <= moments(); ++section) {
      chunk.start.sections[section] =
          transfers.needed_output(section == 0 ? out.weights : out.moments[section - 1], params_, first, runs);
    }
    chunk.out.deltas = transfers.output(out.deltas, params_, first, runs);
    chunk.out.steps_taken = transfers.needed_output(out.steps_taken, 1, first, runs);
    chunk.out.diverged_at = transfers.needed_output(out.diverged_at, 1, first, runs);
    chunk.out.loss = transfers.needed_output(out.loss, records, first, runs);
    chunk.out.snapshots = transfers.output(out.snapshots, job_.snapshots.count * params_, first, runs);
    chunk.out.held_out_loss = transfers.needed_output(out.held_out_loss, records * job_.held_out.count, first, runs);
    chunk.out.held_out_accuracy = transfers.output(out.held_out_accuracy, records * job_.held_out.count, first, runs);
    if (shape_.stops_early) upload_watches(chunk, first, runs);
  }

  void upload_watches(Chunk& chunk, int64_t first, int64_t runs) {
    Transfers& transfers = chunk.transfers;
    chunk.stopping = {transfers.input(job_.stopping.patience, 1, first, runs),
                      transfers.input(job_.stopping.stop_at_loss, 1, first, runs), job_.stopping.judged_records};
    const PerRun<float> best = transfers.input(job_.best_weights, params_, first, runs);
    chunk.watches = {runs,
                     params_,
                     transfers.input(job_.watch, 1, first, runs),
                     best.data != nullptr ? best : chunk.start.given[0],
                     transfers.needed_output(job_.out.watch, 1, first, runs),
                     transfers.needed_output(job_.out.best_weights, keeps_best(job_) ? params_ : 0, first, runs)};
  }

  void compute(const Chunk& chunk) {
    call_.phases().enter(Phase::kPacking, chunk.start.runs);
    launch(chunk.start, call_.stream());
    if (shape_.stops_early) launch(chunk.watches, call_.stream());
    int64_t record = 0;
    int64_t snapshot = 0;
    for (int64_t step = job_.start_step;;) {
      if (step_at(job_.snapshots, snapshot) == step) write_snapshot(chunk, snapshot++);
      if (step == job_.stop_step) break;
      const int64_t pause =
          std::min({step + window_steps_, step_at(job_.snapshots, snapshot), job_.stop_step,
                    scorers_.empty() && !judges(job_) ? job_.stop_step : step_at(job_.records, record)});
      train_window(chunk, step, pause, record);
      step = pause;
      for (; step_at(job_.records, record) <= step; ++record) {
        for (int set = 0; set < job_.held_out.count; ++set) write_held_out(chunk, set, record, fraction_at(step));
        if (judges(job_) && record < job_.stopping.judged_records) judge_record(chunk, record, step);
      }
    }
    write_state(chunk);
  }

  [[nodiscard]] double fraction_at(int64_t step) const {
    return static_cast<double>(step - job_.start_step) / static_cast<double>(job_.stop_step - job_.start_step);
  }

  [[nodiscard]] Pass pass_of(const Chunk& chunk, const Launcher& launcher) const {
    Pass pass = launcher.pass(chunk.start.runs);
    pass.tallies = window_.tallies;
    pass.weights = {chunk.start.sections[0], params_};
    pass.totals = window_.totals;
    return pass;
  }

  void train_window(const Chunk& chunk, int64_t first_step, int64_t end_step, int64_t first_record) {
    call_.phases().enter(Phase::kTraining, chunk.start.runs);
    Window window = window_;
    window.orders = chunk.orders;
    window.optimizer = chunk.start.optimizer;
    window.runs = chunk.start.runs;
    window.first_step = first_step;
    window.steps = end_step - first_step;
    window.first_record = first_record;
    window.loss = chunk.out.loss;
    window.watches = chunk.watches.watches;

    Pass pass = pass_of(chunk, trainer_);
    std::ranges::copy(chunk.start.sections, pass.sections);
    pass.gradient = gradient_;
    pass.steps = window.steps;
    pass.plans = {window.plans, window.steps};
    pass.examples = window.examples;
    pass.places = window.places;
    pass.dropout_seeds = chunk.dropout_seeds;
    pass.objective = chunk.objective;

    launch_expand_orders(window, call_.stream());
    trainer_.kernels().before_steps(window);
    trainer_.run(pass, fraction_at(first_step), fraction_at(end_step), window);
    trainer_.kernels().after_steps(window);
  }

  void write_held_out(const Chunk& chunk, int set, int64_t record, double fraction) {
    const Launcher& scorer = scorers_[static_cast<size_t>(set)];
    const int sets = job_.held_out.count;
    const auto column = [&](double* rows) { return rows != nullptr ? rows + record * sets + set : nullptr; };
    call_.finish_kernels();
    call_.phases().enter(Phase::kEvaluation, chunk.start.runs);
    Pass pass = pass_of(chunk, scorer);
    pass.counts_right = chunk.out.held_out_accuracy != nullptr;
    scorer.run(pass, fraction, fraction);
    launch(Scores{pass.net, pass.runs, pass.data.scored, pass.tallies, chunk.watches.watches, pass.totals,
                  column(chunk.out.held_out_loss), column(chunk.out.held_out_accuracy), job_.records.count * sets},
           call_.stream());
    call_.finish_kernels();
  }

  // By the first held-out loss, or else the training loss.
  void judge_record(const Chunk& chunk, int64_t record, int64_t step) const {
    const int64_t sets = job_.held_out.count;
    const PerRun<double> losses =
        sets != 0 ? PerRun<double>{chunk.out.held_out_loss + record * sets, job_.records.count * sets}
                  : PerRun<double>{chunk.out.loss + record, job_.records.count};
    launch(JudgeRecord{chunk.stopping, step, params_, losses, window_.tallies, chunk.watches.watches,
                       chunk.start.sections[0], chunk.watches.best_weights},
           chunk.start.runs, call_.stream());
  }

  [[nodiscard]] Export in_place(const Chunk& chunk, int section) const {
    float* rows = chunk.start.sections[section];
    return {chunk.start.runs, params_, {rows, params_}, rows, params_, spoiled_, nullptr, window_.tallies};
  }

  void write_snapshot(const Chunk& chunk, int64_t snapshot) {
    if (chunk.out.snapshots == nullptr) return;
    Export weights = in_place(chunk, 0);
    weights.to = chunk.out.snapshots + snapshot * params_;
    weights.to_stride = job_.snapshots.count * params_;
    launch_find_spoiled(weights, call_.stream());
    launch(weights, call_.stream());
  }

  void write_state(const Chunk& chunk) {
    Export weights = in_place(chunk, 0);
    weights.start = chunk.start.given[0];
    weights.deltas = chunk.out.deltas;
    launch_find_spoiled(weights, call_.stream());
    launch(weights, call_.stream());
    for (int moment = 0; moment < moments(); ++moment) launch(in_place(chunk, 1 + moment), call_.stream());
    launch(FinishRuns{weights.runs, spoiled_, window_.tallies, chunk.out.steps_taken, chunk.out.diverged_at, examples_},
           call_.stream());
  }

  const TrainJob<float>& job_;
  int64_t params_;
  Shape shape_;
  Call call_;
  Transfers shared_;
  Launcher trainer_;
  std::deque<Launcher> scorers_;
  Chunk chunks_[2];
  Window window_{};
  int64_t window_steps_ = 0;
  uint64_t* examples_ = nullptr;  // that all runs have read
  uint32_t* spoiled_ = nullptr;
  float* gradient_ = nullptr;  // if one step takes several launches
};

}  // namespace

Trained run_training(const TrainJob<float>& job, const Execution& execution) { return Trainer(job, execution).run(); }

}  // namespace oe::cuda
