// Recipes and influence from C, on the random jobs of the other tests.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "job.h"

namespace oe::test {
namespace {

int count_kinds() {
  int kinds = 1;  // SGD
  while (oe_optimizer_name(kinds) != nullptr) ++kinds;
  return kinds;
}

// A job with every recipe on top, and early stopping by its training data.
class Dressed {
 public:
  Dressed(const Recipe& recipe, int32_t kind)
      : job_(recipe), runs_(recipe.runs), optimizer_(oe_default_optimizer(kind)), options_(job_.options()) {
    for (int run = 0; run < runs_; ++run) {
      factors_.push_back(run % 3 * 0.5);
      counts_.push_back(1 + run % 2);
    }
    for (int k = 0; k < runs_ * recipe.examples; ++k) weights_.push_back(static_cast<float>(k % 5) / 2);
    const oe_values factors{factors_.data(), runs_};
    const oe_values counts{counts_.data(), runs_};
    oe_tensor first{};
    require_ok(oe_net_tensor(options_.net, 0, &first));
    named_ = {{"clip_norm", counts},
              {first.name, factors},
              {"*", factors},
              {"warmup", counts},
              {"centered", {counts.data, 1}}};
    if (kind == oe_optimizer_kind("rmsprop")) named_[0] = named_[4];
    optimizer_.settings = {named_.data(), 1};
    optimizer_.lr_scale = {&named_[1], 1};
    optimizer_.decay_scale = {&named_[2], 1};
    optimizer_.schedule_shape = "cosine";
    optimizer_.schedule_settings = {&named_[3], 1};
    options_.optimizer = &optimizer_;
    options_.example_weights = oe_matrix(weights_.data(), OE_FLOAT32, runs_, recipe.examples);
    if (std::string_view(recipe.loss) == "cross_entropy") options_.label_smoothing = factors;
    sets_ = {options_.data, options_.data};
    options_.held_out = nullptr;
    options_.held_out_sets = sets_.data();
    options_.held_out_set_count = 2;
    options_.patience = counts;
    int64_t steps = 0;
    require_ok(oe_orders_steps(options_.orders, options_.batch_size, &steps));
    for (int64_t step = 1; step <= std::min<int64_t>(steps, 4); ++step) records_.push_back(step);
    options_.record_steps = options_.snapshot_steps = records_.data();
    options_.record_count = options_.snapshot_count = std::ssize(records_);
  }

  [[nodiscard]] Outcome run(const oe_execution& execution) const {
    Outcome outcome;
    const auto add = [&](const char* name, int64_t bytes_a_run) -> void* {
      const unsigned char filling = std::string_view(execution.backend) == "reference" ? 0xAA : 0x55;
      return (outcome.arrays[name] = Bytes(static_cast<size_t>(runs_ * bytes_a_run), filling)).data();
    };
    const int64_t row = options_.init.columns * (options_.init.type == OE_FLOAT32 ? 4 : 8);
    oe_train_outputs out = oe_default_train_outputs();
    out.deltas = add("deltas", row);
    out.snapshots = add("snapshots", row * options_.snapshot_count);
    if (runs_ % 2 == 0) out.best_weights = add("best_weights", row);
    out.watch = static_cast<oe_watch*>(add("watch", sizeof(oe_watch)));
    out.held_out_loss = static_cast<double*>(add("held_out_loss", 16 * options_.record_count));
    require_ok(oe_train(&options_, &execution, &out));
    auto* each = static_cast<double*>(add("each loss", 8 * options_.example_weights.columns));
    require_ok(oe_evaluate_each(options_.net, &options_.init, options_.data, &execution, each));
    return outcome;
  }

  // Of the whole run, with the training data as target and probe. `memory` is in bytes.
  [[nodiscard]] Outcome trace(const oe_execution& execution, double memory) const {
    oe_train_options training = options_;
    training.patience = {};
    training.start_step = 0;
    training.stop_step = -1;
    oe_train_shape shape{};
    require_ok(oe_train_check(&training, &shape));
    oe_influence_options options = oe_default_influence_options();
    options.training = &training;
    options.targets = options.probes = sets_.data();
    options.target_count = 2;
    options.probe_count = 1;
    options.memory = memory;
    Outcome outcome;
    const auto add = [&](const char* name, int64_t bytes_a_target) -> void* {
      const unsigned char filling = std::string_view(execution.backend) == "reference" ? 0xAA : 0x55;
      return (outcome.arrays[name] = Bytes(static_cast<size_t>(bytes_a_target * 2 * runs_), filling)).data();
    };
    int64_t steps = 0;
    require_ok(oe_orders_steps(training.orders, training.batch_size, &steps));
    oe_influence_outputs out = oe_default_influence_outputs();
    out.value = static_cast<double*>(add("value", 8));
    out.by_example = static_cast<double*>(add("by_example", 8 * options_.example_weights.columns));
    out.by_slot = static_cast<double*>(add("by_slot", 8 * steps * shape.batch_size));
    out.by_rate = static_cast<double*>(add("by_rate", 8 * steps));
    out.by_probe = static_cast<double*>(add("by_probe", 8 * steps));
    out.by_init = add("by_init", options_.init.columns * (options_.init.type == OE_FLOAT32 ? 4 : 8));
    require_ok(oe_influence(&options, &execution, &out));
    return outcome;
  }

