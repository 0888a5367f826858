#include "recipe.h"

#include <algorithm>

#include "core/error.h"
#include "draws.h"

namespace oe::test {
namespace {

// Multiply-adds in a job's forward passes. The scalar paths set the limit, under sanitizers and emulators.
constexpr int64_t kBudget = 200'000;

void draw_network(Draws& draws, int widest, Recipe& recipe) {
  recipe.widths.resize(static_cast<size_t>(draws.between(2, 4)));
  for (int64_t& width : recipe.widths) width = draws.between(1, draws.one_in(3) ? std::min(widest, 18) : widest);
  if (recipe.widths.back() == 1 && std::string_view(recipe.loss) == "cross_entropy") recipe.widths.back() = 2;
  recipe.bias = !draws.one_in(4);
  if (!draws.one_in(4)) return;
  recipe.vocabulary = draws.between(1, 12);
  recipe.embedding_dim = draws.between(1, std::min(widest, 36));
  recipe.widths[0] = int64_t{recipe.embedding_dim} * draws.between(1, 4);
}

int64_t weight_count(const Recipe& recipe) {
  int64_t count = 0;
  for (size_t layer = 1; layer < recipe.widths.size(); ++layer)
    count += recipe.widths[layer - 1] * recipe.widths[layer];
  return count;
}

}  // namespace

Recipe random_recipe(int index) {
  constexpr const char* kActivations[] = {"relu", "tanh", "gelu_tanh", "sigmoid", "square", "identity"};
  constexpr const char* kLosses[] = {"cross_entropy", "mse", "binary_cross_entropy"};
  Recipe recipe;
  recipe.seed = static_cast<uint64_t>(index);
  recipe.method = static_cast<Method>(index % 7);
  recipe.activation = kActivations[index % 6];
  recipe.loss = kLosses[index / 6 % 3];
  recipe.type = (index + index / (kRecipeCycle / 2)) % 2 == 0 ? OE_FLOAT32 : OE_FLOAT64;

  Draws draws(~recipe.seed);
  const bool long_batch = draws.one_in(8);
  draw_network(draws, long_batch || draws.one_in(3) ? 20 : 150, recipe);
  recipe.batch_size = long_batch ? draws.between(250, 530) : draws.between(1, draws.one_in(2) ? 4 : 40);
  recipe.examples = long_batch ? draws.between(250, 300) : draws.between(1, 60);
  recipe.runs = draws.between(2, draws.one_in(2) ? 3 : 19);
  recipe.steps = draws.between(2, 6);
  recipe.epochs = draws.one_in(5) ? 2 : 0;
  recipe.scheduled = draws.one_in(3);
  recipe.gaps = draws.one_in(2);
  recipe.labels = !draws.one_in(3);
  recipe.held_out = draws.one_in(3);
  recipe.first_run_diverges = draws.one_in(6);
  recipe.converted = draws.one_in(4);

  // Widths and batch sizes pick the kernels' paths, so the rest gives way.
  const auto shrink = [&](int& count, int least) {
    const auto cost = [&] {
      return weight_count(recipe) * recipe.runs * (recipe.steps * recipe.batch_size + recipe.examples);
    };
    while (count > least && cost() > kBudget) --count;
  };
  shrink(recipe.steps, 3);
  shrink(recipe.examples, long_batch ? 257 : 7);
  shrink(recipe.runs, 2);
  shrink(recipe.steps, 2);
  if (recipe.epochs != 0) recipe.steps = 2;
  return recipe;
}

Recipe wide_recipe(int index) {
  Recipe recipe = random_recipe(index);
  Draws draws(recipe.seed);
  recipe.widths = {draws.between(70, 150), draws.between(70, 150), draws.between(70, 100)};
  recipe.embedding_dim = recipe.vocabulary != 0 ? static_cast<int>(recipe.widths[0]) : 0;
  recipe.batch_size = recipe.examples = draws.between(16, 24);
  recipe.runs = recipe.steps = 2;
  return recipe;
}

Recipe transformer_recipe(int index) {
  Recipe recipe = random_recipe(index);
  Draws draws(recipe.seed);
  recipe.heads = draws.between(1, 3);
  recipe.embedding_dim = recipe.heads * draws.between(1, 18 / recipe.heads + 1);
  recipe.vocabulary = draws.between(2, 40);
  const int context = index % 5 == 0 ? draws.between(60, 90) : draws.between(1, 9);
  recipe.widths = {int64_t{context} * recipe.embedding_dim, draws.between(1, 20), recipe.vocabulary};
  recipe.batch_size = recipe.examples = draws.between(1, context < 10 ? 20 : 5);
  recipe.runs = recipe.steps = 2;
  return recipe;
}

std::string describe(const Recipe& recipe) {
  std::string widths;
  for (const int64_t width : recipe.widths) widths += join(" ", width);
  return join("recipe ", recipe.seed, recipe.type == OE_FLOAT32 ? ": float32" : ": float64", ", widths", widths, ", ",
              recipe.activation, ", ", recipe.loss, ", method ", static_cast<int>(recipe.method), ", embedding dim ",
              recipe.embedding_dim, ", batch ", recipe.batch_size, ", runs ", recipe.runs);
}

}  // namespace oe::test
