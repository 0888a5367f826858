// The kernels that set runs up and write their results.
#include "core/loss.h"
#include "cuda/device/launch.cuh"

namespace oe::cuda {

__global__ void start_runs(const StartRuns job) {
  for_each_entry(job.runs, job.params, [&](int64_t run, int64_t index) {
    OE_UNROLL
    for (int section = 0; section < kMostSections; ++section) {
      if (job.sections[section] == nullptr) continue;
      const bool given = job.given[section].data != nullptr && (section == 0 || keeps_first_moment(job.optimizer, run));
      job.sections[section][run * job.params + index] = given ? row_of(job.given[section], run)[index] : 0.0F;
    }
    if (index == 0) job.tallies[run] = starting_tally(job.steps_taken, job.diverged_at, run);
  });
}

__global__ void write_scores(const Scores job) {
  for_each_item(job.runs, [&](int64_t run) {
    const bool has_ended = (job.tallies != nullptr && job.tallies[run].diverged_at >= 0) ||
                           (job.watches != nullptr && job.watches[run].stopped_at >= 0);
    const Totals totals = has_ended ? Totals{canonical_nan<double>(), 0} : job.totals[run];
    if (job.loss != nullptr) job.loss[run * job.stride] = mean_loss(job.net, totals.loss, job.scored);
    if (job.accuracy == nullptr) return;
    job.accuracy[run * job.stride] = mean_accuracy(job.net, totals.right, totals.loss, job.scored);
  });
}

__global__ void find_spoiled(const Export job) {
  for_each_entry(job.runs, job.params, [&](int64_t run, int64_t index) {
    const bool known = (job.tallies != nullptr && job.tallies[run].diverged_at >= 0) ||
                       (job.totals != nullptr && !is_finite(job.totals[run].loss));
    const bool is_sound = is_finite(row_of(job.from, run)[index]) &&
                          (job.start.data == nullptr || is_finite(row_of(job.start, run)[index]));
    if (known ? index == 0 : !is_sound) atomicOr(job.spoiled + run, 1U);
  });
}

__global__ void export_rows(const Export job) {
  for_each_entry(job.runs, job.params, [&](int64_t run, int64_t index) {
    const int64_t entry = run * job.params + index;
    const float value = job.spoiled[run] != 0 ? canonical_nan<float>() : canonical(row_of(job.from, run)[index]);
    job.to[run * job.to_stride + index] = value;
    if (job.deltas != nullptr)
      job.deltas[entry] = job.spoiled[run] != 0 ? value : value - row_of(job.start, run)[index];
  });
}

__global__ void spoil_rows(const SpoilRows job) {
  for_each_entry(job.runs, job.columns, [&](int64_t run, int64_t column) {
    const bool is_spoiled = job.spoiled[run] != 0 && (job.totals == nullptr || !is_finite(job.totals[run].loss));
    double& value = job.rows[run * job.columns + column];
    value = is_spoiled ? canonical_nan<double>() : canonical(value);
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
  clear(job.spoiled, job.runs, stream);
  start_loop(find_spoiled, job, threads_for_entries(job.runs, job.params), stream);
}

void launch(const Export& job, cudaStream_t stream) {
  start_loop(export_rows, job, threads_for_entries(job.runs, job.params), stream);
}

void launch(const SpoilRows& job, cudaStream_t stream) {
  start_loop(spoil_rows, job, threads_for_entries(job.runs, job.columns), stream);
}

void launch(const FinishRuns& job, cudaStream_t stream) { start_loop(finish_runs, job, job.runs, stream); }

}  // namespace oe::cuda
