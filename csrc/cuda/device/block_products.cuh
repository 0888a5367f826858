// The team of core/newton_schulz.h as one block of threads, each of which takes whole entries.
#pragma once

#include "core/newton_schulz.h"
#include "cuda/device/team.cuh"

namespace oe::cuda {

constexpr int kMatrixThreads = 256;

struct BlockProducts {
  template <class V, class Make>
  OE_DEVICE void fill(Grid<V> grid, int rows, int columns, Make value) const {
    for_each_cell(BlockTeam{}, rows, columns, [&](int r, int c) { grid.store(r, c, value(r, c)); });
    __syncthreads();
  }

  template <class V>
  OE_DEVICE void product(int rows, int columns, int depth, Entries<V> left, Grid<V> right, Grid<V> out,
                         From start) const {
    fill(out, rows, columns, [&](int r, int c) {
      V sum = start == From::kOut ? out.load(r, c) : V{};
      OE_UNROLL_BY(4)
      for (int k = 0; k < depth; ++k) sum = fma(left.at(r, k), right.load(k, c), sum);
      return sum;
    });
  }
};

// Every thread of the block gets what the first one works out. The kernel needs 8 bytes of shared memory.
template <class Find>
OE_DEVICE double from_first_thread(Find find) {
  auto* shared = reinterpret_cast<double*>(shared_memory());
  __syncthreads();
  if (thread_in_block() == 0) *shared = find();
  __syncthreads();
  return *shared;
}

}  // namespace oe::cuda
