// Cuts the kernels' work into launches of bounded time.
#pragma once

#include "cuda/kernels.h"
#include "cuda/transfer.h"

namespace oe::cuda {

class Launcher {
 public:
  // Keeps what all chunks share in `shared`.
  Launcher(Call& call, Transfers& shared, const Shape& shape, const Data<float>& data, int64_t runs,
           const char* kernel);

  [[nodiscard]] const Kernels& kernels() const { return kernels_; }
  [[nodiscard]] const LaunchPlan& plan() const { return kernels_.plan(); }

  // Everything but the runs and the steps is filled in. A query has its one step too.
  [[nodiscard]] Pass pass(int64_t runs) const;

  // How many whole steps one launch may take; 0 if even one is too long.
  [[nodiscard]] int64_t steps_per_launch(int64_t runs) const;

  // Progress goes from `from` to `to`, as fractions of the chunk.
  void run(Pass pass, double from, double to, const Window& window = {}) const;

 private:
  [[nodiscard]] int64_t blocks_per_launch(int64_t runs) const;

  Call& call_;
  Data<float> data_;
  Kernels kernels_;
  const Step* only_step_ = nullptr;  // of a query
};

}  // namespace oe::cuda
