// A network's handle, and the checks of weights against it.
#pragma once

#include <orderengine/orderengine.h>

#include <memory>

#include "api/lowering.h"
#include "api/runs.h"

struct oe_net {
  explicit oe_net(const oe_net_options& options);
  oe_net(std::span<const oe_layer> layers, const char* loss);

  std::shared_ptr<oe::Lowered> lowered;  // an ensemble outlives the handle
  oe::Network network;
};

namespace oe {

constexpr int64_t kLargestWidth = 1 << 24;  // a float counts classes exactly up to here
constexpr int64_t kLongestContext = 1 << 16;

int activation_named(const char* name, const char* what);

// The network at this context.
Network with_context(Network net, int64_t context);

// For a network that leaves its context to the data, the one that reads so many tokens. Any other stays as it is.
Network fitted_to(const Network& net, int64_t columns);

// Refuses anything but (runs, params) in float32 or float64.
void check_weights(const Network& network, const oe_array& weights, const char* name);

// Null for a network without dropout. One with it is refused if there are no seeds.
PerRun<uint64_t> checked_dropout_seeds(const Network& network, const uint64_t* seeds, int64_t count, RunCount& runs);

}  // namespace oe
