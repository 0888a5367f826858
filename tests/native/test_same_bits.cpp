#include <doctest/doctest.h>

#include "job.h"

namespace oe::test {
namespace {

constexpr int kTransformers = 24;

Recipe recipe_at(int index) {
  return index < kRecipeCycle ? random_recipe(index) : transformer_recipe(11 * (index - kRecipeCycle));
}

// FNV-1a.
uint64_t fold(uint64_t hash, const Outcome& outcome) {
  for (const auto& [name, array] : outcome.arrays) {
    for (const unsigned char byte : array) hash = (hash ^ byte) * 0x100000001B3;
  }
  return hash;
}

uint64_t hash_of_pinned_jobs(const oe_execution& execution) {
  uint64_t hash = 0xCBF29CE484222325;
  for (int index = 0; index < kRecipeCycle; index += 11) hash = fold(hash, Job(random_recipe(index)).run(execution));
  return hash;
}

TEST_CASE("every instruction set and kernel equals the reference") {
  int runs = 0;
  int diverged = 0;
  for (int index = 0; index < kRecipeCycle + kTransformers; ++index) {
    const Recipe recipe = recipe_at(index);
    INFO(describe(recipe));
    const Job job(recipe);
    const Outcome expected = job.run(on_reference());
    REQUIRE(std::string(expected.report.backend) == "reference");
    runs += recipe.runs;
    diverged += expected.diverged_runs();
    for (const std::string isa : instruction_sets()) {
      for (const std::string kernel : {"tiles", "crew", "lanes"}) {
        if (kernel == "lanes" && recipe.vocabulary != 0) continue;
        INFO(isa, " ", kernel);
        const Outcome actual = job.run(on_cpu(isa.c_str(), kernel.c_str(), kernel == "crew" ? 2 + index % 2 : 1));
        REQUIRE(isa == actual.report.isa);
        REQUIRE(kernel == actual.report.kernel);
        CHECK(differences(expected, actual) == "");
      }
    }
  }
  // Divergence must be covered, but a diverged run is all NaN and shows little else.
  CHECK(diverged >= 10);
  CHECK(diverged < runs / 10);
}

TEST_CASE("Hessian-vector products equal the reference on every instruction set") {
  for (int index = 0; index < kRecipeCycle + kTransformers; index += index < kRecipeCycle ? 5 : 1) {
    const Job job(recipe_at(index));
    const oe_train_options& inputs = job.options();
    const auto products = [&](const oe_execution& execution) {
      Bytes bytes(static_cast<size_t>(inputs.init.rows * inputs.init.columns) *
                  (inputs.init.type == OE_FLOAT32 ? 4 : 8));
      require_ok(oe_hvp(inputs.net, &inputs.init, inputs.data, &inputs.init, &execution, bytes.data()));
      return bytes;
    };
    const Bytes expected = products(on_reference());
    for (const char* isa : instruction_sets()) CHECK(products(on_cpu(isa, "auto", 2)) == expected);
  }
}

// If the engine's bits changed on purpose, raise the arithmetic version. If the test jobs changed, only pin anew.
TEST_CASE("every machine gives the pinned bits") {
  constexpr uint64_t kPinned = 0x66C0D9D6627C2C71;
  CHECK(oe_arithmetic_version() == 1);
  CHECK(hash_of_pinned_jobs(on_reference()) == kPinned);
  CHECK(hash_of_pinned_jobs(on_cpu("auto", "auto", 2)) == kPinned);
}

TEST_CASE("every machine gives the pinned bits of transformers") {
  uint64_t hash = 0xCBF29CE484222325;
  for (int index = 0; index < 8; ++index)
    hash = fold(hash, Job(transformer_recipe(index)).run(on_cpu("auto", "auto", 2)));
  CHECK(hash == 0x08ECFA1D96BB7046);
}

}  // namespace
}  // namespace oe::test
