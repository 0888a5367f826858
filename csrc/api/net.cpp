#include "api/net.h"

#include <algorithm>
#include <string_view>

#include "api/boundary.h"
#include "api/execution.h"
#include "api/input_array.h"
#include "api/settings.h"
#include "core/activation.h"
#include "core/demands.h"
#include "core/init.h"
#include "core/losses.h"
#include "host/parallel.h"

namespace oe {
namespace {

constexpr int64_t kLargestDepth = 1 << 10;
constexpr int64_t kMostLayers = 4 * kLargestDepth;

Loss loss_named(const char* name) {
  std::vector<std::string_view> names;
  for (int index = 0; index < Losses::kCount; ++index) {
    if (const char* known = traits_of(static_cast<Loss>(index)).name) names.emplace_back(known);
  }
  return static_cast<Loss>(index_of(name, names, "loss"));
}

const char* activation_name(int index) {
  const char* name = nullptr;
  Activations::visit(index, [&]<class Kind>(Kind) { name = Kind::kName; });
  return name;
}

// An MLP's own checks, which name its arguments, and then its layers.
std::vector<oe_layer> layers_of(const oe_net_options& options) {
  if (options.width_count < 2 || options.width_count > kLargestDepth + 1) {
    refuse("widths has ", options.width_count, " entries, but needs from 2 (inputs and outputs) to ",
           kLargestDepth + 1);
  }
  const int64_t* widths = &required(options.widths, "widths");
  for (int64_t index = 0; index < options.width_count; ++index) {
    require_between(widths[index], 1, kLargestWidth, join("widths[", index, "]"));
  }
  activation_named(options.activation, "activation");
  std::vector<oe_layer> layers;
  const auto add = [&](const char* kind, int64_t inputs, int64_t outputs) {
    oe_layer& layer = layers.emplace_back(oe_default_layer(kind));
    layer.inputs = inputs;
    layer.outputs = outputs;
    layer.activation = std::string_view(kind) == "activation" ? options.activation : nullptr;
    layer.bias = options.bias;
  };
  if (options.vocabulary != 0 || options.embedding_dim != 0) {
    require_between(options.vocabulary, 1, INT32_MAX, "the embedding's vocabulary");
    require_between(options.embedding_dim, 1, kLargestWidth, "the embedding's dim");
    if (widths[0] % options.embedding_dim != 0) {
      refuse("widths[0] is ", widths[0], ", but must be the context times the embedding's dim, ",
             options.embedding_dim);
    }
    add("embedding", options.vocabulary, options.embedding_dim);
    add("flatten", 0, 0);
  }
  for (int64_t index = 1; index < options.width_count; ++index) {
    if (index > 1) add("activation", 0, 0);
    add("linear", widths[index - 1], widths[index]);
  }
  return layers;
}

}  // namespace

int activation_named(const char* name, const char* what) {
  std::vector<std::string_view> names;
  names.reserve(Activations::kCount);
  for (int index = 0; index < Activations::kCount; ++index) names.emplace_back(activation_name(index));
  return index_of(name, names, what);
}

Network with_context(Network net, int64_t context) {
  net.context = static_cast<int>(context);
  net.block_examples = std::max(1, kBlockExamples / (net.program->has_sequence ? std::max(net.context, 1) : 1));
  return net;
}

Network fitted_to(const Network& net, int64_t columns) {
  if (net.vocabulary == 0 || net.context != 0) return net;
  require_between(columns, 1, kLongestContext, "x's number of tokens an example");
  return with_context(net, columns);
}

PerRun<uint64_t> checked_dropout_seeds(const Network& network, const uint64_t* seeds, int64_t count, RunCount& runs) {
  if (count == 0 && network.program->has_dropout) {
    refuse(
        "the network has dropout, so it needs dropout_seeds: one a run, or one if all runs are to share their masks");
  }
  if (count == 0) return {};
  const PerRun<uint64_t> each = runs.include(&required(seeds, "dropout_seeds"), count, 1, "dropout_seeds");
  return network.program->has_dropout ? each : PerRun<uint64_t>{};
}

}  // namespace oe

oe_net::oe_net(std::span<const oe_layer> layers, const char* loss) : lowered(std::make_shared<oe::Lowered>()) {
  const oe::Builder builder(layers, *lowered);
  network = lowered->network;
  network.loss = oe::loss_named(loss);
}

oe_net::oe_net(const oe_net_options& options) : oe_net(oe::layers_of(options), options.loss) {
  int layer = -1;
  for (size_t index = 0; index < lowered->tensors.size(); ++index) {
    const oe::Role role = lowered->tensors[index].role;
    layer += role == oe::Role::kMatrix ? 1 : 0;
    lowered->tensor_names[index] = role == oe::Role::kTable
                                       ? "embedding.weight"
                                       : oe::join("layers.", layer, role == oe::Role::kBias ? ".bias" : ".weight");
  }
}

