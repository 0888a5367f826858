// The kernels that were planned for a shape, with their workspaces.
#pragma once

#include <memory>

#include "cuda/tiled_machine.h"

namespace oe::cuda {

// The variant that a kernel's name forces; null for "auto". Refuses other names.
const Variant* forced_variant(const char* kernel);

class Kernels {
 public:
  Kernels(const Shape& shape, int64_t runs, const DeviceLimits& limits, const char* kernel, DeviceMemory& memory,
          cudaStream_t stream);
  Kernels(const Shape& shape, LaunchPlan plan, const DeviceLimits& limits, DeviceMemory& memory, cudaStream_t stream);

  [[nodiscard]] const LaunchPlan& plan() const { return plan_; }
  // Only if that is the plan's variant.
  [[nodiscard]] const TiledMachine& tiled() const { return *tiled_; }
  // Everything but the data, the runs and the steps is filled in.
  [[nodiscard]] const Pass& pass() const { return pass_; }

  // Whether windows need room for `plans` and `totals`, and kernels to fill them and to count them up.
  [[nodiscard]] bool needs_bookkeeping() const { return plan_.register_shape == kAbsent; }

  void before_steps(const Window& window) const;
  // `window` is for training only.
  void launch(const Pass& pass, const Window& window = {}) const;
  void after_steps(const Window& window) const;

 private:
  Network net_;
  DeviceLimits limits_;
  cudaStream_t stream_;
  LaunchPlan plan_;
  Pass pass_{};
  std::unique_ptr<TiledMachine> tiled_;
};

}  // namespace oe::cuda
