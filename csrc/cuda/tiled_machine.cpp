#include "cuda/tiled_machine.h"

#include <type_traits>

#include "core/walk.h"

namespace oe::cuda {
namespace {

// What core/walk.h asks of a machine.
struct LinearLauncher {
  // An embedding is part of gathering the examples.
  template <class Kind>
  static constexpr bool kRuns = std::is_same_v<Kind, Linear>;

  void linear_forward(const Op& op) const { launch(Product::kForward, pass_of(op), limits, stream); }

  void linear_backward(const Op& op) const {
    if (op.passes_back) launch(Product::kBackward, pass_of(op), limits, stream);
    launch(Product::kGradient, pass_of(op), limits, stream);
  }

  [[nodiscard]] LinearPass pass_of(const Op& op) const {
    return {runs, layer_of(program, op), op.bias != kAbsent, signals.of_value[op.input], signals.of_value[op.output]};
  }

  const Program& program;
  const Signals& signals;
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
  for (float*& slot : pass.slots) slot = from_row(slot, first, pass.net.params);
  pass.gradient = from_row(pass.gradient, first, pass.net.params);
  pass.plans.data = row_of(pass.plans, first);
  pass.examples = from_row(pass.examples, first, pass.steps * pass.batch_size);
  pass.totals = from_row(pass.totals, first, pass.steps);
  return pass;
}

}  // namespace

TiledMachine::TiledMachine(const Shape& shape, const LaunchPlan& plan, const DeviceLimits& limits, DeviceMemory& memory,
                           cudaStream_t stream)
    : program_(*shape.net.program),
      signals_(lay_out_signals(shape, plan.capacity)),
      limits_(limits),
      stream_(stream),
      most_runs_(plan.teams),
      blocks_(memory.take<RunBlock>(most_runs_)),
      workspaces_(memory.take<float>(most_runs_ * signals_.floats)),
      gradient_(
          memory.take<float>(shape.task == Task::kTrain && accumulates(shape) ? most_runs_ * shape.net.params : 0)) {}

void TiledMachine::launch(const Pass& whole) const {
  const Signal& inputs = signals_.of_value[whole.net.vocabulary != 0 ? 1 : 0];
  for (int64_t first_run = 0; first_run < whole.runs; first_run += most_runs_) {
    const Pass pass = runs_of(whole, first_run, lesser(most_runs_, whole.runs - first_run));
    EndPass ends{.pass = pass,
                 .runs = {.task = pass.task,
                          .rule = pass.rule,
                          .count = pass.runs,
                          .params = pass.net.params,
                          .weights = pass.weights,
                          .slots = {pass.slots[0], pass.slots[1], pass.slots[2]},
                          .gradient = pass.gradient != nullptr ? pass.gradient : gradient_,
                          .blocks = blocks_,
                          .workspaces = workspaces_,
                          .workspace_floats = signals_.floats,
                          .first_example = 0,
                          .capacity = 0},
                 .step = 0,
                 .inputs = inputs,
                 .outputs = signals_.of_value.back(),
                 .tokens = signals_.tokens};
    launch_watch_table(ends, stream_);
    for (; ends.step < pass.steps; ++ends.step) {
      for (int64_t first = pass.first_example; first < pass.end_example; first += signals_.capacity) {
        ends.runs.first_example = first;
        ends.runs.capacity = static_cast<int>(lesser<int64_t>(signals_.capacity, pass.end_example - first));
        launch_block(ends);
      }
    }
  }
}

void TiledMachine::launch_block(const EndPass& ends) const {
  const LinearLauncher launcher{program_, signals_, ends.runs, limits_, stream_};
  launch_gather(ends, stream_);
  walk_forward(program_, launcher);
  launch_loss(ends, stream_);
  if (!learns(ends.pass.task)) return;
  walk_backward(program_, launcher);
  if (ends.pass.net.vocabulary != 0) launch_learn_table(ends, stream_);
}

}  // namespace oe::cuda
