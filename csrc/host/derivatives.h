// The interfaces between the host's loops and the kernels for derivatives. Their arrays are sheets, on cache lines.
#pragma once

#include "host/group.h"
#include "host/sheets.h"

namespace oe {

template <class T>
class Hessian {
 public:
  Hessian();
  virtual ~Hessian();
  Hessian(const Hessian&) = delete;
  Hessian& operator=(const Hessian&) = delete;

  // Both must stay as they are until the next call.
  virtual void aim(const T* weights, const T* direction) = 0;

  // Adds the Hessian of the block's loss times the direction to `product`, by the time that finish() returns. If
  // `slopes` is not null, each example's entry gains its own loss's slope along the direction, without its weight.
  virtual void add_product(const Data<T>& data, const Block<T>& block, T* product, double* slopes) = 0;
  virtual void finish(T* product) = 0;

  // Adds those slopes to `total` in turn, by a forward pass alone.
  virtual void add_slopes(const Data<T>& data, const Block<T>& block, double& total) = 0;
};

// One step of a run, as the way back needs it.
template <class T>
struct TapedStep {
  const T* state;     // the weights before it, and then each moment after it
  const T* gradient;  // before clipping; null if the rule does without
  int64_t steps_taken;
};

// The derivative of an optimizer's step.
template <class T>
class PullBack {
 public:
  PullBack();
  virtual ~PullBack();
  PullBack(const PullBack&) = delete;
  PullBack& operator=(const PullBack&) = delete;

  // `adjoint` holds a target's derivatives by the weights and each moment after the step. They become those by what the
  // optimizer read, and `by_gradient` that by the gradient. Returns the derivative by the schedule's factor.
  virtual double through(const Optimizer& optimizer, int64_t run, const TapedStep<T>& step, T* adjoint,
                         T* by_gradient) = 0;
};

extern template class Hessian<float>;
extern template class Hessian<double>;
extern template class PullBack<float>;
extern template class PullBack<double>;

template <class T>
struct Derivatives {
  Hessian<T>* (*make_hessian)(const Network& net, const Sheets& layout, int capacity, Worker& worker);
  PullBack<T>* (*make_pull_back)(const Optimizer& optimizer, const Sheets& layout, Worker& worker);
};

}  // namespace oe
