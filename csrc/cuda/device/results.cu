// The kernels that set runs up and write their results.
#include "core/loss.h"
#include "cuda/device/launch.cuh"

namespace oe::cuda {

__global__ void start_runs(const StartRuns job) {
  for_each_entry(job.runs, job.params, [&](int64_t run, int64_t index) {
    OE_UNROLL
    for (int slot = 0; slot < 3; ++slot) {
      if (job.slots[slot] == nullptr) continue;
      const bool given =
          job.given[slot].data != nullptr && (slot == 0 || keeps_first_moment<GpuOptimizers>(job.optimizer, run));
      job.slots[slot][run * job.params + index] = given ? row_of(job.given[slot], run)[index] : 0.0F;
    }
    if (index == 0) job.tallies[run] = starting_tally(job.steps_taken, job.diverged_at, run);
  });
}

__global__ void write_scores(const Scores job) {
  for_each_item(job.runs, [&](int64_t run) {
    const bool diverged = job.tallies != nullptr && job.tallies[run].diverged_at >= 0;
    const Totals totals = diverged ? Totals{canonical_nan<double>(), 0} : job.totals[run];
    if (job.loss != nullptr) job.loss[run * job.stride] = mean_loss(job.net, totals.loss, job.examples);
    if (job.accuracy == nullptr) return;
    job.accuracy[run * job.stride] = mean_accuracy(job.net, totals.right, totals.loss, job.examples);
  });
}

__global__ void find_spoiled(const Export job) {
  for_each_entry(job.runs, job.params, [&](int64_t run, int64_t index) {
    const bool known = (job.tallies != nullptr && job.tallies[run].diverged_at >= 0) ||
                       (job.totals != nullptr && !is_finite(job.totals[run].loss));
    if (known ? index == 0 : !is_finite(job.from[run * job.params + index])) atomicOr(job.spoiled + run, 1U);
  });
}

__global__ void export_rows(const Export job) {
  for_each_entry(job.runs, job.params, [&](int64_t run, int64_t index) {
    const int64_t entry = run * job.params + index;
    const float value = job.spoiled[run] != 0 ? canonical_nan<float>() : canonical(job.from[entry]);
    job.to[run * job.to_stride + index] = value;
    if (job.deltas != nullptr)
      job.deltas[entry] = job.spoiled[run] != 0 ? value : value - row_of(job.start, run)[index];
  });
}

__global__ void finish_runs(const FinishRuns job) {
  for_each_item(job.runs, [&](int64_t run) {
    const Tally tally = job.tallies[run];
    atomicAdd(reinterpret_cast<unsigned long long*>(job.examples), static_cast<unsigned long long>(tally.examples));
    job.steps_taken[run] = tally.steps_taken;
    job.diverged_at[run] = tally.diverged_at < 0 && job.spoiled[run] != 0 ? tally.steps_taken : tally.diverged_at;
  });
}

void launch(const StartRuns& job, cudaStream_t stream) {
  start_loop(start_runs, job, threads_for_entries(job.runs, job.params), stream);
}

void launch(const Scores& job, cudaStream_t stream) { start_loop(write_scores, job, job.runs, stream); }

void launch_find_spoiled(const Export& job, cudaStream_t stream) {
  check(cudaMemsetAsync(job.spoiled, 0, static_cast<size_t>(job.runs) * sizeof(uint32_t), stream), "clearing flags");
  start_loop(find_spoiled, job, threads_for_entries(job.runs, job.params), stream);
}

void launch(const Export& job, cudaStream_t stream) {
  start_loop(export_rows, job, threads_for_entries(job.runs, job.params), stream);
}

void launch(const FinishRuns& job, cudaStream_t stream) { start_loop(finish_runs, job, job.runs, stream); }

}  // namespace oe::cuda
