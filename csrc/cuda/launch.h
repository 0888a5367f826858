// The host's way to each kernel. They return once the work is queued.
#pragma once

#include "cuda/arguments.h"
#include "cuda/plan.h"
#include "cuda/runtime.h"

namespace oe::cuda {

void launch(const Pass& pass, const LaunchPlan& plan, const DeviceLimits& limits, cudaStream_t stream);
void launch(const RegisterPass& pass, const LaunchPlan& plan, cudaStream_t stream);

void launch(Product product, const LinearPass& pass, const DeviceLimits& limits, cudaStream_t stream);
void launch_watch_table(const EndPass& job, cudaStream_t stream);
void launch_gather(const EndPass& job, cudaStream_t stream);
void launch_loss(const EndPass& job, cudaStream_t stream);
void launch_learn_table(const EndPass& job, cudaStream_t stream);

void launch_expand_orders(const Window& window, cudaStream_t stream);
void launch(const BatchSlots& slots, cudaStream_t stream);
void launch_plan_steps(const Window& window, cudaStream_t stream);
void launch_tally_steps(const Window& window, cudaStream_t stream);

void launch(const StartRuns& job, cudaStream_t stream);
void launch(const Scores& job, cudaStream_t stream);
void launch_find_spoiled(const Export& job, cudaStream_t stream);
void launch(const Export& job, cudaStream_t stream);
void launch(const FinishRuns& job, cudaStream_t stream);

void launch(const Summarize& job, int64_t warps, cudaStream_t stream);
void launch(const Convert& job, cudaStream_t stream);

}  // namespace oe::cuda
