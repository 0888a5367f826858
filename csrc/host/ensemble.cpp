// An ensemble on the host: every group of runs stays in its kernel's layout, and a crew stays ready to share them.
#include <deque>
#include <vector>

#include "host/crew.h"
#include "host/stepper.h"

namespace oe {
namespace {

constexpr int kLeastCapacity = 4;  // examples that `predict` takes at a time

template <class T>
struct Member {
  Member(const GroupShape& shape, const Kernel<T>& kernel, const EnsembleJob<T>& job, Crew* crew)
      : worker(nullptr, crew, false),
        runs(shape, kernel, job.batch_size, job.dropout_seeds, worker),
        slots(static_cast<size_t>(kernel.lanes * job.batch_size + kBlockExamples)) {}

  Worker worker;
  Stepper<T> runs;
  std::vector<int64_t> slots;
  bool has_full_slots = false;  // left from the last step
};

template <class T>
class HostEnsemble final : public Ensemble<T> {
 public:
  HostEnsemble(const EnsembleJob<T>& job, const GroupShape& shape, const Plan<T>& plan, int threads)
      : net_(job.net),
        optimizer_(job.optimizer),
        batch_size_(job.batch_size),
        capacity_(shape.capacity),
        lanes_(plan.kernel.lanes),
        report_(plan.report),
        shares_each_run_(plan.crew_size > 1),
        crew_(threads) {
    const Range range(Phase::kPacking, job.runs);
    report_.threads = crew_.size();
    for (int64_t first = 0; first < job.runs; first += lanes_) {
      std::array<int64_t, kMaxLanes> runs{};
      for (int lane = 0; lane < lanes_; ++lane) runs[lane] = first + lane < job.runs ? first + lane : kVacant;
      groups_.emplace_back(shape, plan.kernel, job, shares_each_run_ ? &crew_ : nullptr)
          .runs.load(job.state, optimizer_, runs);
    }
  }

  [[nodiscard]] oe_report report() const override { return report_; }

  void step(const Batch<T>& batch, double* losses) override {
    const bool is_full = batch.mask.data == nullptr && batch.examples_per_run == batch_size_;
    Network scored = net_;
    scored.loss = batch.loss;
    share(Phase::kTraining, [&](Member<T>& group) {
      Stepper<T>& runs = group.runs;
      if (!is_full || !group.has_full_slots) list_slots(batch, group);
      group.has_full_slots = is_full;
      runs.set_loss(batch.loss);
      runs.set_objective(batch.objective);
      runs.step(optimizer_, batch.data, group.slots.data(), batch_size_, is_full);
      for (int lane = 0; lane < runs.size(); ++lane) {
        const double loss = close_interval(runs.tally(lane), scored);
        if (losses != nullptr) losses[runs.run(lane)] = loss;
      }
    });
  }

  void predict(const Data<T>& inputs, int64_t examples, bool per_run, T* outputs) override {
    share(Phase::kEvaluation, [&](Member<T>& group) {
      Stepper<T>& runs = group.runs;
      for (int64_t first = 0; first < examples; first += capacity_) {
        const int count = static_cast<int>(std::min<int64_t>(capacity_, examples - first));
        const auto rows = by_lane(runs.size(), [&](int lane) {
          return outputs + (runs.run(lane) * examples + first) * outputs_per_example(net_);
        });
        predict_block(runs, inputs, per_run ? examples : 0, first, count, rows);
      }
    });
  }

  void set_optimizer(const Optimizer& optimizer) override {
    optimizer_ = optimizer;
    for (Member<T>& group : groups_) group.runs.set_optimizer(optimizer);
  }

  void read(int64_t first_run, int64_t runs, const StateOut<T>& out) override {
    const Range range(Phase::kCopies, runs);
    for (int64_t index = first_run / lanes_; index * lanes_ < first_run + runs; ++index) {
      Stepper<T>& group = groups_[static_cast<size_t>(index)].runs;
      const auto row_of_lane = [&](int lane) { return group.run(lane) - first_run; };
      const auto is_wanted = [&](int lane) { return row_of_lane(lane) >= 0 && row_of_lane(lane) < runs; };
      const auto write_to = [&](Section section, T* rows) {
        return group.write(section, by_lane(group.size(), [&](int lane) {
                             return is_wanted(lane) ? rows + row_of_lane(lane) * net_.params : nullptr;
                           }));
      };
      const unsigned finite = write_to(Section::kWeights, out.weights);
      for (int moment = 0; moment < moments_of(optimizer_.rule); ++moment) {
        if (out.moments[moment] != nullptr) write_to(moment_section(moment), out.moments[moment]);
      }
      for (int lane = 0; lane < group.size(); ++lane) {
        if (!is_wanted(lane)) continue;
        const Tally& tally = group.tally(lane);
        out.steps_taken[row_of_lane(lane)] = tally.steps_taken;
        out.diverged_at[row_of_lane(lane)] =
            tally.diverged_at < 0 && (finite >> lane & 1) == 0 ? tally.steps_taken : tally.diverged_at;
      }
    }
  }

