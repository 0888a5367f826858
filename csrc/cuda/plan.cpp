#include "cuda/plan.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "cuda/workspace.h"

namespace oe::cuda {
namespace {

constexpr int kThreadsPerSm = 512;  // at the 128 registers that the kernels may use
constexpr double kSecondsPerLaunch = 0.2;
constexpr int kFloatBytes = sizeof(float);

int64_t at_least_one(double count) { return static_cast<int64_t>(std::clamp(count, 1.0, 1e18)); }

int64_t teams_in(double memory_bytes, const LaunchPlan& plan) {
  return at_least_one(memory_bytes / (static_cast<double>(plan.global_floats + 1) * kFloatBytes));
}

// Enough for the block's stretches of rows, or more where few runs would leave the card idle.
int crew_size_for(const Shape& shape, int capacity, int64_t runs, const DeviceLimits& limits) {
  constexpr int kMostInBlock = kCrewThreads / kMostLanes;
  const int rows = capacity * (shape.net.program->has_sequence ? shape.net.context : 1);
  if (rows < kBlockExamples) return round_up(divide_up(rows, kMostLanes), 2);
  return kMostInBlock * static_cast<int>(std::clamp<int64_t>(limits.multiprocessors / runs, 1, 4));
}

// So many runs at a time that a launch costs little beside their work, and no more, to leave room for long windows.
LaunchPlan plan_tiles(const Shape& shape, int64_t runs, const DeviceLimits& limits, double memory_bytes) {
  constexpr double kSecondsPerBlock = 0.01;
  constexpr double kCyclesPerOperation = 30000;  // to launch its kernels
  constexpr double kCyclesPerWeight = 3;
  const double multiply_adds_per_cycle = is_dual(shape.task) ? 2 : 48;
  const Network& net = shape.net;
  LaunchPlan plan{.capacity = static_cast<int>(std::min<int64_t>(shape.batch_size, net.block_examples))};
  plan.crew_size = crew_size_for(shape, plan.capacity, runs, limits);
  plan.global_floats = lay_out_workspace(shape, plan.capacity, plan.crew_size).offsets.floats +
                       (shape.task == Task::kTrain && accumulates(shape) ? net.params : 0);
  const double cycles_per_run = (3 * weight_uses(net) * plan.capacity / multiply_adds_per_cycle +
                                 kCyclesPerWeight * static_cast<double>(net.params)) /
                                limits.multiprocessors;
  const int64_t most = std::min(at_least_one(kSecondsPerBlock * limits.cycles_per_second / cycles_per_run),
                                teams_in(memory_bytes, plan));
  plan.teams = divide_up(runs, divide_up(runs, most));
  const double cycles = cycles_per_run * static_cast<double>(plan.teams) + kCyclesPerOperation * net.program->ops.count;
  plan.most_blocks = at_least_one(kSecondsPerLaunch * limits.cycles_per_second / cycles);
  return plan;
}

// For the kernels that keep a run on the chip.
class Planner {
 public:
  Planner(const Shape& shape, int64_t runs, const DeviceLimits& limits, int capacity)
      : shape_(shape),
        runs_(runs),
        limits_(limits),
        capacity_(capacity),
        workspace_(lay_out(shape, capacity)),
        multiply_adds_(static_cast<double>(shape.net.params - shape.net.layers[0].matrix) * capacity) {}

  [[nodiscard]] Variant fastest() const {
    constexpr double kFewForAWarp = 8192;
    constexpr double kManyForABlock = 2e6;
    if (register_shape() != kAbsent) return Variant::kWarp;
    const int64_t warps_per_sm = limits_.shared_bytes_per_multiprocessor / whole_bytes();
    const bool warps_fill_the_chip = runs_ >= int64_t{8} * limits_.multiprocessors;
    if (warps_per_sm >= 8 && (multiply_adds_ <= kFewForAWarp || warps_fill_the_chip)) return Variant::kWarp;
    const bool leaves_the_chip_idle = runs_ <= limits_.multiprocessors / 4 && multiply_adds_ > kManyForABlock;
    return leaves_the_chip_idle ? Variant::kTiled : Variant::kBlock;
  }

