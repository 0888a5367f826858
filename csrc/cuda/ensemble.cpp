// An ensemble on a GPU. Between steps the runs rest in the flat layout, and all work goes on the caller's stream.
#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "core/error.h"
#include "cuda/jobs.h"
#include "cuda/kernels.h"
#include "cuda/transfer.h"

namespace oe::cuda {
namespace {

// For the whole device, since the caller's stream may be gone by then.
struct WaitAtEnd {
  explicit WaitAtEnd(int number) : device(number) {}
  ~WaitAtEnd() { wait_for_device(device); }
  WaitAtEnd(const WaitAtEnd&) = delete;
  WaitAtEnd& operator=(const WaitAtEnd&) = delete;

  int device;
};

class DeviceEnsemble final : public Ensemble<float> {
 public:
  // The device is current.
  DeviceEnsemble(const EnsembleJob<float>& job, const Execution& execution, const CurrentDevice& device)
      : net_(job.net),
        runs_(job.runs),
        batch_size_(job.batch_size),
        section_count_(1 + moments_of(job.optimizer.rule)),
        device_(device.number()),
        stream_(static_cast<cudaStream_t>(execution.stream)),
        optimizer_(job.optimizer),
        trainer_(training_shape(false), runs_, device.limits(), execution.kernel, memory_, stream_),
        predictor_({net_, Task::kPredict, kRuleOf<PlainDescent>, batch_size_}, runs_, device.limits(), execution.kernel,
                   memory_, stream_),
        tallies_(static_cast<size_t>(runs_)) {
    const Range range(Phase::kCopies, runs_);
    prepare_window();
    clear_outlier();
    const Step all_examples{INT64_MAX, 0, {}, 0, 0};
    predicted_step_ = upload(predicted_step_memory_, &all_examples, 1);
    reserve<float>(inputs_, runs_ * batch_size_ * (net_.vocabulary != 0 ? net_.context : net_.inputs));
    reserve<float>(targets_, runs_ * batch_size_ * outputs_per_example(net_));
    reserve<uint8_t>(mask_, runs_ * batch_size_);
    packed_mask_.resize(static_cast<size_t>(runs_ * batch_size_));
    upload_optimizer(job.optimizer);
    upload_state(job);
    dropout_seeds_ = upload(seed_memory_, job.dropout_seeds, runs_, 1);
  }

  [[nodiscard]] oe_report report() const override {
    return report_of(kVariantNames[static_cast<int>(trainer_.plan().variant)], device_);
  }

  void step(const Batch<float>& batch, double* losses) override {
    const CurrentDevice device(device_);
    const Range range(Phase::kTraining, runs_);
    const Kernels& trainer = trainer_for(batch.objective, device);
    Window window = window_;
    window.net.loss = batch.loss;
    const bool stays = losses != nullptr && device.holds(losses);
    if (stays) window.loss = losses;

    Pass pass = pass_of(trainer, device, batch.data);
    window.data = pass.data;
    pass.objective = {bring(device, example_weights_, batch.objective.example_weights, 1, batch.data.count),
                      upload(smoothing_, batch.objective.label_smoothing, runs_, 1)};
    pass.dropout_seeds = dropout_seeds_;
    pass.places = window.places;
    pass.net.loss = batch.loss;
    std::copy_n(sections_, section_count_, pass.sections);
    pass.end_example = batch_size_;
    pass.plans = {window.plans, 1};
    pass.examples = window.examples;
    launch(BatchSlots{runs_,
                      batch_size_,
                      batch.examples_per_run,
                      mask_on(device, batch),
                      window.examples,
                      ++steps_,
                      {batch.unchecked[0], batch.unchecked[1], batch.unchecked[2]},
                      outlier_},
           stream_);
    trainer.before_steps(window);
    trainer.launch(pass, window);
    trainer.after_steps(window);
    for (const Unchecked& unchecked : batch.unchecked)
      may_have_outlier_ = may_have_outlier_ || unchecked.array.rows > 0;
    if (losses == nullptr || stays) return;
    refuse_outlier(steps_);
    copy(losses, window.loss, bytes<double>(runs_), stream_);
  }

  void predict(const Data<float>& inputs, int64_t examples, bool per_run, float* outputs) override {
    const CurrentDevice device(device_);
    const Range range(Phase::kEvaluation, runs_);
    refuse_outlier();
    const int64_t count = runs_ * examples * outputs_per_example(net_);
    Pass pass = pass_of(predictor_, device, inputs);
    pass.end_example = examples;
    pass.examples_per_run = per_run ? examples : 0;
    pass.plans = {predicted_step_, 0};
    pass.predictions = device.holds(outputs) ? outputs : reserve<float>(predictions_, count);
    predictor_.launch(pass);
    if (pass.predictions != outputs) copy(outputs, pass.predictions, bytes<float>(count), stream_);
    check(cudaStreamSynchronize(stream_), "predicting");  // the inputs may be a copy that is about to go
  }

