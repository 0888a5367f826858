#include "cuda/call.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "core/error.h"
#include "core/float_mode.h"

namespace oe::cuda {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kBytesPerCopy = size_t{64} << 20;  // between copies the call can be cancelled

}  // namespace

Call::Call(const Execution& execution, int64_t runs)
    : phases_(Phase::kCopies, runs),
      device_(execution.device),
      limits_(device_.limits()),
      stream_(static_cast<cudaStream_t>(execution.stream)),
      progress_(execution.progress),
      last_report_(Clock::now()) {}

// After a failure, queued kernels may still be using our memory and the caller's.
Call::~Call() { forget(cudaStreamSynchronize(stream_)); }

void Call::copy(void* to, const void* from, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kBytesPerCopy) {
    cuda::copy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done,
               std::min(kBytesPerCopy, bytes - done), copies_.get());
    report();
  }
}

// cudaMemcpy2D limits the stride, so the rows are packed on the host.
void Call::copy_rows(void* to, const void* from, size_t from_stride_bytes, size_t row_bytes, int64_t rows) {
  const auto count = static_cast<size_t>(rows);
  const size_t rows_per_copy = std::clamp<size_t>(kBytesPerCopy / row_bytes, 1, count);
  std::vector<char> packed(rows_per_copy * row_bytes);
  for (size_t first = 0; first < count; first += rows_per_copy) {
    const size_t taken = std::min(rows_per_copy, count - first);
    for (size_t row = 0; row < taken; ++row) {
      std::copy_n(static_cast<const char*>(from) + (first + row) * from_stride_bytes, row_bytes,
                  packed.data() + row * row_bytes);
    }
    copy(static_cast<char*>(to) + first * row_bytes, packed.data(), taken * row_bytes);
  }
}

void Call::pace(double fraction) {
  launches_[launch_count_++ % 2].record(stream_);
  do_pending_copies();
  if (launch_count_ > 1) wait_for(launches_[launch_count_ % 2]);
  fraction_done_ = chunk_start_ + chunk_share_ * fraction;
}

void Call::finish_kernels() {
  Event& last = launches_[launch_count_++ % 2];
  last.record(stream_);
  wait_for(last);
}

void Call::in_chunks(int64_t runs, int64_t chunk, const Stages& stages) {
  Event computed[2];
  const int64_t chunks = divide_up(runs, chunk);
  const auto size_of = [&](int64_t index) { return std::min(chunk, runs - index * chunk); };
  const auto buffers_of = [](int64_t index) { return static_cast<int>(index % 2); };
  const auto download = [&](int64_t index) {
    wait_for(computed[buffers_of(index)]);
    phases_.within(Phase::kCopies, size_of(index), [&] { stages.download(buffers_of(index)); });
  };
  const auto upload = [&](int64_t index) {
    phases_.within(Phase::kCopies, size_of(index),
                   [&] { stages.upload(buffers_of(index), index * chunk, size_of(index)); });
  };
  upload(0);
  for (int64_t index = 0; index < chunks; ++index) {
    chunk_start_ = static_cast<double>(index * chunk) / static_cast<double>(runs);
    chunk_share_ = static_cast<double>(size_of(index)) / static_cast<double>(runs);
    pending_copies_ = [&, index] {
      if (index > 0) download(index - 1);
      if (index + 1 < chunks) upload(index + 1);
    };
    stages.compute(buffers_of(index));
    computed[buffers_of(index)].record(stream_);
    do_pending_copies();
  }
  download(chunks - 1);
}

void Call::do_pending_copies() {
  if (const auto copies = std::exchange(pending_copies_, nullptr)) copies();
}

// Short waits spin, since a sleep may last longer than a small job.
void Call::wait_for(const Event& event) {
  const Clock::time_point start = Clock::now();
  report();
  while (!event.has_passed()) {
    if (Clock::now() - start > std::chrono::milliseconds(5))
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    report();
  }
}

void Call::report() {
  if (progress_.callback == nullptr || Clock::now() - last_report_ < kReportInterval) return;
  const StandardFloatMode restored;  // whatever the callback does to the mode
  if (progress_.callback(progress_.context, fraction_done_) != 0) throw_cancelled();
  last_report_ = Clock::now();
}

}  // namespace oe::cuda
