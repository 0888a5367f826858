// Meant for TSan above all.
#include <doctest/doctest.h>

#include <future>
#include <thread>

#include "job.h"

namespace oe::test {
namespace {

// Enough work that the engine starts several threads.
Recipe crowd() {
  return {.widths = {24, 32, 10}, .method = Method::kAdam, .runs = 20, .examples = 40, .batch_size = 16, .steps = 18};
}

struct Watcher {
  int calls_left;
  std::thread::id caller = std::this_thread::get_id();
  bool stayed_on_caller = true;
  bool kept_rising = true;
  double fraction = 0;

  static int32_t report(void* context, double fraction_done) {
    auto& self = *static_cast<Watcher*>(context);
    self.stayed_on_caller = self.stayed_on_caller && std::this_thread::get_id() == self.caller;
    self.kept_rising = self.kept_rising && fraction_done >= self.fraction && fraction_done <= 1;
    self.fraction = fraction_done;
    return --self.calls_left == 0 ? 1 : 0;
  }
};

TEST_CASE("a crew shares every operation of a transformer, and changes no bit") {
  for (const uint64_t seed : {0, 3}) {
    const Job job({.seed = seed,
                   .widths = {int64_t{40} * 54, 70, 50},
                   .vocabulary = 50,
                   .embedding_dim = 54,
                   .method = Method::kAdam,
                   .runs = 1,
                   .examples = 8,
                   .batch_size = 8,
                   .heads = 3});
    CHECK(differences(job.run(on_cpu("auto", "tiles", 1)), job.run(on_cpu("auto", "crew", 3))) == "");
  }
}

TEST_CASE("the number of workers changes no bit") {
  const Job job(crowd());
  const Outcome expected = job.run(on_reference());
  for (const char* kernel : {"tiles", "lanes"}) {
    for (const int threads : {2, 5}) {
      const Outcome actual = job.run(on_cpu("auto", kernel, threads));
      CHECK(actual.report.threads > 1);
      CHECK(actual.report.threads <= threads);
      CHECK(differences(expected, actual) == "");
    }
  }
}

TEST_CASE("the size of a crew changes no bit") {
  const std::vector<const char*> sets = instruction_sets();
  for (int index = 0; index < 14; ++index) {
    const Recipe recipe = wide_recipe(index * 11);
    const char* isa = sets[static_cast<size_t>(index / 2) % sets.size()];
    INFO(describe(recipe), ", ", std::string(isa));
    const Job job(recipe);
    const int threads = 2 + index % 3;
    const Outcome actual = job.run(on_cpu(isa, "crew", threads));
    CHECK(actual.report.threads == threads);
    CHECK(differences(job.run(on_cpu("auto", "tiles", 1)), actual) == "");
  }
}

TEST_CASE("the progress callback cancels an endless call, from the calling thread") {
  const Job job({.widths = {70, 70, 3}, .runs = 20, .examples = 16, .batch_size = 16, .epochs = int64_t{1} << 40});
  for (oe_execution execution :
       {on_reference(), on_cpu("auto", "tiles", 3), on_cpu("auto", "crew", 3), on_cpu("auto", "lanes", 3)}) {
    Watcher watcher{.calls_left = 3};
    execution.progress = Watcher::report;
    execution.progress_context = &watcher;
    oe_train_outputs outputs = oe_default_train_outputs();
    CHECK(oe_train(&job.options(), &execution, &outputs) == OE_CANCELLED);
    CHECK(watcher.calls_left == 0);
    CHECK(watcher.stayed_on_caller);
    CHECK(watcher.kept_rising);
  }
}

TEST_CASE("callers share handles, even while one converts their data") {
  Recipe recipe = crowd();
  recipe.runs = 6;
  recipe.converted = recipe.held_out = true;
  const Outcome expected = Job(recipe).run(on_reference());
  const Job shared(recipe);
  std::vector<std::future<Outcome>> calls;
  for (const char* kernel : {"tiles", "crew", "lanes", "auto"}) {
    calls.push_back(
        std::async(std::launch::async, [&shared, kernel] { return shared.run(on_cpu("auto", kernel, 2)); }));
  }
  for (std::future<Outcome>& call : calls) CHECK(differences(expected, call.get()) == "");
}

TEST_CASE("each thread has its own last error") {
  const auto fail_on = [](const char* backend) {
    oe_execution execution = oe_default_execution();
    execution.backend = backend;
    oe_report report{};
    oe_execution_check(&execution, &report);
    return std::string(oe_last_error());
  };
  const std::string ours = fail_on("ours");
  CHECK(std::async(std::launch::async, fail_on, "theirs").get() != ours);
  CHECK(ours == oe_last_error());
}

}  // namespace
}  // namespace oe::test