  void set_optimizer(const Optimizer& optimizer) override {
    const CurrentDevice device(device_);
    upload_optimizer(optimizer);
  }

  void read(int64_t first_run, int64_t runs, const StateOut<float>& out) override {
    const CurrentDevice device(device_);
    const Range range(Phase::kCopies, runs);
    refuse_outlier();
    download_counts(first_run, runs, out.steps_taken, out.diverged_at);
    for (int section = 0; section < section_count_; ++section) {
      float* rows = section == 0 ? out.weights : out.moments[section - 1];
      if (rows == nullptr) continue;
      copy(rows, sections_[section] + first_run * net_.params, bytes<float>(runs * net_.params), stream_);
      std::transform(rows, rows + runs * net_.params, rows, canonical<float>);
    }
    for (int64_t row = 0; row < runs; ++row) {
      float* weights = out.weights + row * net_.params;
      if (out.diverged_at[row] < 0 && !std::all_of(weights, weights + net_.params, is_finite<float>))
        out.diverged_at[row] = out.steps_taken[row];
      if (out.diverged_at[row] >= 0) std::fill_n(weights, net_.params, canonical_nan<float>());
    }
  }

  void read_counts(int64_t* steps_taken, int64_t* diverged_at) override {
    const CurrentDevice device(device_);
    download_counts(0, runs_, steps_taken, diverged_at);
  }

  void write(int64_t run, const StateIn<float>& state) override {
    const CurrentDevice device(device_);
    const Range range(Phase::kCopies, 1);
    for (int section = 0; section < section_count_; ++section) {
      copy(sections_[section] + run * net_.params, rows_in(state, section).data, bytes<float>(net_.params), stream_);
    }
    const Tally tally = starting_tally(state.steps_taken, state.diverged_at, 0);
    copy(window_.tallies + run, &tally, sizeof(tally), stream_);
  }

 private:
  template <class T>
  static size_t bytes(int64_t count) {
    return static_cast<size_t>(count) * sizeof(T);
  }

  static PerRun<float> rows_in(const StateIn<float>& state, int section) {
    return section == 0 ? state.weights : state.moments[section - 1];
  }

  template <class T>
  T* reserve(DeviceBuffer& buffer, int64_t count) {
    return buffer.reserve<T>(memory_, count, stream_);
  }

  template <class T>
  T* upload(DeviceBuffer& buffer, const T* values, int64_t count) {
    T* memory = reserve<T>(buffer, count);
    copy(memory, values, bytes<T>(count), stream_);
    return memory;
  }

  template <class T>
  PerRun<T> upload(DeviceBuffer& buffer, PerRun<T> values, int64_t rows, int64_t columns) {
    if (values.data == nullptr) return {};
    return {upload(buffer, values.data, (rows - 1) * values.stride + columns), values.stride};
  }

  template <class T>
  PerRun<T> bring(const CurrentDevice& device, DeviceBuffer& buffer, PerRun<T> values, int64_t rows, int64_t columns) {
    return values.data == nullptr || device.holds(values.data) ? values : upload(buffer, values, rows, columns);
  }

  [[nodiscard]] Shape training_shape(bool weighs_examples) const {
    return {net_, Task::kTrain, optimizer_.rule, batch_size_, &optimizer_, weighs_examples};
  }

  const Kernels& trainer_for(const Objective<float>& objective, const CurrentDevice& device) {
    const bool weighs = objective.example_weights.data != nullptr || objective.label_smoothing.data != nullptr;
    if (!weighs || trainer_.plan().variant == Variant::kTiled) return trainer_;
    if (!weighing_trainer_)
      weighing_trainer_.emplace(training_shape(true), runs_, device.limits(), "auto", memory_, stream_);
    return *weighing_trainer_;
  }

  void clear_outlier() { clear(outlier_, 1, stream_); }

  // Reports, once, what the queued steps found.
  void refuse_outlier(int64_t current_step = 0) {
    if (!std::exchange(may_have_outlier_, false)) return;
    Outlier found{};
    copy(&found, outlier_, sizeof(found), stream_);
    if (found.is_found == 0) return;
    clear_outlier();
    refuse(describe_outlier(found.bounds, found.run, found.example, found.column, join(found.value)),
           found.step == current_step
               ? ""
               : "; that was in an earlier step, and each step with such a value changed nothing");
  }

  void prepare_window() {
    const int64_t only_record = 1;
    window_.net = trainer_.pass().net;
    window_.orders.batch_size = batch_size_;
    window_.runs = runs_;
    window_.steps = window_.record_count = 1;
    window_.tallies = memory_.take<Tally>(runs_);
    window_.examples = memory_.take<int64_t>(runs_ * batch_size_);
    window_.places = memory_.take<int64_t>(net_.program->has_dropout ? runs_ * batch_size_ : 0);
    window_.plans = memory_.take<Step>(runs_);
    window_.totals = memory_.take<Totals>(runs_);
    window_.loss = memory_.take<double>(runs_);
    window_.record_steps = upload(record_memory_, &only_record, 1);
  }

