#include "cuda/fused_kernel.h"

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

FusedKernel::FusedKernel(const Shape& shape, int64_t runs, const DeviceLimits& limits, const char* kernel,
                         cudaStream_t stream)
    : limits_(limits),
      stream_(stream),
      plan_(plan_launch(shape, runs, limits, forced_variant(kernel), free_bytes() / 4)) {
  const std::vector<LayerLayout>& layers = plan_.workspace.layers;
  auto* layers_on_device = layers_.reserve<LayerLayout>(shape.net.depth);
  copy(layers_on_device, layers.data(), layers.size() * sizeof(LayerLayout), stream);
  pass_.task = shape.task;
  pass_.net = shape.net;
  pass_.net.layers = nullptr;
  pass_.layout = plan_.workspace.layout;
  pass_.layers = layers_on_device;
  pass_.rule = shape.rule;
  pass_.accumulates = accumulates(shape);
  pass_.batch_size = shape.batch_size;
  pass_.teams = plan_.teams;
  pass_.blocks_per_team = plan_.blocks_per_team;
  pass_.extras_are_shared = plan_.extras_are_shared;
  pass_.workspaces = workspaces_.reserve<float>(plan_.teams * plan_.global_floats);
  pass_.workspace_floats = plan_.global_floats;
  pass_.arrivals = arrivals_.reserve<uint32_t>(plan_.blocks_per_team > 1 ? plan_.teams : 0);
}

}  // namespace oe::cuda
