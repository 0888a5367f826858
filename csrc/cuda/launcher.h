// Cuts a fused kernel's work into launches of bounded time.
#pragma once

#include "cuda/fused_kernel.h"
#include "cuda/transfer.h"

namespace oe::cuda {

class FusedLauncher {
 public:
  // Keeps what all chunks share in `shared`.
  FusedLauncher(Call& call, Transfers& shared, const Shape& shape, const Data<float>& data, int64_t runs,
                const char* kernel);

  [[nodiscard]] const LaunchPlan& plan() const { return kernel_.plan(); }

  // Everything but the runs and the steps is filled in. A query has its one step too.
  [[nodiscard]] Pass pass(int64_t runs) const;

  // How many whole steps one launch may take; 0 if even one is too long.
  [[nodiscard]] int64_t steps_per_launch(int64_t runs) const;

  // Progress goes from `from` to `to`, as fractions of the chunk.
  void run(Pass pass, double from, double to) const;

 private:
  [[nodiscard]] int64_t blocks_per_launch(int64_t runs) const;

  Call& call_;
  Data<float> data_;
  FusedKernel kernel_;
  const Step* only_step_ = nullptr;  // of a query
};

}  // namespace oe::cuda
