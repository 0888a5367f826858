// Passes over the data with fixed weights, on the host.
#include <memory>

#include "host/passes.h"

namespace oe {
namespace {

// The runs [first_run, first_run + size), loaded into a group.
template <class T>
struct Loaded {
  const QueryJob<T>& job;
  Group<T>& group;
  Worker& worker;
  int capacity;
  int64_t first_run;
  int size;

  template <class Use>
  void pass(Use use) const {
    for_each_block(job.net, job.data, capacity, [&](const Block<T>& block, int64_t first) {
      use(block, first);
      worker.advance(block.most);
    });
  }

  void evaluate() const {
    Totals totals{};
    pass([&](const Block<T>& block, int64_t) { group.score(job.data, block, job.accuracy != nullptr, totals); });
    for (int lane = 0; lane < size; ++lane) {
      job.loss[first_run + lane] = mean_loss(job.net, totals.loss[lane], job.data.scored);
      if (job.accuracy == nullptr) continue;
      job.accuracy[first_run + lane] = mean_accuracy(job.net, totals.right[lane], totals.loss[lane], job.data.scored);
    }
  }

  void each_loss() const {
    Totals totals{};
    pass([&](Block<T> block, int64_t first) {
      for (int lane = 0; lane < size; ++lane) {
        block.each_loss[lane] = job.loss + (first_run + lane) * job.data.count + first;
        std::fill_n(block.each_loss[lane], block.most, 0.0);
      }
      group.score(job.data, block, false, totals);
      for (int e = 0; e < block.most; ++e) {
        const int64_t scored = count_scored(job.net, job.data, block.examples + e, 1);
        for (int lane = 0; lane < size; ++lane)
          block.each_loss[lane][e] = mean_loss(job.net, block.each_loss[lane][e], scored);
      }
    });
    for (int lane = 0; lane < size; ++lane) {  // as the mean is, by a weight that no example reads
      double* losses = job.loss + (first_run + lane) * job.data.count;
      const T* weights = row_of(job.weights, first_run + lane);
      if (!is_finite(totals.loss[lane]) && !std::all_of(weights, weights + job.net.params, is_finite<T>))
        std::fill_n(losses, job.data.count, canonical_nan<double>());
    }
  }

  void predict() const {
    const int64_t each = outputs_per_example(job.net);
    pass([&](const Block<T>& block, int64_t first) {
      const auto outputs =
          by_lane(size, [&](int lane) { return job.values + ((first_run + lane) * job.data.count + first) * each; });
      group.predict(job.data, block, outputs.data());
      for (int lane = 0; lane < size; ++lane) canonicalize(outputs[lane], int64_t{block.most} * each);
    });
  }

  void gradient() const {
    Totals totals{};
    group.clear(Section::kGradient);
    pass([&](const Block<T>& block, int64_t) { group.accumulate(job.data, block, totals); });
    const auto flats = by_lane(size, [&](int lane) { return job.values + (first_run + lane) * job.net.params; });
    group.store(Section::kGradient, flats.data());
    for (int lane = 0; lane < size; ++lane) {
      T* flat = flats[lane];
      if (!canonicalize(flat, job.net.params) || !is_finite(totals.loss[lane])) {
        std::fill_n(flat, job.net.params, canonical_nan<T>());
      }
    }
  }
};

template <class T>
void run_query(const HostBackend& backend, const QueryJob<T>& job, const Execution& execution) {
  // Only a gradient's bits depend on the block size. A shorter block keeps a forward pass in cache.
  const bool is_gradient = job.query == Query::kGradient;
  const int most = is_gradient ? job.net.block_examples : std::min(48, job.net.block_examples);
  const int capacity = static_cast<int>(std::min<int64_t>(job.data.count, most));
  const auto examples = static_cast<double>(job.data.count);
  const Demand demand{{job.net, kRuleOf<PlainDescent>, capacity, capacity, is_gradient}, job.runs, examples / capacity};
  Plan<T> plan{};
  backend.choose(demand, execution, plan);
  const int lanes = plan.kernel.lanes;

  run_workers(plan_workload(demand, plan, execution.threads, examples, 0), execution, [&](Worker& worker) {
    Phases phases(Phase::kPacking, 0);
    const std::unique_ptr<Group<T>> group(plan.kernel.create(demand.shape, worker));
    for (int64_t task = 0; worker.next_task(task);) {
      const int64_t first_run = task * lanes;
      const int size = static_cast<int>(std::min<int64_t>(lanes, job.runs - first_run));
      phases.enter(Phase::kPacking, size);
      group->load(Section::kWeights,
                  by_lane(size, [&](int lane) { return row_of(job.weights, first_run + lane); }).data());
      worker.spend(job.net.params * size);
      phases.enter(Phase::kEvaluation, size);
      const Loaded<T> loaded{job, *group, worker, capacity, first_run, size};
      switch (job.query) {
        case Query::kEvaluate: loaded.evaluate(); break;
        case Query::kPredict: loaded.predict(); break;
        case Query::kGradient: loaded.gradient(); break;
        case Query::kEachLoss: loaded.each_loss(); break;
      }
    }
  });
}

}  // namespace

void HostBackend::query(const QueryJob<float>& job, const Execution& execution) const {
  run_query(*this, job, execution);
}

void HostBackend::query(const QueryJob<double>& job, const Execution& execution) const {
  run_query(*this, job, execution);
}

}  // namespace oe
