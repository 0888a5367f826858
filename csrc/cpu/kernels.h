// What each instruction set's build of the kernels offers.
#pragma once

#include "host/group.h"
#include "host/hessian.h"

namespace oe {

template <class T>
struct CpuKernel {
  Kernel<T> kernel;
  double (*step_cycles)(const GroupShape& shape);  // an estimate for one group, good enough to compare kernels
};

template <class T>
struct CpuKernels {
  CpuKernel<T> (*tiles)();
  CpuKernel<T> (*lanes)();
  MakeHessian<T> make_hessian;
};

}  // namespace oe
