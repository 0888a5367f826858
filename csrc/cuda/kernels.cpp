#include "cuda/kernels.h"

#include <string_view>
#include <utility>

#include "core/error.h"

namespace oe::cuda {
namespace {

Network on_device(Network net, DeviceMemory& memory, cudaStream_t stream) {
  Program program = *net.program;
  const auto move = [&](auto& list) { list.items = memory.copy_of(list.items, list.count, stream); };
  move(program.ops);
  move(program.values);
  move(program.tensors);
  net.program = memory.copy_of(&program, 1, stream);
  net.beyond_mlp = nullptr;
  net.layers = nullptr;
  return net;
}

}  // namespace

const Variant* forced_variant(const char* kernel) {
  static constexpr Variant kVariants[] = {Variant::kWarp, Variant::kBlock, Variant::kTiled};
  const std::string_view name = kernel;
  for (const Variant& variant : kVariants) {
    if (name == kVariantNames[static_cast<int>(variant)]) return &variant;
  }
  if (name != "auto")
    refuse("kernel is '", name, "', but the cuda back end has only 'auto', 'warp', 'block' and 'tiled'");
  return nullptr;
}

Kernels::Kernels(const Shape& shape, int64_t runs, const DeviceLimits& limits, const char* kernel, DeviceMemory& memory,
                 cudaStream_t stream)
    : Kernels(shape, plan_launch(shape, runs, limits, forced_variant(kernel), free_bytes() / 4), limits, memory,
              stream) {}

Kernels::Kernels(const Shape& shape, LaunchPlan plan, const DeviceLimits& limits, DeviceMemory& memory,
                 cudaStream_t stream)
    : net_(shape.net), limits_(limits), stream_(stream), plan_(std::move(plan)) {
  pass_.task = shape.task;
  pass_.net = on_device(shape.net, memory, stream);
  pass_.rule = shape.rule;
  pass_.accumulates = accumulates(shape);
  pass_.batch_size = shape.batch_size;
  if (plan_.variant == Variant::kTiled) tiled_ = std::make_unique<TiledMachine>(shape, plan_, limits, memory, stream);
  if (tiled_ || plan_.register_shape != kAbsent) return;
  pass_.layout = plan_.workspace.layout;
  pass_.layers = memory.copy_of(plan_.workspace.layers.data(), shape.net.depth, stream);
  pass_.teams = plan_.teams;
  pass_.extras_are_shared = plan_.extras_are_shared;
  pass_.workspaces = memory.take<float>(plan_.teams * plan_.global_floats);
  pass_.workspace_floats = plan_.global_floats;
}

void Kernels::before_steps(const Window& window) const {
  if (needs_bookkeeping()) launch_plan_steps(window, stream_);
}

void Kernels::launch(const Pass& pass, const Window& window) const {
  if (tiled_) return tiled_->launch(pass, window.optimizer);
  if (plan_.register_shape == kAbsent) return cuda::launch(pass, plan_, limits_, stream_);
  const Layer middle = net_.depth == 3 ? net_.layers[1] : Layer{};
  cuda::launch(RegisterPass{window,
                            {pass.sections[0], pass.sections[1], pass.sections[2]},
                            net_.layers[0],
                            middle,
                            net_.layers[net_.depth - 1]},
               plan_, stream_);
}

void Kernels::after_steps(const Window& window) const {
  if (needs_bookkeeping()) launch_tally_steps(window, stream_);
}

}  // namespace oe::cuda
