// Ensembles and state files in somebody else's process.
#include <doctest/doctest.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <orderengine/orderengine.hpp>
#include <thread>

#include "job.h"

namespace {

std::atomic<int64_t> allocations{0};

}  // namespace

__attribute__((noinline)) void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes + (bytes == 0 ? 1 : 0))) return memory;
  throw std::bad_alloc();
}

__attribute__((noinline)) void operator delete(void* memory) noexcept { std::free(memory); }
__attribute__((noinline)) void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace oe::test {
namespace {

namespace fs = std::filesystem;
using orderengine::matrix;

constexpr int64_t kRuns = 37;
constexpr int64_t kBatch = 3;

class Simulation {
 public:
  explicit Simulation(const oe_execution& execution) : ensemble(make(execution)) {
    Draws draws(1);
    for (double& value : x_) value = draws.uniform(-1, 1);
    for (int64_t& label : labels_) label = draws.between(0, 1);
    for (uint8_t& is_present : mask_) is_present = draws.one_in(3) ? 0 : 1;
  }

  void take_steps() {
    for (int step = 0; step < 6; ++step) {
      oe_batch batch = oe_default_batch();
      batch.x = matrix(x_, 2);
      (step % 3 == 0 ? batch.output_gradient : batch.y) = step % 3 == 0 ? batch.x : orderengine::vector(labels_);
      if (step % 2 == 0) batch.mask = matrix(mask_, kBatch);
      ensemble.step(batch, losses_.data());
    }
  }

  [[nodiscard]] std::vector<float> weights() const {
    const orderengine::State state = ensemble.state();
    const oe_array& rows = state.get()->weights;
    return {static_cast<const float*>(rows.data), static_cast<const float*>(rows.data) + rows.rows * rows.columns};
  }

  orderengine::Ensemble ensemble;

 private:
  // Nothing that it is made from outlives this function.
  static orderengine::Ensemble make(const oe_execution& execution) {
    const orderengine::Net net({2, 19, 2}, "tanh");
    const std::vector<float> init = net.init({5}, &execution);
    const std::vector<double> schedule(100, 0.7);
    oe_optimizer optimizer = oe_default_optimizer(OE_ADAMW);
    optimizer.schedule = matrix(schedule, 100);
    return orderengine::Ensemble({sizeof(oe_ensemble_options), net.get(), &optimizer, kBatch, kRuns,
                                  matrix(init, net.params()), nullptr, nullptr, 0},
                                 &execution);
  }

  std::vector<double> x_ = std::vector<double>(kRuns * kBatch * 2);
  std::vector<int64_t> labels_ = std::vector<int64_t>(kRuns * kBatch);
  std::vector<uint8_t> mask_ = std::vector<uint8_t>(kRuns * kBatch);
  std::vector<double> losses_ = std::vector<double>(kRuns);
};

std::vector<float> simulated(const oe_execution& execution) {
  Simulation simulation(execution);
  simulation.take_steps();
  simulation.ensemble.clone(kRuns - 1, 0);
  simulation.ensemble.reset(1);
  simulation.take_steps();
  return simulation.weights();
}

TEST_CASE("every kernel steps to the reference's bits, and allocates nothing on the way") {
  const std::vector<float> expected = simulated(on_reference());
  for (const char* isa : instruction_sets()) {
    for (const char* kernel : {"lanes", "tiles", "crew"}) {
      CHECK(simulated(on_cpu(isa, kernel, 3)) == expected);
      const int64_t at_first = allocations;
      Simulation simulation(on_cpu(isa, kernel, 3));
      const int64_t before = allocations;
      simulation.take_steps();
      const int64_t after = allocations;
      CHECK(before > at_first);
      CHECK(after == before);
    }
  }
}

TEST_CASE("the caller's rounding mode changes no bit, and is kept") {
  Simulation plain(on_cpu("auto", "lanes", 2));
  Simulation rounded(on_cpu("auto", "lanes", 2));
  plain.take_steps();
  REQUIRE(std::fesetround(FE_UPWARD) == 0);
  rounded.take_steps();
  CHECK(std::fegetround() == FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  CHECK(rounded.weights() == plain.weights());
}

TEST_CASE("separate ensembles are safe on separate threads") {
  std::vector<float> results[3];
  {
    std::vector<std::jthread> threads;
    for (auto& result : results) threads.emplace_back([&result] { result = simulated(on_cpu("auto", "lanes", 2)); });
  }
  for (const auto& result : results) CHECK(result == simulated(on_reference()));
}

int64_t thread_count() { return std::distance(fs::directory_iterator("/proc/self/task"), {}); }

TEST_CASE("one thread means no new thread, and no signal handler is installed") {
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int signal = 1; signal < SIGRTMIN; ++signal) {
      struct sigaction action{};
      sigaction(signal, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const auto handlers_before = handlers();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));  // a joined thread stays listed for a moment
  int64_t most = thread_count();
  const int64_t before = most;

  Recipe endless;
  endless.runs = 100;
  endless.epochs = int64_t{1} << 40;
  oe_execution alone = on_cpu("auto", "auto", 1);
  alone.progress_context = &most;
  alone.progress = [](void* context, double) {
    *static_cast<int64_t*>(context) = thread_count();
    return 1;
  };
  oe_train_outputs outputs = oe_default_train_outputs();
  CHECK(oe_train(&Job(endless).options(), &alone, &outputs) == OE_CANCELLED);
  CHECK(most <= before);
  Simulation single(on_cpu("auto", "tiles", 1));
  single.take_steps();
  CHECK(thread_count() <= before);
  const Simulation shared(on_cpu("auto", "tiles", 3));
  CHECK(thread_count() > before);
  CHECK(handlers() == handlers_before);
}

TEST_CASE("a state file comes back whole, and no damage to it gets through") {
  const fs::path path = fs::temp_directory_path() / ("orderengine-test-" + std::to_string(getpid()));
  Simulation simulation(on_reference());
  simulation.take_steps();
  simulation.ensemble.state().save(path);
  const std::vector<float> weights = simulation.weights();
  CHECK(std::memcmp(orderengine::State(path).get()->weights.data, weights.data(), weights.size() * sizeof(float)) == 0);

  std::ifstream file(path, std::ios::binary);
  const std::string whole(std::istreambuf_iterator<char>(file), {});
  Draws draws(2);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string damaged = whole;
    for (int edits = draws.between(1, 4); edits > 0; --edits) {
      damaged[static_cast<size_t>(draws.between(8, 48))] =
          static_cast<char>(draws.one_in(2) ? draws.between(0, 8) : draws.between(0, 255));
    }
    if (draws.one_in(4)) damaged.resize(static_cast<size_t>(draws.between(0, 100)));
    if (damaged == whole) continue;
    std::ofstream(path, std::ios::binary) << damaged;
    oe_state* state = nullptr;
    CHECK(oe_state_load(path.c_str(), &state) == OE_INVALID_ARGUMENT);
    CHECK(state == nullptr);
  }
  fs::remove(path);
  CHECK_THROWS_AS(orderengine::State(path.string()), orderengine::Error);
}

}  // namespace
}  // namespace oe::test
