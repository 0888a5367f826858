#include <doctest/doctest.h>

#include "api/net.h"
#include "core/update.h"
#include "cuda/plan.h"
#include "cuda/tiles.h"
#include "draws.h"

namespace oe::cuda {
namespace {

// From the CUDA C++ Programming Guide's table of technical specifications, for compute capabilities 8.0, 9.0 and 8.9.
constexpr DeviceLimits kA100{108, 163 << 10, 164 << 10, 1 << 10, 1.41e9};
constexpr DeviceLimits kH100{132, 227 << 10, 228 << 10, 1 << 10, 1.98e9};
constexpr DeviceLimits kRtx4090{128, 99 << 10, 100 << 10, 1 << 10, 2.52e9};
constexpr int kRegistersPerSm = 64 << 10;

LaunchPlan plan_for(const std::vector<int64_t>& widths, Rule rule, int64_t batch_size, int64_t runs,
                    const DeviceLimits& limits, double memory = 1e10) {
  oe_net_options options = oe_default_net_options();
  options.widths = widths.data();
  options.width_count = std::ssize(widths);
  const oe_net net(options);
  return plan_launch({net.network, Task::kTrain, rule, batch_size}, runs, limits, nullptr, memory);
}

TEST_CASE("every plan keeps within the card's limits") {
  test::Draws draws(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const DeviceLimits& limits = trial % 3 == 0 ? kA100 : (trial % 3 == 1 ? kH100 : kRtx4090);
    std::vector<int64_t> widths(static_cast<size_t>(draws.between(2, 6)));
    const int widest = 1 << draws.between(1, 12);
    for (int64_t& width : widths) width = draws.between(1, widest);
    const int64_t runs = draws.between(1, 1 << draws.between(0, 20));
    const double memory = 1 << draws.between(20, 30);
    const LaunchPlan plan = plan_for(widths, static_cast<Rule>(draws.between(0, 5)),
                                     draws.between(1, 1 << draws.between(0, 10)), runs, limits, memory);
    INFO("trial ", trial);
    CHECK((plan.teams >= 1 && plan.teams <= runs && plan.most_blocks >= 1));
    CHECK((plan.teams == 1 || static_cast<double>(plan.teams * plan.global_floats) * sizeof(float) <= memory));
    if (plan.variant != Variant::kTiled) {
      CHECK(plan.shared_bytes <= limits.shared_bytes_per_block);
      CHECK((plan.threads >= kWarpSize && plan.threads % kWarpSize == 0));
      CHECK(plan.threads <= (plan.variant == Variant::kWarp ? kWarpKernelThreads : kBlockKernelThreads));
      const int64_t blocks_per_sm = divide_up<int64_t>(plan.grid(), limits.multiprocessors);
      CHECK(blocks_per_sm * plan.threads * 128 <= kRegistersPerSm);
      CHECK(blocks_per_sm * (plan.shared_bytes + limits.reserved_bytes_per_block) <=
            limits.shared_bytes_per_multiprocessor);
    }

    const double bytes_per_run = 1 << draws.between(4, 24);
    const int64_t chunk = plan_chunk(plan, runs, bytes_per_run, memory, bytes_per_run);
    CHECK((chunk >= 1 && chunk <= runs));
    CHECK((chunk == 1 || static_cast<double>(chunk) * bytes_per_run * (chunk < runs ? 2 : 1) <= memory));
  }
}

TEST_CASE("the largest network that the API takes is planned without overflow") {
  constexpr int64_t kWidest = 1 << 24;
  const std::vector<int64_t> widths(1025, kWidest);
  for (const int64_t runs : {int64_t{1}, int64_t{INT32_MAX}}) {
    const LaunchPlan plan = plan_for(widths, kRuleOf<PlainAdam>, int64_t{1} << 60, runs, kH100);
    CHECK((plan.variant == Variant::kTiled && plan.teams == 1 && plan.most_blocks == 1));
    CHECK(plan.global_floats > kWidest * kWidest * 1024);  // a gradient
    CHECK(plan_chunk(plan, runs, 1e30, 1e10, 1e30) == 1);
  }
}

TEST_CASE("the shape chooses the variant") {
  for (const DeviceLimits& limits : {kA100, kH100, kRtx4090}) {
    CHECK(plan_for({2, 16, 16, 2}, kRuleOf<PlainDescent>, 1, 100'000, limits).variant == Variant::kWarp);
    CHECK(plan_for({64, 64, 64, 10}, kRuleOf<PlainMomentum>, 16, 4096, limits).variant == Variant::kBlock);
    CHECK(plan_for({784, 512, 512, 10}, kRuleOf<PlainAdam>, 128, 8, limits).variant == Variant::kTiled);
  }
}

TEST_CASE("tiles keep four fifths of the multiprocessors busy, for any count of runs that has the work") {
  for (const DeviceLimits& limits : {kA100, kH100, kRtx4090}) {
    for (int64_t runs = 32; runs <= 1000; ++runs) {
      const LaunchPlan plan = plan_for({784, 512, 512, 10}, kRuleOf<PlainAdam>, 128, runs, limits);
      for (const ProductSize size : {ProductSize{plan.teams, 128, 512, 784}, ProductSize{plan.teams, 512, 784, 128}}) {
        const int64_t tiles = size.tiles(kTileShapes[choose_tile(size, limits)]);
        const int64_t places = round_up<int64_t>(tiles, limits.multiprocessors);
        INFO(runs, " runs on ", limits.multiprocessors, " multiprocessors");
        CHECK(static_cast<double>(tiles) / static_cast<double>(places) > 0.8);
      }
    }
  }
}

TEST_CASE("the large carve-out keeps a network on the chip") {
  const auto variant = [](const DeviceLimits& limits) {
    return plan_for({128, 128, 128, 77}, kRuleOf<PlainDescent>, 8, 1000, limits).variant;
  };
  CHECK(variant(kH100) == Variant::kBlock);
  CHECK(variant(kA100) == Variant::kTiled);
}

}  // namespace
}  // namespace oe::cuda