  [[nodiscard]] std::optional<LaunchPlan> warps() const {
    if (register_shape() != kAbsent) return registers(kRegisterShapes[register_shape()]);
    if (whole_bytes() > limits_.shared_bytes_per_block) return std::nullopt;
    const int64_t warps =
        std::min({int64_t{kWarpKernelThreads / kWarpSize}, limits_.shared_bytes_per_block / whole_bytes(),
                  divide_up<int64_t>(runs_, limits_.multiprocessors)});
    LaunchPlan plan = start(Variant::kWarp, static_cast<int>(warps) * kWarpSize, warps * whole_bytes(), true);
    plan.teams_per_block = static_cast<int>(warps);
    return finish(plan, resident_blocks(plan.threads, plan.shared_bytes) * warps);
  }

  [[nodiscard]] std::optional<LaunchPlan> blocks(double memory_bytes) const {
    if (core_bytes() > limits_.shared_bytes_per_block) return std::nullopt;
    const bool whole = whole_bytes() <= limits_.shared_bytes_per_block;
    const int64_t bytes = whole ? whole_bytes() : core_bytes();
    // As few threads as still fill a multiprocessor, since small blocks wait less at barriers.
    const int64_t blocks = std::min(runs_, resident_blocks(2 * kWarpSize, bytes));
    const int64_t filling = divide_up<int64_t>(kThreadsPerSm, divide_up<int64_t>(blocks, limits_.multiprocessors));
    const int64_t useful = std::max<int64_t>(2 * kWarpSize, at_least_one(multiply_adds_ / 32));
    const auto threads = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min(filling, useful))));
    LaunchPlan plan = start(Variant::kBlock, threads, bytes, whole);
    plan.global_floats = whole ? 0 : workspace_.layout.extras_size;
    return finish(plan, std::min(resident_blocks(threads, bytes), teams_in(memory_bytes, plan)));
  }

 private:
  // The first that the network fits.
  [[nodiscard]] int register_shape() const {
    const Network& net = shape_.net;
    const bool suits =
        shape_.task == Task::kTrain && shape_.batch_size == 1 && net.vocabulary == 0 && !shape_.stops_early;
    if (!suits || net.depth < 2 || net.depth > 3) return kAbsent;
    const int widest = std::max(net.layers[0].outputs, net.layers[net.depth - 1].inputs);
    const auto* found = std::ranges::find_if(kRegisterShapes, [&](const RegisterShape& fit) {
      return net.inputs <= fit.inputs && widest <= fit.lanes && net.outputs <= fit.outputs &&
             fit.blocks_per_sm[moments_of(shape_.rule)] != 0;
    });
    return found != std::end(kRegisterShapes) ? static_cast<int>(found - kRegisterShapes) : kAbsent;
  }

  [[nodiscard]] LaunchPlan registers(const RegisterShape& fit) const {
    constexpr double kCyclesPerStep = 4000;  // and as many again for each moment
    const int runs_per_warp = kWarpSize / fit.lanes;
    const int64_t warps = std::min(int64_t{kWarpKernelThreads / kWarpSize},
                                   divide_up(runs_, int64_t{runs_per_warp} * limits_.multiprocessors));
    LaunchPlan plan{.variant = Variant::kWarp, .capacity = 1, .register_shape = register_shape()};
    plan.threads = static_cast<int>(warps) * kWarpSize;
    plan.teams_per_block = static_cast<int>(warps) * runs_per_warp;
    plan.shared_bytes = plan.teams_per_block * fit.shared_floats() * kFloatBytes;
    const int moments = moments_of(shape_.rule);
    const int64_t blocks = std::min(int64_t{fit.blocks_per_sm[moments]} * limits_.multiprocessors,
                                    resident_blocks(plan.threads, plan.shared_bytes));
    plan.teams = std::min(runs_, blocks * plan.teams_per_block);
    plan.most_blocks = at_least_one(kSecondsPerLaunch * limits_.cycles_per_second / (kCyclesPerStep * (1 + moments)));
    return plan;
  }

  [[nodiscard]] int64_t core_bytes() const { return workspace_.layout.core_size * kFloatBytes; }
  [[nodiscard]] int64_t whole_bytes() const { return core_bytes() + workspace_.layout.extras_size * kFloatBytes; }

  [[nodiscard]] int64_t resident_blocks(int threads, int64_t shared_bytes) const {
    const int64_t by_memory =
        limits_.shared_bytes_per_multiprocessor / (shared_bytes + limits_.reserved_bytes_per_block);
    return std::clamp<int64_t>(by_memory, 1, kThreadsPerSm / threads) * limits_.multiprocessors;
  }

  [[nodiscard]] LaunchPlan start(Variant variant, int threads, int64_t shared_bytes, bool extras_are_shared) const {
    return {.variant = variant,
            .capacity = capacity_,
            .workspace = workspace_,
            .extras_are_shared = extras_are_shared,
            .threads = threads,
            .shared_bytes = static_cast<int>(shared_bytes)};
  }

  // The estimate is on the slow side: a thread does a multiply-add every 64 cycles.
  [[nodiscard]] LaunchPlan finish(LaunchPlan plan, int64_t most_teams) const {
    constexpr double kCyclesPerTerm = 64;
    constexpr double kCyclesPerLayer = 8000;
    plan.teams = std::min(runs_, most_teams);
    const int team_threads = plan.threads / plan.teams_per_block;
    const double terms = 3 * (multiply_adds_ + 2 * static_cast<double>(shape_.net.params));
    double chains = static_cast<double>(workspace_.layout.capacity) * shape_.net.context;
    for (const LayerLayout& layer : workspace_.layers) chains += layer.flat.inputs + 2.0 * layer.flat.outputs;
    const double cycles = kCyclesPerTerm * (terms / team_threads + chains) + kCyclesPerLayer * shape_.net.depth;
    plan.most_blocks = at_least_one(kSecondsPerLaunch * limits_.cycles_per_second / cycles);
    return plan;
  }

  const Shape& shape_;
  int64_t runs_;
  const DeviceLimits& limits_;
  int capacity_;
  Workspace workspace_;
  double multiply_adds_;  // in the forward pass of one block
};

}  // namespace

