// The host's way to each kernel. They return once the work is queued.
#pragma once

#include "cuda/arguments.h"
#include "cuda/plan.h"
#include "cuda/runtime.h"

namespace oe::cuda {

void launch(const Pass& pass, const LaunchPlan& plan, const DeviceLimits& limits, cudaStream_t stream);
void launch(const RegisterPass& pass, const LaunchPlan& plan, cudaStream_t stream);

void launch(Product product, const LinearPass& pass, const DeviceLimits& limits, cudaStream_t stream);
void launch(const OperationPass& pass, cudaStream_t stream);
void launch_gather(const EndPass& job, cudaStream_t stream);
void launch_loss(const EndPass& job, int rows, cudaStream_t stream);
void launch_copy_tables(const EndPass& job, int64_t largest, cudaStream_t stream);
void launch_learn_tables(const EndPass& job, int64_t largest, cudaStream_t stream);
void launch_moves(const MovePass& job, cudaStream_t stream);
void launch_move_hidden_matrix(const MovePass& job, cudaStream_t stream);

void launch_dual(Product product, const LinearPass& pass, cudaStream_t stream);
void launch_dual_loss(const EndPass& job, int rows, cudaStream_t stream);
void launch(const AdjointStep& job, int64_t runs, cudaStream_t stream);
void launch(const StepSlopes& job, cudaStream_t stream);
void launch(const ProbeStep& job, cudaStream_t stream);

void launch_expand_orders(const Window& window, cudaStream_t stream);
void launch(const BatchSlots& slots, cudaStream_t stream);
void launch_plan_steps(const Window& window, cudaStream_t stream);
void launch_tally_steps(const Window& window, cudaStream_t stream);

void launch(const StartRuns& job, cudaStream_t stream);
void launch(const StartWatches& job, cudaStream_t stream);
void launch(const JudgeRecord& job, int64_t runs, cudaStream_t stream);
void launch(const SpoilRows& job, cudaStream_t stream);
void launch(const Scores& job, cudaStream_t stream);
void launch_find_spoiled(const Export& job, cudaStream_t stream);
void launch(const Export& job, cudaStream_t stream);
void launch(const FinishRuns& job, cudaStream_t stream);

void launch(const Summarize& job, int64_t warps, cudaStream_t stream);
void launch(const Convert& job, cudaStream_t stream);

}  // namespace oe::cuda
