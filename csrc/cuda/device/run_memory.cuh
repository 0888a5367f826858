// A kernel's view of one run's workspace, in numbers `V`.
#pragma once

#include "core/row_list.h"
#include "cuda/device/launch.cuh"

namespace oe::cuda {

// Of a launch that gives each run the same number of blocks.
struct RunThread {
  int64_t run;
  int rank;
  int size;
};

OE_DEVICE RunThread thread_of_run(int64_t runs) {
  const auto blocks = static_cast<unsigned>(gridDim.x / runs);
  return {blockIdx.x / blocks, static_cast<int>(blockIdx.x % blocks * blockDim.x + threadIdx.x),
          static_cast<int>(blocks * blockDim.x)};
}

// For a kernel whose threads share so many items of each run.
template <class Arguments>
void start_by_run(void (*kernel)(Arguments), const Arguments& arguments, const TiledRuns& runs, int64_t items,
                  cudaStream_t stream) {
  constexpr int64_t kMostThreads = 256;
  const int64_t threads = lesser(round_up<int64_t>(items, kWarpSize), kMostThreads);
  start(kernel, arguments, runs.count * lesser(divide_up(items, threads), runs.most_blocks), static_cast<int>(threads),
        0, stream);
}

// Whether the run takes part in the step.
OE_DEVICE bool takes_step(const EndPass& job, int64_t run) {
  const bool has_diverged = job.pass.tallies != nullptr && job.pass.tallies[run].diverged_at >= 0;
  return (!has_diverged || job.pass.task == Task::kPredict) && row_of(job.pass.plans, run)[job.step].examples > 0;
}

inline namespace OE_TARGET {

template <class Number>
class RunMemory : public RowQueries<RunMemory<Number>> {
 public:
  using V = Number;

  OE_DEVICE RunMemory(const TiledRuns& runs, int64_t run)
      : runs_(runs), own_(runs.workspace(run)), rows_(runs.net, runs.offsets.capacity, own_ + runs.offsets.row_list) {}

  template <class T = float>
  [[nodiscard]] OE_INLINE T* at(int64_t offset) const {
    return reinterpret_cast<T*>(own_ + offset);
  }

  [[nodiscard]] OE_INLINE const Network& net() const { return runs_.net; }
  [[nodiscard]] OE_INLINE const RowList& rows() const { return rows_; }
  [[nodiscard]] OE_INLINE int outputs() const { return net().program->values.count - 1; }

  [[nodiscard]] OE_INLINE Grid<V> values(int value) const { return {at(signal(value).values), signal(value).stride}; }
  [[nodiscard]] OE_INLINE Grid<V> slopes(int value) const { return {at(signal(value).slopes), signal(value).stride}; }
  [[nodiscard]] OE_INLINE Grid<V> errors(int value) const { return {at(signal(value).errors), signal(value).stride}; }
  [[nodiscard]] OE_INLINE Grid<V> weights(int tensor) const {
    return {at(table(tensor).weights), table(tensor).stride};
  }
  [[nodiscard]] OE_INLINE Grid<V> gradient(int tensor) const {
    return {at(table(tensor).gradient), table(tensor).stride};
  }
  [[nodiscard]] OE_INLINE Grid<V> kept(const Op& op, int columns) const {
    return Grid<V>::over(at(runs_.kept[op.index]), columns);
  }
  [[nodiscard]] OE_INLINE float* scratch(int member) const {
    return at(runs_.offsets.scratch + member * runs_.offsets.scratch_each);
  }

  [[nodiscard]] OE_INLINE int64_t* example_numbers() const { return at<int64_t>(runs_.offsets.examples); }
  [[nodiscard]] OE_INLINE int32_t* tokens_from(Place where) const {
    return at<int32_t>(runs_.offsets.tokens) + int64_t{where.example} * net().context + where.position;
  }

 private:
  [[nodiscard]] OE_INLINE const Signal& signal(int value) const { return runs_.signals[value]; }
  [[nodiscard]] OE_INLINE const Table& table(int tensor) const { return runs_.tables[tensor]; }

  const TiledRuns& runs_;
  float* own_;
  RowList rows_;
};

}  // namespace OE_TARGET
}  // namespace oe::cuda
