// The shape of a test job.
#pragma once

#include <orderengine/orderengine.h>

#include <string>
#include <vector>

namespace oe::test {

// One for each form of the update in the kernels.
enum class Method { kSgd, kSgdDecay, kMomentum, kNesterovDecay, kAdam, kAdamDecay, kAdamW };

struct Recipe {
  uint64_t seed = 0;
  oe_type type = OE_FLOAT32;
  std::vector<int64_t> widths = {5, 7, 3};
  const char* activation = "relu";
  const char* loss = "cross_entropy";
  bool bias = true;
  int vocabulary = 0;
  int embedding_dim = 0;
  Method method = Method::kSgd;
  bool scheduled = false;
  int runs = 2;
  int examples = 12;
  int batch_size = 4;
  int steps = 3;
  int64_t epochs = 0;  // if not 0, the orders are shuffles that the engine expands, and `steps` is a lower bound
  bool gaps = false;
  bool labels = true;  // or targets; binary cross-entropy always has targets
  bool held_out = false;
  bool first_run_diverges = false;
  bool converted = false;  // x is not of the type that the engine reads
  double input_scale = 1;
  int heads = 0;  // if not 0, it is a transformer over widths[0] / embedding_dim tokens, with one hidden width
};

// So many consecutive indices cover every mix of activation, loss, method and type.
constexpr int kRecipeCycle = 6 * 3 * 7 * 2;

Recipe random_recipe(int index);
// Like a random recipe, but with products so large that a crew shares them instead of leaving them to one member.
Recipe wide_recipe(int index);
// Between them, eight in a row have every layer and every form of y.
Recipe transformer_recipe(int index);
std::string describe(const Recipe& recipe);

}  // namespace oe::test
