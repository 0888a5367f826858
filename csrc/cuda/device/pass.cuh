// The body of the resident kernels: a team takes one run through all the steps of a launch, then the next run.
#pragma once

#include <type_traits>

#include "core/walk.h"
#include "cuda/device/backward.cuh"

namespace oe::cuda {

// What core/walk.h asks of a machine, for one block of examples. An embedding is part of gathering them.
template <class Team>
struct ResidentMachine {
  template <class Kind>
  static constexpr bool kRuns = std::is_same_v<Kind, Linear>;

  OE_DEVICE void linear_forward(const Op& op) const { forward_layer(run, layer_index(op), count); }
  OE_DEVICE void linear_backward(const Op& op) const { backward_layer(run, layer_index(op), count, update); }

  [[nodiscard]] OE_DEVICE int layer_index(const Op& op) const {
    return op.index - (run.pass.net.vocabulary != 0 ? 1 : 0);
  }

  const Resident<Team>& run;
  int count;
  const Update<float>& update;
};

template <bool kLearns, class Team>
OE_DEVICE void take_step(const Resident<Team>& run, int64_t run_index, int64_t step) {
  const Pass& pass = run.pass;
  const Step& plan = row_of(pass.plans, run_index)[step];
  const int64_t end = lesser(plan.examples, pass.end_example);
  OE_DONT_UNROLL
  for (int64_t first = pass.first_example; first < end; first += pass.layout.capacity) {
    const Examples examples =
        examples_at(pass, run_index, step, first, static_cast<int>(lesser<int64_t>(pass.layout.capacity, end - first)));
    const auto outputs = run.matrix(pass.layers[pass.net.depth - 1].outputs);
    const ExampleRows rows{pass.data, examples};
    const ResidentMachine<Team> machine{run, examples.count, plan.update};
    gather_inputs(run, examples);
    run.team.sync();  // the inputs are in place
    walk_forward(*pass.net.program, machine);
    if (!kLearns && pass.task == Task::kPredict) {
      write_predictions(run.team, pass, run_index, rows, outputs);
      continue;
    }
    take_loss(run.team, pass, run_index, step, rows, outputs, run.at(pass.layout.losses), run.at(pass.layout.rights),
              run.spoiled());
    if constexpr (kLearns) {
      walk_backward(*pass.net.program, machine);
      if (pass.net.vocabulary != 0) learn_embedding(run, examples.count, plan.update);
      run.team.sync();  // the block is done
    }
  }
  if constexpr (kLearns) {
    if (!pass.accumulates || pass.task != Task::kTrain || pass.end_example < pass.batch_size || plan.examples == 0)
      return;
    run.for_each_weight([&](int place, int64_t) { run.update_from_gradient(plan.update, place); });
    run.team.sync();  // the long step is done
  }
}

template <bool kLearns, class Team>
OE_DEVICE void run_pass(const Pass& pass) {
  if (Team::index(pass) >= pass.teams) return;
  const Resident<Team> run(pass);
  OE_DONT_UNROLL
  for (int64_t index = Team::index(pass); index < pass.runs; index += pass.teams) {
    if (pass.task != Task::kPredict && has_diverged(pass, index)) continue;
    run.load(index);
    OE_DONT_UNROLL
    for (int64_t step = 0; step < pass.steps; ++step) take_step<kLearns>(run, index, step);
    if constexpr (kLearns) run.save(index);
    run.team.sync();  // the workspace is free
  }
}

}  // namespace oe::cuda