void oe::check_weights(const Network& network, const oe_array& weights, const char* name) {
  oe::check_layout(weights, name);
  if (weights.type != OE_FLOAT32 && weights.type != OE_FLOAT64) oe::refuse(name, " must be float32 or float64");
  if (weights.ndim != 2 || weights.columns != network.params || weights.rows == 0) {
    oe::refuse(name, " has shape ", oe::shape_of(weights), ", but the network needs (runs, ", network.params,
               ") with at least one run");
  }
}

oe_status oe_net_create(const oe_net_options* options, oe_net** net) {
  return oe::guarded([&] {
    oe_net*& result = oe::required(net, "net");
    result = new oe_net(oe::sized(options, "options"));
  });
}

oe_status oe_net_create_from_layers(const oe_layer* layers, int64_t count, const char* loss, oe_net** net) {
  return oe::guarded([&] {
    oe_net*& result = oe::required(net, "net");
    oe::require_between(count, 1, oe::kMostLayers, "the number of layers");
    result = new oe_net(oe::all_sized(layers, count, "layers"), loss);
  });
}

oe_status oe_net_describe(const oe_net* net, oe_net_shape* shape) {
  return oe::guarded([&] {
    const oe::Network& network = oe::required(net, "net").network;
    const oe_net_shape whole{oe::sized(shape, "shape").size,
                             network.vocabulary != 0 ? 0 : network.inputs,
                             network.vocabulary,
                             network.context,
                             network.outputs,
                             network.program->tensors.count,
                             oe::outputs_sequence(network) ? 1 : 0,
                             network.program->has_dropout ? 1 : 0,
                             network.beyond_mlp};
    oe::write_back(whole, shape);
  });
}

oe_status oe_net_tensor(const oe_net* net, int64_t index, oe_tensor* tensor) {
  return oe::guarded([&] {
    const oe::Lowered& lowered = *oe::required(net, "net").lowered;
    oe::require_between(index, 0, std::ssize(lowered.tensors) - 1, "index");
    const oe::Tensor& found = lowered.tensors[static_cast<size_t>(index)];
    const bool is_vector =
        found.role == oe::Role::kBias || found.role == oe::Role::kZeros || found.role == oe::Role::kOnes;
    oe::required(tensor, "tensor") = {lowered.tensor_names[static_cast<size_t>(index)].c_str(), found.offset,
                                      is_vector ? 0 : found.rows, found.columns};
  });
}

int64_t oe_net_operations(const oe_net* net) { return net != nullptr ? net->network.program->ops.count : 0; }

oe_status oe_net_operation(const oe_net* net, int64_t context, int64_t index, oe_operation* operation) {
  using namespace oe;
  return guarded([&] {
    const Network network = fitted_to(required(net, "net").network, context);
    require_between(index, 0, network.program->ops.count - 1, "index");
    const Op& op = network.program->ops[static_cast<int>(index)];
    const Value& output = network.program->values[op.output];
    const char* kind = nullptr;
    Operations::visit(op.kind,
                      [&]<class Kind>(Kind) { kind = Kind::kLayers[op.centres ? 0 : std::size(Kind::kLayers) - 1]; });
    const oe_operation whole{sized(operation, "operation").size,
                             kind,
                             op.layer,
                             op.input,
                             op.output,
                             op.skip,
                             op.weight,
                             op.bias,
                             output.width,
                             op.heads,
                             activation_name(op.activation),
                             activation_name(output.activation),
                             op.eps,
                             op.dropout,
                             demands_of(network, op, 1).row_operations,
                             output.rows != RowsOf::kExamples ? 1 : 0,
                             op.passes_back ? 1 : 0,
                             op.causal ? 1 : 0};
    write_back(whole, operation);
  });
}

void oe_net_destroy(oe_net* net) { delete net; }

int64_t oe_net_params(const oe_net* net) { return net != nullptr ? net->network.params : 0; }

oe_status oe_net_init(const oe_net* net, const uint64_t* seeds, int64_t count, const oe_execution* execution,
                      float* weights) {
  return oe_net_init_by(net, "pytorch", seeds, count, execution, weights);
}

oe_status oe_net_init_by(const oe_net* net, const char* scheme, const uint64_t* seeds, int64_t count,
                         const oe_execution* execution, float* weights) {
  return oe::guarded([&] {
    const auto chosen = static_cast<oe::Scheme>(oe::index_of(scheme, {"pytorch", "he", "xavier", "gpt2"}, "scheme"));
    const oe::Network& network = oe::required(net, "net").network;
    oe::require_between(count, 1, oe::kLargestCount / network.params, "the number of seeds");
    oe::required(seeds, "seeds");
    oe::required(weights, "weights");
    oe::for_each_task(
        count, std::min(network.params, oe::kLargestCount / 100) * 100, oe::execution_of(execution),
        [&](int64_t run) { oe::init_weights(network, chosen, seeds[run], weights + run * network.params); });
  });
}
