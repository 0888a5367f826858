// Pieces of a job that training and queries both need.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include "core/demands.h"
#include "core/loss.h"
#include "host/host_backend.h"
#include "host/machine.h"
#include "host/parallel.h"

namespace oe {

// row(lane) for the first `size` lanes, and null for the others.
template <class Row>
auto by_lane(int size, Row row) {
  std::array<decltype(row(0)), kMaxLanes> rows{};
  for (int lane = 0; lane < size; ++lane) rows[lane] = row(lane);
  return rows;
}

// Calls use(block, first) for each stretch of `capacity` examples, the same in every lane.
template <class T, class Use>
void for_each_block(const Network& net, const Data<T>& data, int capacity, Use use) {
  std::array<int64_t, kBlockExamples> examples;  // NOLINT(*-member-init): filled as far as it is read
  Block<T> block{};
  block.examples = examples.data();
  std::ranges::fill(block.error_scale, error_scale<T>(net, data.scored));
  for (int64_t first = 0; first < data.count; first += capacity) {
    block.fewest = block.most = static_cast<int>(std::min<int64_t>(capacity, data.count - first));
    std::ranges::fill(block.count, block.most);
    std::iota(examples.begin(), examples.begin() + block.most, first);
    use(block, first);
  }
}

template <class T>
void set_objective(Block<T>& block, int lane, const Objective<T>& objective, int64_t run, const Network& net) {
  block.example_weights[lane] =
      objective.example_weights.data != nullptr ? row_of(objective.example_weights, run) : nullptr;
  block.is_smoothed = objective.label_smoothing.data != nullptr;
  const Smoothing<T> smoothing = smoothing_by<T>(value_or(objective.label_smoothing, run, 0.0), net);
  block.kept[lane] = smoothing.kept;
  block.spread[lane] = smoothing.spread;
}

// Puts numbers in their canonical form, and says whether all are finite.
template <class T>
bool canonicalize(T* values, int64_t count) {
  BitsOf<T> spoiled = 0;
  for (int64_t k = 0; k < count; ++k) {
    values[k] += T{0};
    spoiled |= bit_cast<BitsOf<T>>(values[k] - values[k]);
  }
  if (spoiled != 0) std::transform(values, values + count, values, [](T value) { return canonical(value); });
  return spoiled == 0;
}

// The weights, with rows padded to whole vectors, which multiplies the size of narrow ones.
inline double padded_weights(const Network& net) {
  double numbers = 0;
  for (const Tensor& tensor : net.program->tensors) {
    const double across = static_cast<double>(padded(tensor.rows)) * tensor.columns;  // as a product keeps a matrix
    numbers += is_matrix(tensor) ? across : static_cast<double>(tensor.rows) * padded(tensor.columns);
  }
  return numbers;
}

// Roughly the values, slopes and errors of a block, and what its operations keep. Each row has so much `padding`.
inline double signal_numbers(const Network& net, int capacity, int padding = 2 * kMostLanes) {
  const auto size = [&](int value) {
    return static_cast<double>(most_rows_of(net, value, capacity)) * (width_of(net, value) + padding);
  };
  double numbers = size(0);
  for (const Op& op : net.program->ops)
    numbers += 3 * size(op.output) + static_cast<double>(demands_of(net, op, capacity).kept);
  return numbers;
}

// Roughly those of a Hessian kernel.
inline double hessian_numbers(const Network& net, int capacity) {
  return 4 * padded_weights(net) + 3 * signal_numbers(net, capacity);
}

// Roughly the memory of one group, when each of its lanes needs `extra_bytes` beside the kernel's.
template <class T>
double group_bytes(const GroupShape& shape, const Kernel<T>& kernel, double extra_bytes) {
  constexpr double kFixedBytes = 16 << 10;
  const Network& net = shape.net;
  const auto params = static_cast<double>(net.params);
  const int sections = 1 + moments_of(shape.rule) + (shape.accumulates || net.vocabulary != 0 ? 1 : 0) +
                       (shape.optimizer != nullptr && has_hidden_matrices(*shape.optimizer) ? 4 : 0);
  const double numbers = params + sections * (kernel.lanes == 1 ? padded_weights(net) : params) +
                         signal_numbers(net, shape.capacity, kernel.lanes == 1 ? 2 * kMostLanes : 1);
  return (numbers * sizeof(T) + extra_bytes) * kernel.lanes + kFixedBytes;
}

// The shape for steps of `batch_size` examples, and for forward passes of `least_capacity` if a block holds so many.
inline GroupShape shape_for_steps(const Network& net, const Optimizer& optimizer, int64_t batch_size,
                                  int least_capacity) {
  const int batch = static_cast<int>(std::min<int64_t>(batch_size, net.block_examples));
  return {net,
          optimizer.rule,
          batch,
          std::clamp(least_capacity, batch, net.block_examples),
          batch_size > net.block_examples || needs_whole_gradient(optimizer),
          &optimizer};
}

// One task for each group of runs, once it is clear that the workers' scratch fits in memory. Progress is counted in
// `units` a group.
template <class T>
Workload plan_workload(const Demand& demand, const Plan<T>& plan, int threads, double units, double extra_bytes) {
  const GroupShape& shape = demand.shape;
  const int64_t groups = divide_up<int64_t>(demand.runs, plan.kernel.lanes);
  constexpr double kOperationsPerBlock = 3000;  // the fixed costs of a block, as so much arithmetic
  const double block = 6 * weight_uses(shape.net) * plan.kernel.lanes * (shape.batch + 2) + kOperationsPerBlock;
  const Workload workload{groups, static_cast<double>(groups) * (demand.blocks + 4) * block,
                          static_cast<double>(groups) * units, plan.crew_size};

  require_memory(group_bytes(shape, plan.kernel, extra_bytes) * worker_count(workload, threads),
                 "the threads' scratch");
  return workload;
}

}  // namespace oe
