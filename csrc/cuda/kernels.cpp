#include "cuda/kernels.h"

#include <string_view>

#include "core/error.h"

namespace oe::cuda {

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
    : net_(shape.net),
      limits_(limits),
      stream_(stream),
      plan_(plan_launch(shape, runs, limits, forced_variant(kernel), free_bytes() / 4)) {
  pass_.task = shape.task;
  pass_.net = shape.net;
  pass_.net.program = nullptr;
  pass_.net.layers = nullptr;
  pass_.rule = shape.rule;
  pass_.accumulates = accumulates(shape);
  pass_.batch_size = shape.batch_size;
  if (plan_.variant == Variant::kTiled) tiled_ = std::make_unique<TiledMachine>(shape, plan_, limits, memory, stream);
  if (tiled_ || plan_.register_shape != kAbsent) return;
  const std::vector<LayerLayout>& layers = plan_.workspace.layers;
  auto* layers_on_device = memory.take<LayerLayout>(shape.net.depth);
  copy(layers_on_device, layers.data(), layers.size() * sizeof(LayerLayout), stream);
  pass_.layout = plan_.workspace.layout;
  pass_.layers = layers_on_device;
  pass_.teams = plan_.teams;
  pass_.extras_are_shared = plan_.extras_are_shared;
  pass_.workspaces = memory.take<float>(plan_.teams * plan_.global_floats);
  pass_.workspace_floats = plan_.global_floats;
}

void Kernels::before_steps(const Window& window) const {
  if (needs_bookkeeping()) launch_plan_steps(window, stream_);
}

void Kernels::launch(const Pass& pass, const Window& window) const {
  if (tiled_) return tiled_->launch(pass);
  if (plan_.register_shape == kAbsent) return cuda::launch(pass, plan_, limits_, stream_);
  const Layer middle = net_.depth == 3 ? net_.layers[1] : Layer{};
  cuda::launch(RegisterPass{window,
                            pass.data,
                            {pass.slots[0], pass.slots[1], pass.slots[2]},
                            net_.layers[0],
                            middle,
                            net_.layers[net_.depth - 1]},
               plan_, stream_);
}

void Kernels::after_steps(const Window& window) const {
  if (needs_bookkeeping()) launch_tally_steps(window, stream_);
}

}  // namespace oe::cuda
