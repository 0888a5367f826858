// Starting a kernel, and sharing plain loops among its threads.
#pragma once

#include "cuda/device/quad.cuh"
#include "cuda/launch.h"

namespace oe::cuda {

template <class Arguments>
void start(void (*kernel)(Arguments), Arguments arguments, int64_t blocks, int threads, int shared_bytes,
           cudaStream_t stream) {
  void* pointers[] = {&arguments};
  check(cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(blocks)), dim3(static_cast<unsigned>(threads)), pointers,
                         static_cast<size_t>(shared_bytes), stream),
        "launching a kernel");
}

// Always to the same value, since other threads may be launching too.
template <class Arguments>
void allow_shared_bytes(void (*kernel)(Arguments), int bytes, const DeviceLimits& limits) {
  constexpr int kWithoutAsking = 48 << 10;
  if (bytes <= kWithoutAsking) return;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limits.shared_bytes_per_block),
        "opting in to large shared memory");
}

// For a kernel that loops over `items` with the functions below.
template <class Arguments>
void start_loop(void (*kernel)(Arguments), const Arguments& arguments, int64_t items, cudaStream_t stream) {
  constexpr int kThreads = 64;
  constexpr int64_t kMostBlocks = 8192;
  start(kernel, arguments, lesser(divide_up<int64_t>(greater<int64_t>(items, 1), kThreads), kMostBlocks), kThreads, 0,
        stream);
}

OE_DEVICE int64_t thread_in_grid() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

// Gives each item to kThreadsEach neighbouring threads.
template <int kThreadsEach = 1, class Body>
OE_DEVICE void for_each_item(int64_t items, Body body) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x / kThreadsEach;
  for (int64_t item = thread_in_grid() / kThreadsEach; item < items; item += stride) body(item);
}

constexpr int64_t kEntriesPerWarp = 1024;

OE_INLINE int64_t threads_for_entries(int64_t rows, int64_t columns) {
  return divide_up(rows * columns, kEntriesPerWarp) * kWarpSize;
}

// Calls body(row, column), with a warp on neighbouring entries.
template <class Body>
OE_DEVICE void for_each_entry(int64_t rows, int64_t columns, Body body) {
  for_each_item<kWarpSize>(divide_up(rows * columns, kEntriesPerWarp), [&](int64_t stretch) {
    const int64_t first = stretch * kEntriesPerWarp + thread_in_block() % kWarpSize;
    const auto count = static_cast<int>(lesser(kEntriesPerWarp, rows * columns - first));
    int64_t row = first / columns;
    int64_t column = first % columns;
    const int row_step = columns > kWarpSize ? 0 : kWarpSize / static_cast<int>(columns);
    const int64_t column_step = kWarpSize - row_step * columns;
    for (int done = 0; done < count; done += kWarpSize) {
      body(row, column);
      row += row_step;
      column += column_step;
      if (column >= columns) {
        column -= columns;
        ++row;
      }
    }
  });
}

}  // namespace oe::cuda