  void read_counts(int64_t* steps_taken, int64_t* diverged_at) override {
    for (Member<T>& group : groups_) {
      for (int lane = 0; lane < group.runs.size(); ++lane) {
        *steps_taken++ = group.runs.tally(lane).steps_taken;
        *diverged_at++ = group.runs.tally(lane).diverged_at;
      }
    }
  }

  void write(int64_t run, const StateIn<T>& state) override {
    const Range range(Phase::kPacking, 1);
    groups_[static_cast<size_t>(run / lanes_)].runs.replace(static_cast<int>(run % lanes_), state,
                                                            moments_of(optimizer_.rule));
  }

 private:
  // Each thread always gets the same groups, which so stay in its cache.
  template <class Body>
  void share(Phase phase, Body body) {
    const int members = shares_each_run_ ? 1 : crew_.size();
    const auto do_part = [&](int member) {
      const size_t first = groups_.size() * static_cast<size_t>(member) / static_cast<size_t>(members);
      const size_t end = groups_.size() * static_cast<size_t>(member + 1) / static_cast<size_t>(members);
      const Stepper<T>& last = groups_[end - 1].runs;
      const Range range(phase, last.run(0) + last.size() - groups_[first].runs.run(0));
      for (size_t index = first; index < end; ++index) body(groups_[index]);
    };
    if (members == 1) return do_part(0);
    crew_.run([](const void* context, int member) { (*static_cast<decltype(&do_part)>(context))(member); }, &do_part);
  }

  void list_slots(const Batch<T>& batch, Member<T>& group) const {
    int64_t* slot = group.slots.data();
    for (int lane = 0; lane < group.runs.size(); ++lane) {
      const int64_t run = group.runs.run(lane);
      for (int64_t k = 0; k < batch_size_; ++k) *slot++ = example_in(batch.mask, batch.examples_per_run, run, k);
    }
  }

  void predict_block(Stepper<T>& runs, const Data<T>& inputs, int64_t examples_per_run, int64_t first, int count,
                     const std::array<T*, kMaxLanes>& rows) const {
    std::array<int64_t, size_t{kMaxLanes} * kBlockExamples>
        examples;  // NOLINT(*-member-init): filled as far as it is read
    Block<T> block{};
    block.examples = examples.data();
    block.lane_stride = examples_per_run != 0 ? count : 0;
    block.fewest = block.most = count;
    for (int lane = 0; lane < (examples_per_run != 0 ? lanes_ : 1); ++lane) {
      const int64_t run = runs.run(0) + std::min(lane, runs.size() - 1);
      std::iota(examples.data() + lane * block.lane_stride, examples.data() + lane * block.lane_stride + count,
                run * examples_per_run + first);
    }
    runs.group().predict(inputs, block, rows.data());
    const int64_t values = count * outputs_per_example(net_);
    for (int lane = 0; lane < runs.size(); ++lane) {
      if (runs.tally(lane).diverged_at >= 0) std::fill_n(rows[lane], values, canonical_nan<T>());
      canonicalize(rows[lane], values);
    }
  }

  Network net_;
  Optimizer optimizer_;
  int64_t batch_size_;
  int capacity_;
  int lanes_;
  oe_report report_;
  bool shares_each_run_;
  Crew crew_;
  std::deque<Member<T>> groups_;
};

template <class T>
std::unique_ptr<Ensemble<T>> make_ensemble(const HostBackend& backend, const EnsembleJob<T>& job,
                                           const Execution& execution) {
  constexpr double kManySteps = 1e6;
  constexpr double kOperationsPerThread = 3e5;  // about what a meeting of the crew costs
  const GroupShape shape = shape_for_steps(job.net, job.optimizer, job.batch_size, kLeastCapacity);
  const double operations =
      static_cast<double>(job.runs) * 6 * weight_uses(job.net) * (static_cast<double>(job.batch_size) + 2);
  Execution worthwhile = execution;
  if (std::string_view(execution.kernel) == "auto") {
    worthwhile.threads =
        static_cast<int>(std::clamp(operations / kOperationsPerThread, 1.0, static_cast<double>(execution.threads)));
  }
  Plan<T> plan{};
  backend.choose({shape, job.runs, kManySteps}, worthwhile, plan);
  const int64_t groups = divide_up<int64_t>(job.runs, plan.kernel.lanes);
  require_memory(group_bytes(shape, plan.kernel, static_cast<double>(job.batch_size) * sizeof(int64_t)) *
                     static_cast<double>(groups),
                 "the ensemble");
  const int threads =
      plan.crew_size > 1 ? plan.crew_size : static_cast<int>(std::min<int64_t>(groups, worthwhile.threads));
  return std::make_unique<HostEnsemble<T>>(job, shape, plan, threads);
}

}  // namespace

std::unique_ptr<Ensemble<float>> HostBackend::ensemble(const EnsembleJob<float>& job,
                                                       const Execution& execution) const {
  return make_ensemble(*this, job, execution);
}

std::unique_ptr<Ensemble<double>> HostBackend::ensemble(const EnsembleJob<double>& job,
                                                        const Execution& execution) const {
  return make_ensemble(*this, job, execution);
}

}  // namespace oe
