// The machine that runs everything. The host walks the program, and each operation is one launch over all runs. A
// product's is over their tiles, so that any number of runs shares the card evenly.
#pragma once

#include <functional>

#include "cuda/launch.h"
#include "cuda/memory.h"

namespace oe::cuda {

class TiledMachine {
 public:
  TiledMachine(const Shape& shape, const LaunchPlan& plan, const DeviceLimits& limits, DeviceMemory& memory,
               cudaStream_t stream);

  // Queues a pass, for as many runs at a time as there are workspaces. Only training reads the optimizer.
  void launch(const Pass& pass, const Optimizer& optimizer) const;

  // One of a pass's steps, for runs that all have a workspace. after_block(the next example) may wait.
  void take_step(const Pass& pass, const Optimizer& optimizer, int64_t step,
                 const std::function<void(int64_t)>& after_block = nullptr) const;

 private:
  void launch_block(const EndPass& ends) const;
  void move_weights(const EndPass& ends, const Optimizer& optimizer) const;

  Network net_;
  WorkspacePlan plan_;
  std::vector<int> hidden_matrices_;  // the tensors that Muon moves
  DeviceLimits limits_;
  cudaStream_t stream_;
  int64_t most_runs_;
  TiledRuns runs_{};
};

}  // namespace oe::cuda
