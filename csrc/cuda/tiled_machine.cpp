#include "cuda/tiled_machine.h"

#include <algorithm>
#include <type_traits>

#include "core/walk.h"

namespace oe::cuda {
namespace {

// What core/walk.h asks of a machine.
struct OperationLauncher {
  template <class Kind>
  static constexpr bool kRuns = std::is_same_v<Kind, Linear>;

  void linear_forward(const Op& op) const { multiply(Product::kForward, op); }

  void linear_backward(const Op& op) const {
    if (op.passes_back) multiply(Product::kBackward, op);
    multiply(Product::kGradient, op);
  }

  void hand_over(const Op& op, Direction direction) const {
    // Of a residual's two operations, one does nothing forward and the other nothing back.
    if (is_a<Residual>(op) && Residual::opens(op) == (direction == Direction::kForward)) return;
    launch(OperationPass{runs, op, direction == Direction::kForward}, stream);
  }

  void multiply(Product product, const Op& op) const {
    const LinearPass pass{runs,
                          op,
                          layer_of(*net.program, op),
                          most_rows_of(net, op.output, runs.capacity),
                          plan.signals[op.input],
                          plan.signals[op.output]};
    is_dual(runs.task) ? launch_dual(product, pass, stream) : launch(product, pass, limits, stream);
  }

  const Network& net;
  const WorkspacePlan& plan;
  const TiledRuns& runs;
  const DeviceLimits& limits;
  cudaStream_t stream;
};

template <class T>
T* from_row(T* rows, int64_t row, int64_t stride) {
  return rows != nullptr ? rows + row * stride : nullptr;
}

// The part of a pass that concerns `count` of its runs.
Pass runs_of(Pass pass, int64_t first, int64_t count) {
  pass.runs = count;
  pass.first_run = first;
  pass.tallies = from_row(pass.tallies, first, 1);
  pass.weights.data = row_of(pass.weights, first);
  for (float*& section : pass.sections) section = from_row(section, first, pass.net.params);
  pass.gradient = from_row(pass.gradient, first, pass.net.params);
  pass.plans.data = row_of(pass.plans, first);
  pass.examples = from_row(pass.examples, first, pass.steps * pass.batch_size);
  pass.places = from_row(pass.places, first, pass.steps * pass.batch_size);
  pass.totals = from_row(pass.totals, first, pass.steps);
  return pass;
}

}  // namespace

TiledMachine::TiledMachine(const Shape& shape, const LaunchPlan& plan, const DeviceLimits& limits, DeviceMemory& memory,
                           cudaStream_t stream)
    : net_(shape.net),
      plan_(lay_out_workspace(shape, plan.capacity, plan.crew_size)),
      limits_(limits),
      stream_(stream),
      most_runs_(plan.teams) {
  runs_.offsets = plan_.offsets;
  runs_.signals = memory.copy_of(plan_.signals.data(), std::ssize(plan_.signals), stream);
  runs_.tables = memory.copy_of(plan_.tables.data(), std::ssize(plan_.tables), stream);
  runs_.kept = memory.copy_of(plan_.kept.data(), std::ssize(plan_.kept), stream);
  runs_.blocks = memory.take<RunBlock>(most_runs_);
  runs_.workspaces = memory.take<float>(most_runs_ * plan_.offsets.floats);
  runs_.most_blocks = divide_up(4 * int64_t{limits.multiprocessors}, most_runs_);
  clear(runs_.blocks, most_runs_, stream);
  clear(runs_.workspaces, most_runs_ * plan_.offsets.floats, stream);
  if (shape.task != Task::kTrain) return;
  if (accumulates(shape) && !shape.keeps_gradient) runs_.gradient = memory.take<float>(most_runs_ * net_.params);
  for (int tensor = 0; tensor < net_.program->tensors.count && shape.optimizer != nullptr; ++tensor) {
    if (group_at(*shape.optimizer, group_of(*shape.optimizer, tensor)).rows != 0) hidden_matrices_.push_back(tensor);
  }
}

void TiledMachine::launch(const Pass& pass, const Optimizer& optimizer) const {
  for (int64_t first_run = 0; first_run < pass.runs; first_run += most_runs_) {
    const Pass some = runs_of(pass, first_run, lesser(most_runs_, pass.runs - first_run));
    for (int64_t step = 0; step < pass.steps; ++step) take_step(some, optimizer, step);
  }
}

void TiledMachine::take_step(const Pass& pass, const Optimizer& optimizer, int64_t step,
                             const std::function<void(int64_t)>& after_block) const {
  EndPass ends{pass, runs_, step};
  TiledRuns& runs = ends.runs;
  runs.task = pass.task;
  runs.net = pass.net;
  runs.rule = pass.rule;
  runs.accumulates = pass.accumulates;
  runs.count = pass.runs;
  runs.weights = pass.weights;
  runs.direction = pass.direction;
  std::ranges::copy(pass.sections, runs.sections);
  if (pass.gradient != nullptr) runs.gradient = pass.gradient;

  if (pass.accumulates && !is_dual(pass.task) && pass.first_example == 0)
    clear(runs.gradient, runs.count * net_.params, stream_);
  if (plan_.largest_table != 0) launch_copy_tables(ends, plan_.largest_table, stream_);
  for (int64_t first = pass.first_example; first < pass.end_example; first += runs.capacity) {
    runs.first_example = first;
    runs.capacity = static_cast<int>(lesser<int64_t>(plan_.offsets.capacity, pass.end_example - first));
    launch_block(ends);
    if (after_block) after_block(first + runs.capacity);
  }
  if (plan_.largest_table != 0 && learns(pass.task)) launch_learn_tables(ends, plan_.largest_table, stream_);
  if (pass.task == Task::kTrain && pass.accumulates && pass.end_example == pass.batch_size)
    move_weights(ends, optimizer);
}

void TiledMachine::launch_block(const EndPass& ends) const {
  const OperationLauncher launcher{net_, plan_, ends.runs, limits_, stream_};
  launch_gather(ends, stream_);
  walk_forward(*net_.program, launcher);
  const int rows = most_rows_of(net_, net_.program->values.count - 1, ends.runs.capacity);
  is_dual(ends.pass.task) ? launch_dual_loss(ends, rows, stream_) : launch_loss(ends, rows, stream_);
  if (learns(ends.pass.task)) walk_backward(*net_.program, launcher);
}

void TiledMachine::move_weights(const EndPass& ends, const Optimizer& optimizer) const {
  MovePass job{ends, optimizer, kAbsent};
  launch_moves(job, stream_);
  for (const int tensor : hidden_matrices_) {
    job.tensor = tensor;
    launch_move_hidden_matrix(job, stream_);
  }
}

}  // namespace oe::cuda
