// evaluate, each example's loss, predict and gradient on a GPU.
#include "cuda/jobs.h"
#include "cuda/launcher.h"

namespace oe::cuda {
namespace {

Task task_of(Query query) {
  if (query == Query::kEvaluate || query == Query::kEachLoss) return Task::kScore;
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
  const int64_t values = task == Task::kPredict ? job.data.count * outputs_per_example(job.net) : params;
  const bool is_each = job.query == Query::kEachLoss;
  const int64_t losses = is_each ? job.data.count : 1;
  Call call(execution, job.runs);
  Transfers shared(call);
  const Launcher launcher(call, shared, {job.net, task, kRuleOf<PlainDescent>, job.data.count, nullptr, is_each},
                          job.data, job.runs, execution.kernel);

  Footprint footprint(call);
  footprint.input(job.weights, params);
  footprint.output(job.values, values);
  footprint.output(job.loss, losses);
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
    scores = {.net = pass.net,
              .runs = runs,
              .scored = job.data.scored,
              .totals = totals,
              .accuracy = transfers.output(job.accuracy, 1, first, runs),
              .stride = 1};
    (is_each ? pass.each_loss : scores.loss) = transfers.output(job.loss, losses, first, runs);
  };
  const auto compute = [&](int set) {
    const Pass& pass = chunks[set].pass;
    call.phases().enter(Phase::kEvaluation, pass.runs);
    launcher.run(pass, 0, 1);
    if (task == Task::kScore) launch(chunks[set].scores, call.stream());
    if (is_each) {  // as the mean is, by a weight that no example reads
      launch_find_spoiled({.runs = pass.runs, .params = params, .from = pass.weights, .spoiled = spoiled},
                          call.stream());
      launch(SpoilRows{pass.runs, losses, pass.each_loss, spoiled, totals}, call.stream());
    }
    if (task != Task::kGradient) return;
    const Export gradients{pass.runs, params, {pass.gradient, params}, pass.gradient, params, spoiled, totals};
    launch_find_spoiled(gradients, call.stream());
    launch(gradients, call.stream());
  };
  call.in_chunks(job.runs, size, {upload, compute, [&](int set) { chunks[set].transfers.download(); }});
}

}  // namespace oe::cuda
