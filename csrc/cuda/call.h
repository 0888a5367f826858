// One call's use of a GPU. Kernels go on the caller's stream and copies on one of ours, so that they overlap.
#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "core/backend.h"
#include "cuda/memory.h"

namespace oe::cuda {

class Call {
 public:
  Call(const Execution& execution, int64_t runs);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  [[nodiscard]] const CurrentDevice& device() const { return device_; }
  [[nodiscard]] const DeviceLimits& limits() const { return limits_; }
  [[nodiscard]] cudaStream_t stream() const { return stream_; }
  [[nodiscard]] DeviceMemory& memory() { return memory_; }
  [[nodiscard]] Phases& phases() { return phases_; }

  // Copies at once, whatever kernels are queued.
  void copy(void* to, const void* from, size_t bytes);
  void copy_rows(void* to, const void* from, size_t from_stride_bytes, size_t row_bytes, int64_t rows);

  // Follows each long launch, and waits for the one before it: the GPU stays busy, yet a cancelled call ends soon.
  // `fraction` is of the current chunk.
  void pace(double fraction);

  // Waits for the queued kernels, so that their time counts for the current phase.
  void finish_kernels();

  struct Stages {
    std::function<void(int buffers, int64_t first_run, int64_t runs)> upload;
    std::function<void(int buffers)> compute;
    std::function<void(int buffers)> download;
  };

  // Takes the runs in chunks that alternate between two sets of buffers. While one chunk computes, the one before it
  // comes down and the one after it goes up.
  void in_chunks(int64_t runs, int64_t chunk, const Stages& stages);

 private:
  void wait_for(const Event& event);
  void report();
  void do_pending_copies();

  Phases phases_;
  CurrentDevice device_;
  DeviceLimits limits_;
  cudaStream_t stream_;
  Stream copies_;
  DeviceMemory memory_{copies_.get()};
  Progress progress_;
  std::chrono::steady_clock::time_point last_report_;
  Event launches_[2];
  int64_t launch_count_ = 0;
  std::function<void()> pending_copies_;
  double chunk_start_ = 0;
  double chunk_share_ = 1;
  double fraction_done_ = 0;
};

}  // namespace oe::cuda