  // A failure leaves the old values in use.
  void upload_optimizer(const Optimizer& optimizer) {
    std::deque<DeviceBuffer>& buffers = optimizer_memory_[1 - optimizer_in_use_];
    size_t used = 0;
    window_.optimizer = with_arrays_moved(optimizer, net_, [&](auto rows, int64_t columns) {
      if (used == buffers.size()) buffers.emplace_back();
      return upload(buffers[used++], rows, runs_, columns);
    });
    optimizer_ = optimizer;
    optimizer_in_use_ = 1 - optimizer_in_use_;
  }

  void upload_state(const EnsembleJob<float>& job) {
    DeviceBuffer given[kMostSections + 2];
    StartRuns start{runs_,
                    net_.params,
                    window_.optimizer,
                    {},
                    {},
                    upload(given[kMostSections], job.state.steps_taken, runs_, 1),
                    upload(given[kMostSections + 1], job.state.diverged_at, runs_, 1),
                    window_.tallies};
    for (int section = 0; section < section_count_; ++section) {
      start.sections[section] = sections_[section] = memory_.take<float>(runs_ * net_.params);
      start.given[section] = upload(given[section], rows_in(job.state, section), runs_, net_.params);
    }
    launch(start, stream_);
    for (DeviceBuffer& buffer : given) buffer.clear(memory_, stream_);
  }

  void download_counts(int64_t first_run, int64_t runs, int64_t* steps_taken, int64_t* diverged_at) {
    copy(tallies_.data(), window_.tallies + first_run, bytes<Tally>(runs), stream_);
    for (size_t row = 0; row < static_cast<size_t>(runs); ++row) {
      steps_taken[row] = tallies_[row].steps_taken;
      diverged_at[row] = tallies_[row].diverged_at;
    }
  }

  Mask mask_on(const CurrentDevice& device, const Batch<float>& batch) {
    if (batch.mask.data == nullptr || device.holds(batch.mask.data)) return batch.mask;
    const int64_t each = batch.examples_per_run;
    for (int64_t row = 0; row < runs_ * each; ++row) {
      packed_mask_[static_cast<size_t>(row)] = is_present(batch.mask, row / each, row % each) ? 1 : 0;
    }
    return {upload(mask_, packed_mask_.data(), runs_ * each), each, 1};
  }

  Pass pass_of(const Kernels& kernel, const CurrentDevice& device, const Data<float>& data) {
    const auto rows = [&]<class T>(DeviceBuffer& buffer, const T* values, int64_t stride, int64_t columns) {
      return bring(device, buffer, PerRun<T>{values, stride}, data.count, columns).data;
    };
    Pass pass = kernel.pass();
    pass.data = data;
    pass.data.features = rows(inputs_, data.features, data.x_stride, net_.inputs);
    pass.data.tokens = rows(inputs_, data.tokens, data.x_stride, net_.context);
    pass.data.labels = rows(targets_, data.labels, data.y_stride, scored_positions(data, net_));
    pass.data.targets = rows(targets_, data.targets, data.y_stride, scored_positions(data, net_) * net_.outputs);
    pass.runs = runs_;
    pass.tallies = window_.tallies;
    pass.weights = {sections_[0], net_.params};
    pass.steps = 1;
    pass.totals = window_.totals;
    return pass;
  }

  Network net_;
  int64_t runs_;
  int64_t batch_size_;
  int section_count_;
  int device_;
  cudaStream_t stream_;
  Stream idle_stream_;
  DeviceMemory memory_{idle_stream_.get()};
  const WaitAtEnd wait_{device_};
  Optimizer optimizer_;  // on the host
  Kernels trainer_;
  std::optional<Kernels> weighing_trainer_;  // from the first step that `trainer_` can't take
  Kernels predictor_;
  Window window_{};
  float* sections_[kMostSections] = {};
  PerRun<uint64_t> dropout_seeds_{};
  const Step* predicted_step_ = nullptr;
  std::vector<Tally> tallies_;
  std::vector<uint8_t> packed_mask_;
  int optimizer_in_use_ = 0;
  int64_t steps_ = 0;
  Outlier* outlier_ = memory_.take<Outlier>(1);
  bool may_have_outlier_ = false;
  DeviceBuffer record_memory_;
  std::deque<DeviceBuffer> optimizer_memory_[2];
  DeviceBuffer seed_memory_;
  DeviceBuffer example_weights_;
  DeviceBuffer smoothing_;
  DeviceBuffer predicted_step_memory_;
  DeviceBuffer inputs_;
  DeviceBuffer targets_;
  DeviceBuffer mask_;
  DeviceBuffer predictions_;
};

}  // namespace

std::unique_ptr<Ensemble<float>> make_ensemble(const EnsembleJob<float>& job, const Execution& execution) {
  const CurrentDevice device(execution.device);
  return std::make_unique<DeviceEnsemble>(job, execution, device);
}

}  // namespace oe::cuda
