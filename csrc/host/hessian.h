// The interface between the host's loop over runs and a kernel for Hessian-vector products.
#pragma once

#include "core/problem.h"
#include "host/worker.h"

namespace oe {

template <class T>
class Hessian {
 public:
  Hessian();
  virtual ~Hessian();
  Hessian(const Hessian&) = delete;
  Hessian& operator=(const Hessian&) = delete;

  // The Hessian of the mean loss on `data` at `weights`, times `vector`. All three are flat.
  virtual void multiply(const Data<T>& data, const T* weights, const T* vector, T* product) = 0;
};

extern template class Hessian<float>;
extern template class Hessian<double>;

template <class T>
using MakeHessian = Hessian<T>* (*)(const Network& net, Worker& worker);

// The examples that are summed at a time. The product's bits depend on it.
OE_INLINE int hessian_block(const Network& net) { return lesser(48, net.block_examples); }

}  // namespace oe
