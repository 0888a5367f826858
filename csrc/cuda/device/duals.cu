// The linear operation and the loss on dual numbers, whose sums keep the order of host/dual_machine.h. A thread takes
// an entry of the result. ' marks a change.
#include "core/dual_loss.h"
#include "cuda/device/block_products.cuh"
#include "cuda/device/output_rows.cuh"

namespace oe::cuda {
namespace {

using DualMemory = RunMemory<Dual<float>>;

struct DualProduct {
  explicit OE_DEVICE DualProduct(const LinearPass& pass)
      : thread(thread_of_run(pass.runs.count)),
        memory(pass.runs, thread.run),
        rows(pass.runs.blocks[thread.run].rows[static_cast<int>(pass.y.rows)]),
        matrix(row_of(pass.runs.weights, thread.run) + pass.layer.matrix),
        change(row_of(pass.runs.direction, thread.run) + pass.layer.matrix) {}

  // Row r of x times the weights from `first` on, `step` apart. The change is x W' and then x' W, in one chain.
  [[nodiscard]] OE_DEVICE Dual<float> times_weights(Grid<Dual<float>> x, int r, int depth, int64_t first, int64_t step,
                                                    bool x_changes) const {
    Dual<float> sum{};
    for (int k = 0; k < depth; ++k) {
      sum = {fma(*x.at(r, k), matrix[first + k * step], sum.value),
             fma(*x.at(r, k), change[first + k * step], sum.change)};
    }
    for (int k = 0; k < depth && x_changes; ++k) sum.change = fma(*x.at(r, k, 1), matrix[first + k * step], sum.change);
    return sum;
  }

  template <class Body>
  OE_DEVICE void for_each_entry(int height, int width, Body body) const {
    for_each_cell(thread.rank, thread.size, height, width, body);
  }

  RunThread thread;
  DualMemory memory;
  int rows;
  const float* matrix;
  const float* change;
};

}  // namespace

__global__ void dual_forward(const __grid_constant__ LinearPass pass) {
  const DualProduct own(pass);
  const Op& op = pass.op;
  own.for_each_entry(own.rows, pass.layer.outputs, [&](int r, int o) {
    Dual<float> y = own.times_weights(own.memory.values(op.input), r, pass.layer.inputs, int64_t{o} * pass.layer.inputs,
                                      1, op.passes_back);
    if (op.bias != kAbsent) y = y + own.memory.weights(op.bias).load(0, o);
    Activations::visit(pass.y.activation, [&]<class Kind>(Kind) {
      const Activated<Dual<float>> unit = activate<Kind>(y);
      y = unit.value;
      own.memory.slopes(op.output).store(r, o, unit.slope);
    });
    own.memory.values(op.output).store(r, o, y);
  });
}

__global__ void dual_backward(const __grid_constant__ LinearPass pass) {
  const DualProduct own(pass);
  const Op& op = pass.op;
  own.for_each_entry(own.rows, pass.layer.inputs, [&](int r, int i) {
    const Dual<float> dx =
        own.times_weights(own.memory.errors(op.output), r, pass.layer.outputs, i, pass.layer.inputs, true);
    own.memory.errors(op.input).store(r, i,
                                      pass.x.activation != kAbsent ? dx * own.memory.slopes(op.input).load(r, i) : dx);
  });
}

// The product gains x dy' and then x' dy for each row, in one chain.
__global__ void dual_gradient(const __grid_constant__ LinearPass pass) {
  const DualProduct own(pass);
  if (own.rows == 0) return;
  const Op& op = pass.op;
  const Grid<Dual<float>> x = own.memory.values(op.input);
  const Grid<Dual<float>> dy = own.memory.errors(op.output);
  float* product = pass.runs.gradient + own.thread.run * pass.runs.net.params + pass.layer.matrix;
  own.for_each_entry(pass.layer.outputs, pass.layer.inputs, [&](int o, int i) {
    float sum = 0;
    for (int r = 0; r < own.rows; ++r) {
      sum = fma(*x.at(r, i), *dy.at(r, o, 1), sum);
      if (op.passes_back) sum = fma(*x.at(r, i, 1), *dy.at(r, o), sum);
    }
    product[int64_t{o} * pass.layer.inputs + i] += sum;
  });
  own.for_each_entry(op.bias != kAbsent ? 1 : 0, pass.layer.outputs, [&](int, int o) {
    float& sum = *own.memory.gradient(op.bias).at(0, o, 1);
    for (int r = 0; r < own.rows; ++r) sum += *dy.at(r, o, 1);
  });
}

// A block takes a run, and a thread a row.
__global__ void dual_loss(const __grid_constant__ EndPass job) {
  const Pass& pass = job.pass;
  const int64_t run = blockIdx.x;
  const Examples examples = examples_of(job, run);
  if (examples.count == 0) return;
  const DualMemory memory(job.runs, run);
  const OutputRows rows(pass, memory, run, examples);
  const float scale = row_of(pass.plans, run)[job.step].error_scale;
  float* slopes = memory.at(job.runs.offsets.losses);
  for_each_index(BlockTeam{}, rows.count(), [&](int r) {
    const ExampleTarget<float> target = rows.target(r);
    const auto smoothed = [&](int output) { return rows.smoothing()(target(output)); };
    slopes[r] = take_dual_loss(pass.net, memory.values(memory.outputs()), r, smoothed, scale * rows.weight(r)) * scale;
  });
  __syncthreads();
  if (pass.slopes == nullptr || thread_in_block() != 0) return;
  double* sums = pass.slopes + run * pass.slopes_stride;
  for (int r = 0; r < rows.count(); ++r)
    sums[pass.task == Task::kSlopes ? 0 : examples.first + rows.example(r)] += slopes[r];
}

void launch_dual(Product product, const LinearPass& pass, cudaStream_t stream) {
  void (*const kernels[])(LinearPass) = {dual_forward, dual_backward, dual_gradient};
  const auto [inputs, outputs, matrix, bias] = pass.layer;
  const int64_t entries[] = {int64_t{pass.rows} * outputs, int64_t{pass.rows} * inputs, int64_t{outputs} * inputs};
  start_by_run(kernels[static_cast<int>(product)], pass, pass.runs, entries[static_cast<int>(product)], stream);
}

void launch_dual_loss(const EndPass& job, int rows, cudaStream_t stream) {
  start(dual_loss, job, job.runs.count, lesser(round_up(rows, kWarpSize), kMatrixThreads), 0, stream);
}

}  // namespace oe::cuda
