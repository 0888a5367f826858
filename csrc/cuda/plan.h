// Launch planning: a pure function of the shape and the device's limits.
#pragma once

#include "cuda/layout.h"

namespace oe::cuda {

// Who trains one run. Each takes every shape that the one before it takes.
enum class Variant : int32_t {
  kWarp,   // a warp or half of one, in registers or in shared memory
  kBlock,  // a block, in shared memory
  kTiled,  // any number of blocks, in global memory; the only one that takes a shape that isn't plain
};

constexpr const char* kVariantNames[] = {"warp", "block", "tiled"};

// The kernels' launch bounds, which cap their registers.
constexpr int kWarpKernelThreads = 128;
constexpr int kWarpKernelBlocksPerSm = 4;
constexpr int kBlockKernelThreads = 512;
constexpr int kCrewThreads = 256;

// The largest network that one of the kernels in registers.cu takes. Its hidden layers have at most `lanes` units.
struct RegisterShape {
  int lanes;
  int inputs;
  int outputs;
  int blocks_per_sm[3];  // by the rule's moments; 0 if they don't fit

  // Two groups of a warp use different banks.
  [[nodiscard]] constexpr int shared_floats() const {
    return round_up((lanes + outputs) * (lanes + kQuad) + inputs + 7 * lanes, kWarpSize) + lanes % kWarpSize;
  }
};

constexpr RegisterShape kRegisterShapes[] = {{16, 16, 16, {4, 2, 2}}, {32, 64, 16, {2, 0, 0}}};

struct DeviceLimits {
  int multiprocessors;
  int shared_bytes_per_block;  // when opted in
  int shared_bytes_per_multiprocessor;
  int reserved_bytes_per_block;
  double cycles_per_second;
};

struct LaunchPlan {
  Variant variant = Variant::kTiled;
  int capacity = 0;           // examples in a block
  int64_t teams = 0;          // runs that are in hand at once
  int64_t global_floats = 0;  // for each team
  int crew_size = 0;          // under kTiled, the half warps that share one run's operation
  int64_t most_blocks = 0;    // of examples that a team may go through in one launch, to keep it short

  // Not for kTiled, which plans each product by itself.
  int register_shape = kAbsent;
  Workspace workspace{};
  bool extras_are_shared = false;
  int threads = 0;  // in a block
  int shared_bytes = 0;
  int teams_per_block = 1;

  [[nodiscard]] int64_t grid() const { return divide_up<int64_t>(teams, teams_per_block); }
};

// `smallest` forces a variant, or the next one up that the shape fits; without it the plan aims at speed.
// `memory_bytes` bounds the teams' global memory, though there is always one team.
LaunchPlan plan_launch(const Shape& shape, int64_t runs, const DeviceLimits& limits, const Variant* smallest,
                       double memory_bytes);

// How many runs to take at a time, when each needs `bytes_per_run` on the device, and `copied_bytes` to or from it.
int64_t plan_chunk(const LaunchPlan& plan, int64_t runs, double bytes_per_run, double memory_bytes,
                   double copied_bytes);

}  // namespace oe::cuda
