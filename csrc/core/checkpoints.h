// How much of a run is remembered on the way back through it.
//
// The last steps to be undone are all on a tape. Each level of checkpoints above it holds the starts of `branches`
// stretches of the level below, which are replayed when their turn comes. So a level costs one more training.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/target.h"

namespace oe {

struct CheckpointPlan {
  int64_t tape_steps;
  int levels;
  int64_t branches;
  double bytes;
};

// `step_bytes` on the tape, and `state_bytes` a checkpoint. Memory is least if each level takes as much as the tape.
inline CheckpointPlan checkpoint_plan(int64_t steps, int levels, double step_bytes, double state_bytes) {
  const double balanced = std::max(1.0, static_cast<double>(steps) * step_bytes / state_bytes);
  int64_t branches = 2;  // by search, since libm must not be linked for powers
  const auto leaves = [&](int count) {
    double product = 1;
    while (count-- > 0) product *= static_cast<double>(branches);
    return product;
  };
  while (levels > 0 && leaves(levels + 1) < balanced && leaves(levels) < static_cast<double>(steps))
    branches += 1 + branches / 64;
  const int64_t tape_steps = static_cast<int64_t>(static_cast<double>(steps - 1) / leaves(levels)) + 1;
  const double checkpoints = static_cast<double>(levels) * static_cast<double>(branches - 1);
  return {tape_steps, levels, branches, static_cast<double>(tape_steps) * step_bytes + checkpoints * state_bytes};
}

// The fastest within `bytes` or, if none is, the smallest. A long run always gets one level, so that its memory grows
// with the root of its steps.
inline CheckpointPlan checkpoints_within(double bytes, int64_t steps, double step_bytes, double state_bytes) {
  constexpr double kBytesWithoutReplay = 32 << 20;
  CheckpointPlan plan = checkpoint_plan(steps, 0, step_bytes, state_bytes);
  if (plan.bytes <= std::min(bytes, kBytesWithoutReplay)) return plan;
  for (int levels = 1; levels < 64; ++levels) {
    const CheckpointPlan deeper = checkpoint_plan(steps, levels, step_bytes, state_bytes);
    if (deeper.bytes < plan.bytes) plan = deeper;
    if (plan.bytes <= bytes) break;
  }
  return plan;
}

// Goes back through the steps [first, end) of what stands at `first`. False if `run` gives up. It has:
//   skip(first, end, is_first_pass)     takes those steps
//   go_back(first, end, is_first_pass)  takes them onto the tape, and undoes them; false to give up
//   save(checkpoint), restore(checkpoint)
template <class Run>
// NOLINTNEXTLINE(misc-no-recursion): as deep as the levels
bool unwind(const CheckpointPlan& plan, Run& run, int64_t first, int64_t end, bool is_first_pass = true) {
  if (plan.levels == 0) return run.go_back(first, end, is_first_pass);
  CheckpointPlan below = plan;
  --below.levels;
  int64_t span = plan.tape_steps;
  for (int level = 0; level < below.levels; ++level) span *= plan.branches;
  const int64_t own = below.levels * (plan.branches - 1);
  int64_t checkpoint = own;
  for (; end - first > span; first += span) {
    run.save(checkpoint++);
    run.skip(first, first + span, is_first_pass);
  }
  for (; unwind(below, run, first, end, is_first_pass); end = first, first -= span, is_first_pass = false) {
    if (checkpoint == own) return true;
    run.restore(--checkpoint);
  }
  return false;
}

}  // namespace oe
