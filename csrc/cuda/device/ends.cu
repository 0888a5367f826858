// The tiled kernels at the two ends of a network: the one that reads the examples, and the one that uses the outputs.
#include "cuda/device/loss.cuh"
#include "cuda/device/output_rows.cuh"

namespace oe::cuda {
namespace {

constexpr int kLossThreads = 512;

OE_DEVICE void list_rows(const EndPass& job, int64_t run, Examples examples, int lane) {
  const Pass& pass = job.pass;
  const RunMemory<float> memory(job.runs, run);
  for (int e = lane; e < examples.count; e += kWarpSize) memory.example_numbers()[e] = examples[e];
  for (int row = lane; row < memory.rows().room(); row += kWarpSize) memory.rows().number(row);
  __syncwarp();
  if (lane != 0) return;
  memory.rows().list(pass.net, pass.data, memory.example_numbers(), examples.count);
  RunBlock& block = job.runs.blocks[run];
  for (int kind = 0; kind < kKindsOfRows; ++kind)
    block.rows[kind] = memory.count(memory.outputs()) > 0 ? memory.rows().count(static_cast<RowsOf>(kind)) : 0;
  if (examples.count == 0) return;
  const Step& step = row_of(pass.plans, run)[job.step];
  block.update = step.update;
  block.masks = {};
  if (pass.places == nullptr) return;
  block.masks = {value_of(pass.dropout_seeds, pass.first_run + run), step.steps_taken,
                 pass.places + (run * pass.steps + job.step) * pass.batch_size + examples.first};
}

OE_DEVICE void write_each_loss(const EndPass& job, const RunMemory<float>& memory, int64_t run, Examples examples) {
  const float* losses = memory.at(job.runs.offsets.losses);
  double* to = job.pass.each_loss + (job.pass.first_run + run) * job.pass.data.count + examples.first;
  for_each_index(BlockTeam{}, examples.count, [&](int e) {
    const int first = memory.first_row(memory.outputs(), e);
    const int end = memory.first_row(memory.outputs(), e + 1);
    double sum = 0;
    for (int row = first; row < end; ++row) sum += losses[row];
    to[e] = mean_loss(job.pass.net, sum, end - first);
  });
}

}  // namespace

// Copies each example's features or tokens into the workspace, a warp to each, and lists the block's rows.
__global__ void tiled_gather(const __grid_constant__ EndPass job) {
  const Pass& pass = job.pass;
  const auto [run, rank, size] = thread_of_run(job.runs.count);
  const Examples examples = examples_of(job, run);
  const RunMemory<float> memory(job.runs, run);
  const int lane = rank % kWarpSize;
  if (rank < kWarpSize) list_rows(job, run, examples, lane);
  for (int e = rank / kWarpSize; e < examples.count; e += size / kWarpSize) {
    const int64_t row = examples[e] * pass.data.x_stride;
    if (pass.net.vocabulary != 0) {
      for (int position = lane; position < pass.net.context; position += kWarpSize)
        *memory.tokens_from({e, position}) = token_at(pass, row + position);
      continue;
    }
    float* __restrict__ to = memory.values(0).at(e, 0);
    const float* __restrict__ from = pass.data.features + row;
    OE_UNROLL_BY(8)
    for (int i = lane; i < pass.net.inputs; i += kWarpSize) to[i] = from[i];
  }
}

// Turns the outputs into their errors, or writes them as predictions. A block takes a run.
__global__ __launch_bounds__(kLossThreads) void tiled_loss(const __grid_constant__ EndPass job) {
  const int64_t run = blockIdx.x;
  const Examples examples = examples_of(job, run);
  if (examples.count == 0) return;
  const RunMemory<float> memory(job.runs, run);
  const Grid<float> values = memory.values(memory.outputs());
  const Matrix<int64_t> outputs{values.data, static_cast<int>(values.stride)};
  const OutputRows rows(job.pass, memory, run, examples);
  if (job.pass.task == Task::kPredict) return write_predictions(BlockTeam{}, job.pass, run, rows, outputs);
  take_loss(BlockTeam{}, job.pass, run, job.step, rows, outputs, memory.at(job.runs.offsets.losses),
            memory.at(job.runs.offsets.rights), &job.runs.blocks[run].spoiled);
  if (job.pass.each_loss != nullptr) write_each_loss(job, memory, run, examples);
}

void launch_gather(const EndPass& job, cudaStream_t stream) {
  start_by_run(tiled_gather, job, job.runs, int64_t{job.runs.capacity} * kWarpSize, stream);
}

void launch_loss(const EndPass& job, int rows, cudaStream_t stream) {
  const int64_t wanted = round_up<int64_t>(int64_t{rows} * job.pass.net.outputs, kWarpSize);
  start(tiled_loss, job, job.runs.count, static_cast<int>(lesser<int64_t>(wanted, kLossThreads)), 0, stream);
}

}  // namespace oe::cuda