 private:
  Job job_;
  int runs_;
  oe_optimizer optimizer_;
  oe_train_options options_;
  std::vector<double> factors_;
  std::vector<double> counts_;
  std::vector<float> weights_;
  std::vector<oe_setting> named_;
  std::vector<const oe_dataset*> sets_;
  std::vector<int64_t> records_;
};

TEST_CASE("under every recipe, every instruction set and kernel equals the reference") {
  constexpr int kDense = 42;
  int64_t stopped = 0;
  for (int index = 0; index < kDense + 12; ++index) {
    const Recipe recipe = index < kDense ? random_recipe(5 * index) : transformer_recipe(index);
    const int32_t kind = index % count_kinds();
    const bool is_muon = kind == oe_optimizer_kind("muon");
    if (is_muon && recipe.widths.size() < 3) continue;
    INFO(describe(recipe), " ", std::string(oe_optimizer_name(kind)));
    const Dressed job(recipe, kind);
    const Outcome expected = job.run(on_reference());
    const auto* watches = reinterpret_cast<const oe_watch*>(expected.arrays.at("watch").data());
    stopped +=
        std::count_if(watches, watches + recipe.runs, [](const oe_watch& watch) { return watch.stopped_at >= 0; });
    for (const std::string isa : instruction_sets()) {
      for (const std::string kernel : {"tiles", "crew", "lanes"}) {
        if (kernel == "lanes" && (recipe.vocabulary != 0 || is_muon)) continue;
        INFO(isa, " ", kernel);
        CHECK(differences(expected, job.run(on_cpu(isa.c_str(), kernel.c_str(), 2))) == "");
      }
    }
  }
  CHECK(stopped >= 20);
}

TEST_CASE("influence has the reference's bits on every instruction set") {
  constexpr int kDense = 20;
  int traced = 0;
  for (int index = 0; index < kDense + 6; ++index) {
    const Recipe recipe = index < kDense ? random_recipe(7 * index) : transformer_recipe(index);
    const int32_t kind = index % count_kinds();
    if (kind == oe_optimizer_kind("lion") || (kind == oe_optimizer_kind("muon") && recipe.widths.size() < 3)) continue;
    INFO(describe(recipe), " ", std::string(oe_optimizer_name(kind)));
    const Dressed job(recipe, kind);
    const Outcome expected = job.trace(on_reference(), 0);
    traced += std::isfinite(*reinterpret_cast<const double*>(expected.arrays.at("value").data())) ? 1 : 0;
    for (const std::string isa : instruction_sets())
      CHECK(differences(expected, job.trace(on_cpu(isa.c_str(), "tiles", 2), 1e9)) == "");
  }
  CHECK(traced >= 10);
}

TEST_CASE("a setting is given by name, and one that the optimizer lacks is refused") {
  const double half = 0.5;
  const oe_setting alpha{"alpha", {&half, 1}};
  oe_optimizer optimizer = oe_default_optimizer(oe_optimizer_kind("rmsprop"));
  optimizer.settings = {&alpha, 1};
  CHECK(oe_optimizer_check(&optimizer) == OE_OK);
  optimizer.kind = OE_ADAM;
  CHECK(oe_optimizer_check(&optimizer) == OE_INVALID_ARGUMENT);
  CHECK(std::string_view(oe_last_error()).starts_with("adam has no setting 'alpha'; it has 'lr'"));
  optimizer.settings = {nullptr, 1};
  CHECK(oe_optimizer_check(&optimizer) == OE_INVALID_ARGUMENT);
  CHECK(oe_optimizer_kind("shampoo") == -1);
  CHECK(oe_optimizer_kind(nullptr) == -1);
}

TEST_CASE("the cosine schedule is the C library's to rounding, and exact at its ends") {
  constexpr int kSteps = 9973;
  const double steps = kSteps - 1;
  const oe_setting length{"steps", {&steps, 1}};
  oe_optimizer optimizer = oe_default_optimizer(OE_SGD);
  optimizer.schedule_shape = "cosine";
  optimizer.schedule_settings = {&length, 1};
  std::vector<double> factors(kSteps);
  require_ok(oe_schedule_factors(&optimizer, 1, kSteps, factors.data()));
  for (int step = 0; step < kSteps; ++step)
    REQUIRE(std::abs(factors[step] - (1 + std::cos(std::acos(-1.0L) * step / steps)) / 2) < 4e-16);
  CHECK(factors.front() == 1);
  CHECK(factors.back() == 0);
}

}  // namespace
}  // namespace oe::test
