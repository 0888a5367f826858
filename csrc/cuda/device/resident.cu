// The fused kernels, where the time goes.
#include "cuda/device/launch.cuh"
#include "cuda/device/pass.cuh"

namespace oe::cuda {

#define OE_WARP_KERNEL __global__ __launch_bounds__(kWarpKernelThreads, kWarpKernelBlocksPerSm) void
#define OE_BLOCK_KERNEL __global__ __launch_bounds__(kBlockKernelThreads, 1) void
#define OE_TILED_KERNEL __global__ __launch_bounds__(kTiledKernelThreads, kTiledKernelBlocksPerSm) void

OE_WARP_KERNEL train_warp(const __grid_constant__ Pass pass) { run_pass<true, WarpTeam>(pass); }
OE_BLOCK_KERNEL train_block(const __grid_constant__ Pass pass) { run_pass<true, BlockTeam>(pass); }
OE_TILED_KERNEL train_tiled(const __grid_constant__ Pass pass) { run_pass<true, TiledTeam>(pass); }
OE_WARP_KERNEL forward_warp(const __grid_constant__ Pass pass) { run_pass<false, WarpTeam>(pass); }
OE_BLOCK_KERNEL forward_block(const __grid_constant__ Pass pass) { run_pass<false, BlockTeam>(pass); }
OE_TILED_KERNEL forward_tiled(const __grid_constant__ Pass pass) { run_pass<false, TiledTeam>(pass); }

void launch(const Pass& pass, const LaunchPlan& plan, const DeviceLimits& limits, cudaStream_t stream) {
  void (*const kernels[2][3])(Pass) = {{forward_warp, forward_block, forward_tiled},
                                       {train_warp, train_block, train_tiled}};
  const auto kernel = kernels[learns(pass.task) ? 1 : 0][static_cast<int>(plan.variant)];
  // Always the same value, since other threads may be launching too.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limits.shared_bytes_per_block),
        "opting in to large shared memory");
  const bool cooperative = plan.blocks_per_team > 1;
  if (cooperative) {
    check(cudaMemsetAsync(pass.arrivals, 0, static_cast<size_t>(plan.teams) * sizeof(uint32_t), stream),
          "clearing barriers");
  }
  start(kernel, pass, plan.grid(), plan.threads, plan.shared_bytes, stream, cooperative);
}

}  // namespace oe::cuda
