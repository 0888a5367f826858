// Brings a job's arrays to the device, unless they are there already, and its results back.
#pragma once

#include <vector>

#include "cuda/arguments.h"
#include "cuda/call.h"

namespace oe::cuda {

// The optimizer with each array replaced by move(rows, the numbers in a row).
template <class Move>
Optimizer with_arrays_moved(Optimizer optimizer, const Network& net, Move move) {
  for_each_number(optimizer, [&](PerRun<double>& values) { values = move(values, 1); });
  optimizer.schedule.factors = move(optimizer.schedule.factors, optimizer.schedule.length);
  if (optimizer.groups == nullptr) return optimizer;
  std::vector<TensorGroup> groups(optimizer.groups, optimizer.groups + optimizer.group_count);
  for (TensorGroup& group : groups) {
    group.lr_scale = move(group.lr_scale, 1);
    group.decay_scale = move(group.decay_scale, 1);
  }
  optimizer.groups = move(PerRun<TensorGroup>{groups.data(), 0}, optimizer.group_count).data;
  optimizer.group_of = move(PerRun<int>{optimizer.group_of, 0}, net.program->tensors.count).data;
  return optimizer;
}

// The entries that one example has in `labels`, or the rows in `targets`.
inline int64_t scored_positions(const Data<float>& data, const Network& net) {
  return data.position_stride != 0 ? net.context : 1;
}

// The copies that serve one chunk, or the whole call. Each chunk asks for the same arrays in the same order, so after
// rewind() the buffers are used again and nothing is freed, which would stall the GPU.
class Transfers {
 public:
  explicit Transfers(Call& call) : call_(call) {}

  void rewind() {
    used_ = 0;
    downloads_.clear();
  }

  template <class T>
  T* scratch(int64_t count) {
    if (used_ == buffers_.size()) buffers_.emplace_back();
    return buffers_[used_++].reserve<T>(call_.memory(), count, call_.stream());
  }

  template <class T>
  const T* input(const T* values, int64_t count) {
    return input(PerRun<T>{values, 0}, count, 0, 1).data;
  }

  // The rows [first, first + count) of `columns` values each. Overlapping rows stay so.
  template <class T>
  PerRun<T> input(PerRun<T> rows, int64_t columns, int64_t first, int64_t count) {
    if (rows.data == nullptr || columns == 0) return {};
    const T* start = row_of(rows, first);
    if (call_.device().holds(start)) return {start, rows.stride};
    const int64_t stride = lesser(rows.stride, columns);
    const int64_t span = (count - 1) * stride + columns;
    T* copy = scratch<T>(span);
    if (stride == rows.stride) {
      call_.copy(copy, start, bytes<T>(span));
    } else {
      call_.copy_rows(copy, start, bytes<T>(rows.stride), bytes<T>(columns), count);
    }
    return {copy, stride};
  }

  // Where kernels should write those rows. Null stays null.
  template <class T>
  T* output(T* rows, int64_t columns, int64_t first, int64_t count) {
    return rows != nullptr ? needed_output(rows, columns, first, count) : nullptr;
  }

  // The same for an array that kernels need even if the caller doesn't.
  template <class T>
  T* needed_output(T* rows, int64_t columns, int64_t first, int64_t count) {
    if (columns == 0) return nullptr;
    if (rows != nullptr && call_.device().holds(rows)) return rows + first * columns;
    T* memory = scratch<T>(count * columns);
    if (rows != nullptr) downloads_.push_back({rows + first * columns, memory, bytes<T>(count * columns)});
    return memory;
  }

  void download() {
    for (const Download& item : downloads_) call_.copy(item.to, item.from, item.bytes);
  }

  Data<float> input(const Data<float>& data, const Network& net);
  Orders input(const Orders& orders, int64_t first_run, int64_t runs);
  Objective<float> input(const Objective<float>& objective, int64_t examples, int64_t first_run, int64_t runs);
  // All but where the state goes.
  StartRuns start_of(const TrainJob<float>& job, int64_t first_run, int64_t runs);

 private:
  struct Download {
    void* to;
    const void* from;
    size_t bytes;
  };

  template <class T>
  static size_t bytes(int64_t count) {
    return static_cast<size_t>(count) * sizeof(T);
  }

  Call& call_;
  std::vector<DeviceBuffer> buffers_;
  size_t used_ = 0;
  std::vector<Download> downloads_;
};

// Counts the device memory that Transfers will need for each run.
class Footprint {
 public:
  explicit Footprint(const Call& call) : device_(call.device()) {}

  template <class T>
  void scratch(double count) {
    bytes += count * sizeof(T);
  }

  template <class T>
  void input(PerRun<T> rows, int64_t columns) {
    if (rows.stride != 0) output(rows.data, columns);
  }

  template <class T>
  void output(const T* rows, int64_t columns) {
    if (rows == nullptr || columns == 0 || device_.holds(rows)) return;
    scratch<T>(static_cast<double>(columns));
    copied_bytes += static_cast<double>(columns) * sizeof(T);
  }

  template <class T>
  void needed_output(const T* rows, int64_t columns) {
    rows != nullptr ? output(rows, columns) : scratch<T>(static_cast<double>(columns));
  }

  void input(const Orders& orders);

  double bytes = 0;
  double copied_bytes = 0;

 private:
  const CurrentDevice& device_;
};

}  // namespace oe::cuda
