// The threads that train one run together. The step is written once, against what both teams offer.
#pragma once

#include "cuda/device/quad.cuh"

namespace oe::cuda {

class WarpTeam {
 public:
  static OE_DEVICE int index(const Pass& /*pass*/) {
    return static_cast<int>((blockIdx.x * blockDim.x + threadIdx.x) / kWarpSize);
  }
  static OE_DEVICE int rank() { return thread_in_block() % kWarpSize; }
  static OE_DEVICE int size() { return kWarpSize; }
  static OE_DEVICE void sync() { __syncwarp(); }

  static OE_DEVICE float* core(const Pass& pass) {
    return shared_memory() +
           thread_in_block() / kWarpSize * static_cast<int>(pass.layout.core_size + pass.layout.extras_size);
  }

  static OE_DEVICE float* extras(const Pass& pass) { return core(pass) + static_cast<int>(pass.layout.core_size); }
};

class BlockTeam {
 public:
  static OE_DEVICE int index(const Pass& /*pass*/) { return static_cast<int>(blockIdx.x); }
  static OE_DEVICE int rank() { return thread_in_block(); }
  static OE_DEVICE int size() { return static_cast<int>(blockDim.x); }
  static OE_DEVICE void sync() { __syncthreads(); }
  static OE_DEVICE float* core(const Pass& /*pass*/) { return shared_memory(); }

  static OE_DEVICE float* extras(const Pass& pass) {
    return pass.extras_are_shared ? core(pass) + pass.layout.core_size
                                  : pass.workspaces + index(pass) * pass.workspace_floats;
  }
};

// Shares rows x columns cells among `size` threads, with neighbours on neighbouring columns.
template <class Body>
OE_DEVICE void for_each_cell(int rank, int size, int rows, int columns, Body body) {
  const int row_step = size / columns;
  const int column_step = size % columns;
  int column = rank % columns;
  OE_DONT_UNROLL
  for (int row = rank / columns; row < rows; row += row_step) {
    body(row, column);
    column += column_step;
    if (column >= columns) {
      column -= columns;
      ++row;
    }
  }
}

template <class Team, class Body>
OE_DEVICE void for_each_cell(const Team& team, int rows, int columns, Body body) {
  for_each_cell(team.rank(), team.size(), rows, columns, body);
}

template <class Team, class Count, class Body>
OE_DEVICE void for_each_index(const Team& team, Count count, Body body) {
  OE_DONT_UNROLL
  for (Count index = team.rank(); index < count; index += team.size()) body(index);
}

}  // namespace oe::cuda