LaunchPlan plan_launch(const Shape& shape, int64_t runs, const DeviceLimits& limits, const Variant* smallest,
                       double memory_bytes) {
  if (!is_plain(shape)) return plan_tiles(shape, runs, limits, memory_bytes);
  // Only a gradient's bits depend on the size of a block.
  constexpr int kForwardBlock = 32;
  const int64_t capacity = std::min<int64_t>(shape.batch_size, learns(shape.task) ? kBlockExamples : kForwardBlock);
  const Planner planner(shape, runs, limits, static_cast<int>(capacity));
  const Variant variant = smallest != nullptr ? *smallest : planner.fastest();
  std::optional<LaunchPlan> plan;
  if (variant == Variant::kWarp) plan = planner.warps();
  if (!plan && variant != Variant::kTiled) plan = planner.blocks(memory_bytes);
  return plan ? *plan : plan_tiles(shape, runs, limits, memory_bytes);
}

int64_t plan_chunk(const LaunchPlan& plan, int64_t runs, double bytes_per_run, double memory_bytes,
                   double copied_bytes) {
  // A launch loads and saves each of its runs, which some blocks of examples must pay for.
  constexpr int64_t kBlocksPerLoad = 64;
  constexpr int64_t kChunksToOverlap = 4;
  constexpr double kBytesWorthOverlapping = 32 << 20;
  const int64_t all_waves = divide_up(runs, plan.teams);
  int64_t waves = std::clamp<int64_t>(plan.most_blocks / kBlocksPerLoad, 1, all_waves);
  if (static_cast<double>(runs) * copied_bytes > kBytesWorthOverlapping) {
    waves = std::min(waves, divide_up(all_waves, kChunksToOverlap));
  }
  const int64_t wanted = std::min(runs, waves * plan.teams);
  if (wanted == runs && static_cast<double>(runs) * bytes_per_run <= memory_bytes) return runs;
  const int64_t fitting = at_least_one(memory_bytes / 2 / bytes_per_run);  // two chunks are on the device at once
  return std::min(wanted, fitting > plan.teams ? fitting / plan.teams * plan.teams : fitting);
}

}  // namespace oe::cuda
