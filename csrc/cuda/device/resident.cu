// The resident kernels, which keep a run in shared memory through many steps.
#include "cuda/device/launch.cuh"
#include "cuda/device/pass.cuh"

namespace oe::cuda {

#define OE_WARP_KERNEL __global__ __launch_bounds__(kWarpKernelThreads, kWarpKernelBlocksPerSm) void
#define OE_BLOCK_KERNEL __global__ __launch_bounds__(kBlockKernelThreads, 1) void

OE_WARP_KERNEL train_warp(const __grid_constant__ Pass pass) { run_pass<true, WarpTeam>(pass); }
OE_BLOCK_KERNEL train_block(const __grid_constant__ Pass pass) { run_pass<true, BlockTeam>(pass); }
OE_WARP_KERNEL forward_warp(const __grid_constant__ Pass pass) { run_pass<false, WarpTeam>(pass); }
OE_BLOCK_KERNEL forward_block(const __grid_constant__ Pass pass) { run_pass<false, BlockTeam>(pass); }

void launch(const Pass& pass, const LaunchPlan& plan, const DeviceLimits& limits, cudaStream_t stream) {
  void (*const kernels[2][2])(Pass) = {{forward_warp, forward_block}, {train_warp, train_block}};
  const auto kernel = kernels[learns(pass.task) ? 1 : 0][static_cast<int>(plan.variant)];
  allow_shared_bytes(kernel, plan.shared_bytes, limits);
  start(kernel, pass, plan.grid(), plan.threads, plan.shared_bytes, stream);
}

}  // namespace oe::cuda
