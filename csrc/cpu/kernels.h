// What each instruction set's build of the kernels offers.
#pragma once

#include "host/derivatives.h"

namespace oe {

template <class T>
struct CpuKernel {
  Kernel<T> kernel;
  double (*step_cycles)(const GroupShape& shape,
                        int crew_size);  // an estimate for one group, good enough to compare kernels
};

template <class T>
struct CpuKernels {
  CpuKernel<T> (*tiles)();
  CpuKernel<T> (*lanes)();
  Derivatives<T> (*derivatives)();
};

}  // namespace oe
