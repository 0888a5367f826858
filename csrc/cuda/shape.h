// What kernels are planned for.
#pragma once

#include "core/problem.h"
#include "core/update.h"

namespace oe::cuda {

constexpr int kWarpSize = 32;
constexpr int kQuad = 4;  // floats in the widest load
constexpr int kMostSections = 1 + kMostMoments;

// kHessian adds the Hessian times a direction to the gradient's array. It and kSlopes, which shares its plan, find the
// losses' slopes along the direction.
enum class Task : int32_t { kTrain, kGradient, kScore, kPredict, kHessian, kSlopes };

struct Shape {
  Network net;
  Task task;
  Rule rule;
  int64_t batch_size;
  const Optimizer* optimizer = nullptr;  // on the host, and read only while planning
  bool weighs_examples = false;          // by example weights, label smoothing or a loss for each
  bool stops_early = false;
  bool keeps_gradient = false;
};

OE_INLINE constexpr bool learns(Task task) {
  return task == Task::kTrain || task == Task::kGradient || task == Task::kHessian;
}

OE_INLINE constexpr bool is_dual(Task task) { return task == Task::kHessian || task == Task::kSlopes; }

inline bool has_fused_update(const Shape& shape) {
  return !shape.keeps_gradient && (shape.optimizer == nullptr || (shape.optimizer->kind < FusedOptimizers::kCount &&
                                                                  !needs_whole_gradient(*shape.optimizer)));
}

// Whether a gradient is kept from block to block.
inline bool accumulates(const Shape& shape) {
  if (shape.task != Task::kTrain) return learns(shape.task);
  return shape.batch_size > shape.net.block_examples || !has_fused_update(shape);
}

// The resident and register kernels take nothing else.
inline bool is_plain(const Shape& shape) {
  return shape.net.beyond_mlp == nullptr && has_fused_update(shape) && !shape.weighs_examples && !is_dual(shape.task);
}

}  // namespace oe::cuda
