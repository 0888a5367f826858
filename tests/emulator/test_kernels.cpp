#include <doctest/doctest.h>

#include <set>

#include "on_gpu.h"

namespace oe::test {
namespace {

// Returns the kernel that ran.
std::string check_bits(const Recipe& recipe, int device, const char* kernel) {
  INFO(describe(recipe), ", device ", device, ", kernel ", std::string(kernel));
  const Job job(recipe);
  const Outcome actual = job.run(on_gpu(device, kernel));
  CHECK_MESSAGE(differences(job.run(on_reference()), actual) == "", "bits differ");
  CHECK(actual.report.device == device);
  return actual.report.kernel;
}

Recipe in_float32(Recipe recipe) {
  recipe.type = OE_FLOAT32;
  return recipe;
}

TEST_CASE("every variant equals the reference") {
  std::set<std::string> ran;
  for (int index = 0; index < kRecipeCycle / 2; ++index) {
    for (const char* kernel : {"warp", "block", "tiled"}) {
      ran.insert(check_bits(in_float32(random_recipe(index)), emulator::kRoomy, kernel));
    }
  }
  CHECK(ran == std::set<std::string>{"warp", "block", "tiled"});
}

TEST_CASE("transformers equal the reference") {
  for (int index = 0; index < 8; ++index) {
    const int device = index % 3 == 2 ? emulator::kCramped : emulator::kRoomy;
    CHECK(check_bits(in_float32(transformer_recipe(index)), device, "auto") == "tiled");
  }
}

TEST_CASE("a small, slow device cuts the work up and gives the same bits") {
  for (int index = 0; index < kRecipeCycle; index += 11) {
    check_bits(in_float32(random_recipe(index)), emulator::kCramped, index % 2 == 0 ? "auto" : "tiled");
  }
}

TEST_CASE("networks that outgrow shared memory move up to the next variant") {
  Recipe recipe;
  recipe.widths = {90, 70, 3};
  recipe.steps = 2;
  CHECK(check_bits(recipe, emulator::kCramped, "warp") == "warp");
  recipe.method = Method::kAdamW;  // the moments no longer fit
  CHECK(check_bits(recipe, emulator::kCramped, "warp") == "block");
  recipe.widths = {150, 140, 3};
  CHECK(check_bits(recipe, emulator::kCramped, "warp") == "tiled");
}

TEST_CASE("networks in registers equal the reference") {
  const std::vector<int64_t> shapes[] = {{2, 16, 16, 2},   {16, 5, 9, 16},  {7, 13, 3},
                                         {64, 32, 32, 10}, {37, 30, 17, 5}, {3, 20, 2}};
  for (int index = 0; index < kRecipeCycle; ++index) {
    Recipe recipe = in_float32(random_recipe(index));
    recipe.widths = shapes[index % 7 % std::size(shapes)];
    recipe.vocabulary = recipe.embedding_dim = 0;
    recipe.batch_size = 1;
    CHECK(check_bits(recipe, index % 5 == 0 ? emulator::kCramped : emulator::kRoomy, "warp") == "warp");
  }
}

TEST_CASE("products of many tiles equal the reference") {
  for (int index = 0; index < 3; ++index) {
    Recipe recipe = in_float32(wide_recipe(index));
    recipe.batch_size = recipe.examples = 70;
    recipe.runs = 1;
    check_bits(recipe, emulator::kRoomy, index == 0 ? "block" : "tiled");
  }
}

}  // namespace
}  // namespace oe::test
