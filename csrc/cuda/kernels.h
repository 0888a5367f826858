// A planned fused kernel with its workspaces.
#pragma once

#include "cuda/launch.h"

namespace oe::cuda {

// The variant that a kernel's name forces; null for "auto". Refuses other names.
const Variant* forced_variant(const char* kernel);

class FusedKernel {
 public:
  FusedKernel(const Shape& shape, int64_t runs, const DeviceLimits& limits, const char* kernel, cudaStream_t stream);

  [[nodiscard]] const LaunchPlan& plan() const { return plan_; }
  // Everything but the data, the runs and the steps is filled in.
  [[nodiscard]] const Pass& pass() const { return pass_; }
  void launch(const Pass& pass) const { cuda::launch(pass, plan_, limits_, stream_); }

 private:
  DeviceLimits limits_;
  cudaStream_t stream_;
  LaunchPlan plan_;
  Pass pass_{};
  DeviceBuffer layers_;
  DeviceBuffer workspaces_;
  DeviceBuffer arrivals_;
};

}  // namespace oe::cuda
