// The kernels on either side of a window of training steps, which keep all bookkeeping out of the training ones.
#include "core/array_types.h"
#include "core/expand.h"
#include "core/loss.h"
#include "cuda/device/launch.cuh"

namespace oe::cuda {

constexpr int64_t kSlotsPerThread = 32;

__global__ void expand_orders(const Window window) {
  const int64_t slots = window.steps * window.orders.batch_size;
  const int64_t stretches = divide_up(slots, kSlotsPerThread);
  for_each_item(window.runs * stretches, [&](int64_t item) {
    const int64_t run = item / stretches;
    const int64_t first = item % stretches * kSlotsPerThread;
    expand_slots(window.orders, run, window.first_step * window.orders.batch_size + first,
                 lesser(kSlotsPerThread, slots - first), window.examples + run * slots + first);
  });
}

__global__ void check_batch(const BatchSlots job) {
  for (const Unchecked& unchecked : job.unchecked) {
    const oe_array& array = unchecked.array;
    const Bounds& bounds = unchecked.bounds;
    visit_array(array, [&](const auto* data) {
      for_each_entry(array.rows, array.columns, [&](int64_t row, int64_t column) {
        const auto value = static_cast<double>(data[row * array.row_stride + column]);
        if (value >= bounds.lowest && value <= bounds.highest && (bounds.noun == nullptr || is_whole(value))) return;
        const int64_t run = row / job.examples_per_run;
        const int64_t example = row % job.examples_per_run;
        if (!is_present(job.mask, run, example)) return;
        job.outlier->last_refused_step = job.step;
        if (atomicOr(&job.outlier->is_found, 1U) != 0) return;
        *job.outlier = {1, bounds, job.step, run, example, array.ndim == 2 ? column : -1, value, job.step};
      });
    });
  }
}

__global__ void list_batch(const BatchSlots job) {
  const bool is_refused = job.outlier->last_refused_step == job.step;
  for_each_entry(job.runs, job.batch_size, [&](int64_t run, int64_t slot) {
    job.examples[run * job.batch_size + slot] =
        is_refused ? kEmptySlot : example_in(job.mask, job.examples_per_run, run, slot);
  });
}

// A step with nothing scored is empty too.
OE_DEVICE void find_examples(const Window& window, int64_t cell, Step& step) {
  const int64_t batch_size = window.orders.batch_size;
  int64_t* slots = window.examples + cell * batch_size;
  for (int64_t place = 0, filled = 0; place < batch_size && window.places != nullptr; ++place) {
    if (slots[place] >= 0 && slots[place] < window.data.count) window.places[cell * batch_size + filled++] = place;
  }
  const int64_t count = compact_step(slots, batch_size, window.data.count);
  step.scored = count_scored(window.net, window.data, slots, count);
  step.examples = step.scored != 0 ? count : 0;
}

// A warp takes a run, and a lane a step. Each step needs to know how many before it were not empty.
__global__ void plan_steps(const Window window) {
  const int lane = thread_in_block() % kWarpSize;
  for_each_item<kWarpSize>(window.runs, [&](int64_t run) {
    if (window.tallies[run].diverged_at >= 0) return;
    const bool has_stopped = window.watches != nullptr && window.watches[run].stopped_at >= 0;
    int64_t taken = window.tallies[run].steps_taken;
    for (int64_t first = 0; first < window.steps; first += kWarpSize) {
      const bool exists = first + lane < window.steps;
      const int64_t cell = run * window.steps + first + lane;
      Step step{};
      if (exists && !has_stopped) find_examples(window, cell, step);
      const unsigned not_empty = __ballot_sync(kWholeWarp, step.examples > 0 ? 1 : 0);
      if (step.examples > 0) {
        step.error_scale = error_scale<float>(window.net, step.scored);
        step.steps_taken = taken + __popc(not_empty & ((1U << lane) - 1));
        step.update = uniform_update<float, FusedOptimizers>(
            window.optimizer, run, step.steps_taken, schedule_factor(window.optimizer.schedule, run, step.steps_taken));
      }
      if (exists) window.plans[cell] = step;
      taken += __popc(not_empty);
    }
  });
}

__global__ void tally_steps(const Window window) {
  for_each_item(window.runs, [&](int64_t run) {
    Tally tally = window.tallies[run];
    int64_t record = window.first_record;
    for (int64_t step = 0; step < window.steps; ++step) {
      const int64_t cell = run * window.steps + step;
      if (tally.diverged_at < 0 && window.plans[cell].examples > 0) {
        count_step(tally, window.plans[cell].examples, window.plans[cell].scored, window.totals[cell].loss);
      }
      if (record == window.record_count || window.record_steps[record] != window.first_step + step + 1) continue;
      window.loss[run * window.record_count + record++] = close_interval(tally, window.net);
    }
    window.tallies[run] = tally;
  });
}

void launch_expand_orders(const Window& window, cudaStream_t stream) {
  start_loop(expand_orders, window, window.runs * divide_up(window.steps * window.orders.batch_size, kSlotsPerThread),
             stream);
}

void launch(const BatchSlots& slots, cudaStream_t stream) {
  int64_t threads = 0;
  for (const Unchecked& unchecked : slots.unchecked) {
    threads = greater(threads, threads_for_entries(unchecked.array.rows, unchecked.array.columns));
  }
  if (threads > 0) start_loop(check_batch, slots, threads, stream);
  start_loop(list_batch, slots, threads_for_entries(slots.runs, slots.batch_size), stream);
}

void launch_plan_steps(const Window& window, cudaStream_t stream) {
  start_loop(plan_steps, window, window.runs * kWarpSize, stream);
}

void launch_tally_steps(const Window& window, cudaStream_t stream) {
  start_loop(tally_steps, window, window.runs, stream);
}

}  // namespace oe::cuda
