// Takes the tensors that operations read as grids out of the flat layout before a step, and their gradient back after.
#include "cuda/device/learn.cuh"
#include "cuda/device/run_memory.cuh"
#include "cuda/device/team.cuh"

namespace oe::cuda {
namespace {

// Calls use(run, index in the flat layout, the weight's place in the workspace, its gradient's, the next plane's
// distance).
template <class Use>
OE_DEVICE void for_each_table_entry(const EndPass& job, Use use) {
  const auto [run, rank, size] = thread_of_run(job.runs.count);
  if (!takes_step(job, run)) return;
  const List<Tensor> tensors = job.pass.net.program->tensors;
  float* own = job.runs.workspace(run);
  for (int index = 0; index < tensors.count; ++index) {
    const Table table = job.runs.tables[index];
    const Tensor tensor = tensors[index];
    if (table.weights == kAbsent) continue;
    for_each_cell(rank, size, tensor.rows, tensor.columns, [&, run = run](int r, int c) {
      float* entry = own + int64_t{r} * table.stride + c;
      use(run, tensor.offset + int64_t{r} * tensor.columns + c, entry + table.weights, entry + table.gradient,
          table.stride / 2);
    });
  }
}

}  // namespace

// A weight in a product that is not finite spoils the loss by itself, but a row of a table may go unread.
__global__ void tiled_copy_tables(const __grid_constant__ EndPass job) {
  const TiledRuns& runs = job.runs;
  for_each_table_entry(job, [&](int64_t run, int64_t flat, float* weight, float* gradient, int change) {
    *weight = row_of(runs.weights, run)[flat];
    if (!is_finite(*weight)) atomicOr(&runs.blocks[run].spoiled, 1U);
    if (is_dual(runs.task)) weight[change] = row_of(runs.direction, run)[flat];
    if (runs.task == Task::kHessian) {
      *gradient = gradient[change] = 0;
    } else if (learns(runs.task)) {
      *gradient = runs.accumulates ? runs.gradient[run * runs.net.params + flat] : 0;  // its chain goes on
    }
  });
}

__global__ void tiled_learn_tables(const __grid_constant__ EndPass job) {
  const TiledRuns& runs = job.runs;
  for_each_table_entry(job, [&](int64_t run, int64_t flat, const float* /*weight*/, const float* gradient, int change) {
    if (!runs.accumulates) return learn_one(runs, run, flat, *gradient);
    float& total = runs.gradient[run * runs.net.params + flat];
    total = runs.task == Task::kHessian ? total + gradient[change] : *gradient;
  });
}

void launch_copy_tables(const EndPass& job, int64_t largest, cudaStream_t stream) {
  clear(job.runs.blocks, job.runs.count, stream);
  start_by_run(tiled_copy_tables, job, job.runs, largest, stream);
}

void launch_learn_tables(const EndPass& job, int64_t largest, cudaStream_t stream) {
  start_by_run(tiled_learn_tables, job, job.runs, largest, stream);
}

}  // namespace oe::cuda
