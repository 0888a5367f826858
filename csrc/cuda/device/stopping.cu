// Early stopping: core/stopping.h for each run, and the copies that its verdicts ask for.
#include "cuda/device/launch.cuh"
#include "cuda/device/team.cuh"

namespace oe::cuda {

__global__ void start_watches(const StartWatches job) {
  for_each_entry(job.runs, job.best_weights != nullptr ? job.params : 1, [&](int64_t run, int64_t index) {
    if (index == 0) job.watches[run] = value_or(job.given, run, fresh_watch());
    if (job.best_weights != nullptr)
      job.best_weights[run * job.params + index] = canonical(row_of(job.given_best, run)[index]);
  });
}

// A block takes a run.
__global__ void judge_record(const JudgeRecord job) {
  const int64_t run = blockIdx.x;
  oe_watch watch = job.watches[run];
  if (watch.stopped_at >= 0 || job.tallies[run].diverged_at >= 0) return;
  const Verdict verdict = judge(job.stopping, run, job.step, value_of(job.losses, run), watch);
  __syncthreads();  // all have read the watch
  if (thread_in_block() == 0) job.watches[run] = watch;
  if (verdict != Verdict::kNewBest && verdict != Verdict::kStopAtBest) return;
  float* weights = job.weights + run * job.params;
  float* best = job.best_weights + run * job.params;
  for_each_index(BlockTeam{}, job.params, [&](int64_t k) {
    if (verdict == Verdict::kNewBest) best[k] = canonical(weights[k]);
    if (verdict == Verdict::kStopAtBest) weights[k] = best[k];
  });
}

void launch(const StartWatches& job, cudaStream_t stream) {
  start_loop(start_watches, job, threads_for_entries(job.runs, job.params), stream);
}

void launch(const JudgeRecord& job, int64_t runs, cudaStream_t stream) {
  constexpr int64_t kMostThreads = 256;
  start(judge_record, job, runs, static_cast<int>(lesser(round_up<int64_t>(job.params, kWarpSize), kMostThreads)), 0,
        stream);
}

}  // namespace oe::cuda
