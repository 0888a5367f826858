// The machine for networks that outgrow shared memory. The host walks the program, and each product is one launch over
// the tiles of all runs, so that any number of runs shares the card evenly.
#pragma once

#include "cuda/launch.h"
#include "cuda/memory.h"

namespace oe::cuda {

class TiledMachine {
 public:
  TiledMachine(const Shape& shape, const LaunchPlan& plan, const DeviceLimits& limits, DeviceMemory& memory,
               cudaStream_t stream);

  // Queues a pass, for as many runs at a time as there are workspaces.
  void launch(const Pass& pass) const;

 private:
  void launch_block(const EndPass& ends) const;

  const Program& program_;
  Signals signals_;
  DeviceLimits limits_;
  cudaStream_t stream_;
  int64_t most_runs_;
  RunBlock* blocks_;
  float* workspaces_;
  float* gradient_;  // if steps have several blocks
};

}  // namespace oe::cuda
