// The tiled kernels at the two ends of a network: those that read examples and tables, and those that use the outputs.
#include "cuda/device/launch.cuh"
#include "cuda/device/learn.cuh"
#include "cuda/device/loss.cuh"

namespace oe::cuda {
namespace {

constexpr int kEndThreads = 256;
constexpr int kWarpsPerBlock = kEndThreads / kWarpSize;

OE_DEVICE Examples examples_of(const EndPass& job, int64_t run) {
  const Pass& pass = job.pass;
  const int64_t first = job.runs.first_example;
  const bool is_skipped = pass.task != Task::kPredict && has_diverged(pass, run);
  const int64_t end = is_skipped ? 0 : lesser(row_of(pass.plans, run)[job.step].examples, pass.end_example);
  return examples_at(pass, run, job.step, first,
                     static_cast<int>(lesser<int64_t>(greater<int64_t>(end - first, 0), job.runs.capacity)));
}

// Gives each run `each` warps, and calls body(run, the warp's number among them, lane).
template <class Body>
OE_DEVICE void as_warp_of_run(int each, Body body) {
  const auto blocks = static_cast<unsigned>(divide_up(each, kWarpsPerBlock));
  const int warp = static_cast<int>(blockIdx.x % blocks) * kWarpsPerBlock + thread_in_block() / kWarpSize;
  if (warp < each) body(int64_t{blockIdx.x / blocks}, warp, thread_in_block() % kWarpSize);
}

void start_warps(void (*kernel)(EndPass), const EndPass& job, int each, cudaStream_t stream) {
  start(kernel, job, job.runs.count * divide_up(each, kWarpsPerBlock), kEndThreads, 0, stream);
}

}  // namespace

// A dense weight that is not finite spoils the loss by itself, but a row of the table may go unread.
__global__ void tiled_watch_table(const __grid_constant__ EndPass job) {
  for_each_entry(job.runs.count, int64_t{job.pass.net.vocabulary} * job.pass.net.embedding_dim,
                 [&](int64_t run, int64_t index) {
                   if (!is_finite(row_of(job.runs.weights, run)[index])) atomicOr(&job.runs.blocks[run].spoiled, 1U);
                 });
}

// x[e] = the features of example e, or its tokens' rows of the table end to end. A warp takes an example.
__global__ void tiled_gather(const __grid_constant__ EndPass job) {
  as_warp_of_run(job.runs.capacity, [&](int64_t run, int e, int lane) {
    const Pass& pass = job.pass;
    const Examples examples = examples_of(job, run);
    if (e == 0 && lane == 0) {
      RunBlock& block = job.runs.blocks[run];
      block.count = examples.count;
      if (examples.count > 0) {
        const Step& step = row_of(pass.plans, run)[job.step];
        block.ends_step = job.runs.first_example + examples.count == step.examples;
        block.update = step.update;
      }
    }
    if (e >= examples.count) return;
    const int64_t row = examples[e] * pass.data.x_stride;
    float* own = job.runs.workspace(run);
    float* __restrict__ to = own + job.inputs.values + int64_t{e} * job.inputs.stride;
    if (pass.net.vocabulary == 0) {
      const float* __restrict__ from = pass.data.features + row;
      OE_UNROLL_BY(8)
      for (int i = lane; i < pass.net.inputs; i += kWarpSize) to[i] = from[i];
      return;
    }
    const float* __restrict__ table = row_of(job.runs.weights, run);
    const int dim = pass.net.embedding_dim;
    OE_UNROLL_BY(4)
    for (int i = lane; i < pass.net.inputs; i += kWarpSize) {
      to[i] = table[int64_t{token_at(pass, row + i / dim)} * dim + i % dim];
    }
    for (int position = lane; position < pass.net.context; position += kWarpSize) {
      own[job.tokens + int64_t{e} * pass.net.context + position] = bit_cast<float>(token_at(pass, row + position));
    }
  });
}

// dtable[token] += dx[e, position], in rising (e, position), and then the update. A warp takes a token's row.
__global__ void tiled_learn_table(const __grid_constant__ EndPass job) {
  as_warp_of_run(job.pass.net.vocabulary, [&](int64_t run, int token, int lane) {
    const Network& net = job.pass.net;
    const float* own = job.runs.workspace(run);
    const int64_t uses = int64_t{job.runs.blocks[run].count} * net.context;
    for (int first = 0; first < net.embedding_dim && uses > 0; first += kWarpSize) {
      const bool exists = first + lane < net.embedding_dim;
      const int64_t index = int64_t{token} * net.embedding_dim + first + lane;
      float sum = exists && job.runs.first_example > 0 ? job.runs.gradient[run * job.runs.params + index] : 0.0F;
      for (int64_t seen = 0; seen < uses; seen += kWarpSize) {
        const bool matches = seen + lane < uses && bit_cast<int>(own[job.tokens + seen + lane]) == token;
        for (unsigned left = __ballot_sync(kWholeWarp, matches ? 1 : 0); left != 0 && exists; left &= left - 1) {
          const auto use = static_cast<uint32_t>(seen + __ffs(static_cast<int>(left)) - 1);
          const auto context = static_cast<uint32_t>(net.context);
          sum += own[job.inputs.errors + int64_t{use / context} * job.inputs.stride +
                     int64_t{use % context} * net.embedding_dim + first + lane];
        }
      }
      // Plain SGD leaves an unread row as it is.
      const bool stays =
          job.runs.task == Task::kTrain && job.runs.blocks[run].ends_step && job.runs.rule == kRuleOf<PlainDescent>;
      if (!exists || (stays && sum == 0)) continue;
      learn_one(job.runs, run, index, sum, false);
      if (!is_finite(row_of(job.runs.weights, run)[index])) atomicOr(&job.runs.blocks[run].spoiled, 1U);
    }
  });
}

// Turns the outputs into their errors, or writes them as predictions. A block takes a run.
__global__ void tiled_loss(const __grid_constant__ EndPass job) {
  const int64_t run = blockIdx.x;
  const Examples examples = examples_of(job, run);
  if (examples.count == 0) return;
  const Matrix<int64_t> outputs{job.runs.workspace(run) + job.outputs.values, job.outputs.stride};
  if (job.pass.task == Task::kPredict) return write_predictions(BlockTeam{}, job.pass, run, examples, outputs);
  take_loss(BlockTeam{}, job.pass, run, job.step, examples, outputs, shared_memory(), shared_memory() + kBlockExamples,
            &job.runs.blocks[run].spoiled);
}

void launch_watch_table(const EndPass& job, cudaStream_t stream) {
  check(cudaMemsetAsync(job.runs.blocks, 0, static_cast<size_t>(job.runs.count) * sizeof(RunBlock), stream),
        "clearing flags");
  const int64_t entries = int64_t{job.pass.net.vocabulary} * job.pass.net.embedding_dim;
  if (entries > 0) start_loop(tiled_watch_table, job, threads_for_entries(job.runs.count, entries), stream);
}

void launch_gather(const EndPass& job, cudaStream_t stream) {
  start_warps(tiled_gather, job, job.runs.capacity, stream);
}

void launch_learn_table(const EndPass& job, cudaStream_t stream) {
  start_warps(tiled_learn_table, job, job.pass.net.vocabulary, stream);
}

void launch_loss(const EndPass& job, cudaStream_t stream) {
  const int64_t wanted = round_up<int64_t>(int64_t{job.runs.capacity} * job.pass.net.outputs, kWarpSize);
  start(tiled_loss, job, job.runs.count, static_cast<int>(lesser<int64_t>(wanted, 2 * kEndThreads)),
        2 * kBlockExamples * sizeof(float), stream);
}

}  // namespace oe::cuda
