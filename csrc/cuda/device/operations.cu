// Every operation but the linear one, from its file in core/ops. A run's crew is some half warps, each of which stands
// for a CPU's thread with vectors of sixteen.
#undef OE_TARGET
#define OE_TARGET half_warp
#include "cuda/device/half_warp.cuh"
// Only now may operations be read.
#include <type_traits>

#include "core/walk.h"
#include "cuda/device/run_memory.cuh"

namespace oe::cuda {
namespace {

constexpr int kCrewLanes = Lanes<float>::kCount;

template <class Number>
class CrewMachine : public RunMemory<Number> {
 public:
  OE_DEVICE CrewMachine(const TiledRuns& runs, RunThread thread)
      : RunMemory<Number>(runs, thread.run),
        masks_(runs.blocks[thread.run].masks),
        member_(thread.rank / kCrewLanes),
        crew_size_(thread.size / kCrewLanes) {}

  [[nodiscard]] OE_INLINE const MaskSource& masks() const { return masks_; }
  [[nodiscard]] OE_INLINE int crew_size() const { return crew_size_; }
  static OE_INLINE bool adds_in_product(const Op& /*closing*/) { return false; }

  template <class Body>
  OE_INLINE void share(int count, int64_t /*operations_each*/, Body body) const {
    OE_DONT_UNROLL
    for (int index = member_; index < count; index += crew_size_) body(index, member_);
  }

 private:
  MaskSource masks_;
  int member_;
  int crew_size_;
};

}  // namespace

template <class Kind, class Number>
__global__ __launch_bounds__(kCrewThreads) void tiled_operation(const __grid_constant__ OperationPass pass) {
  const RunThread thread = thread_of_run(pass.runs.count);
  if (pass.runs.blocks[thread.run].rows[0] == 0) return;
  CrewMachine<Number> machine(pass.runs, thread);
  pass.is_forward ? Kind::forward(machine, pass.op) : Kind::backward(machine, pass.op);
}

namespace {

template <class Kind>
auto kernel_of(bool is_dual) -> void (*)(OperationPass) {
  if constexpr (std::is_same_v<Kind, Linear>) {
    return nullptr;
  } else {
    return is_dual ? tiled_operation<Kind, Dual<float>> : tiled_operation<Kind, float>;
  }
}

template <class... Kinds>
auto kernel_for(const OperationPass& pass, KindList<Kinds...> /*all*/) {
  void (*const kernels[])(OperationPass) = {kernel_of<Kinds>(is_dual(pass.runs.task))...};
  return kernels[pass.op.kind];
}

}  // namespace

void launch(const OperationPass& pass, cudaStream_t stream) {
  const int threads = pass.runs.offsets.crew_size * kCrewLanes;
  start(kernel_for(pass, Operations{}), pass, pass.runs.count * divide_up(threads, kCrewThreads),
        lesser(threads, kCrewThreads), 0, stream);
}

}  // namespace oe::cuda
