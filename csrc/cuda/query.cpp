// evaluate, predict and gradient on a GPU.
#include "cuda/jobs.h"
#include "cuda/launcher.h"

namespace oe::cuda {
namespace {

Task task_of(Query query) {
  if (query == Query::kEvaluate) return Task::kScore;
  return query == Query::kPredict ? Task::kPredict : Task::kGradient;
}

struct QueryChunk {
  explicit QueryChunk(Call& call) : transfers(call) {}

  Transfers transfers;
  Pass pass{};
  Scores scores{};
};

}  // namespace

void run_query(const QueryJob<float>& job, const Execution& execution) {
  const Task task = task_of(job.query);
  const int64_t params = job.net.params;
  const int64_t values = task == Task::kPredict ? job.data.count * job.net.outputs : params;
  Call call(execution, job.runs);
  Transfers shared(call);
  const Launcher launcher(call, shared, {job.net, task, kRuleOf<PlainDescent>, job.data.count}, job.data, job.runs,
                          execution.kernel);

  Footprint footprint(call);
  footprint.input(job.weights, params);
  footprint.output(job.values, values);
  footprint.scratch<Totals>(3);
  const int64_t size =
      plan_chunk(launcher.plan(), job.runs, footprint.bytes, kUsableMemory * free_bytes(), footprint.copied_bytes);
  auto* totals = shared.scratch<Totals>(size);
  auto* spoiled = shared.scratch<uint32_t>(size);
  QueryChunk chunks[2] = {QueryChunk(call), QueryChunk(call)};

  const auto upload = [&](int set, int64_t first, int64_t runs) {
    auto& [transfers, pass, scores] = chunks[set];
    transfers.rewind();
    pass = launcher.pass(runs);
    pass.weights = transfers.input(job.weights, params, first, runs);
    pass.totals = totals;
    pass.counts_right = job.accuracy != nullptr;
    (task == Task::kPredict ? pass.predictions : pass.gradient) = transfers.output(job.values, values, first, runs);
    scores = {pass.net,
              runs,
              job.data.count,
              nullptr,
              totals,
              transfers.output(job.loss, 1, first, runs),
              transfers.output(job.accuracy, 1, first, runs),
              1};
  };
  const auto compute = [&](int set) {
    const Pass& pass = chunks[set].pass;
    call.phases().enter(Phase::kEvaluation, pass.runs);
    launcher.run(pass, 0, 1);
    if (task == Task::kScore) launch(chunks[set].scores, call.stream());
    if (task != Task::kGradient) return;
    const Export gradients{pass.runs, params, pass.gradient, pass.gradient, params, spoiled, totals,
                           nullptr,   {},     nullptr};
    launch_find_spoiled(gradients, call.stream());
    launch(gradients, call.stream());
  };
  call.in_chunks(job.runs, size, {upload, compute, [&](int set) { chunks[set].transfers.download(); }});
}

}  // namespace oe::cuda
