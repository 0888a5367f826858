#pragma once

#include <cuda_runtime.h>

namespace oe::cuda {

inline float* shared_memory() { return static_cast<float*>(emulator::shared_memory()); }

inline void start_copy(float* to, const float* from, bool wanted) {
  if (wanted) emulator::start_copy(to, from);
}

inline void commit_copies() { emulator::commit_copies(); }

template <int kPending>
void wait_for_copies() {
  emulator::wait_for_copies(kPending);
}

}  // namespace oe::cuda
