// Checks an optimizer's settings, picks its formula, and groups the tensors by their scales.
#pragma once

#include <vector>

#include "api/lowering.h"
#include "api/runs.h"
#include "core/optimizer.h"

namespace oe {

// What states and messages need to know of a kind of optimizer.
struct OptimizerTraits {
  const char* name;  // null for a number that is no kind
  int family;
  int fewest_moments;
  int most_moments;
};

OptimizerTraits optimizer_traits(int kind);

inline int family_of(const Optimizer& optimizer) { return optimizer_traits(optimizer.kind).family; }

// Checks every value, counts the optimizer's runs, and picks the cheapest rule that serves them all.
class CheckedOptimizer {
 public:
  // Without a network, patterns are not matched.
  CheckedOptimizer(const oe_optimizer* given, const Lowered* net, RunCount& runs);
  CheckedOptimizer(const CheckedOptimizer&) = delete;
  CheckedOptimizer& operator=(const CheckedOptimizer&) = delete;

  [[nodiscard]] const Optimizer& values() const { return optimizer_; }

  // For a schedule that lacks them: one a run, or one for all.
  void set_schedule_steps(std::vector<double> steps);
  // Stops borrowing the caller's arrays.
  void keep_copies(int64_t runs);
  // Whether a kernel that was made for one can run the other.
  [[nodiscard]] bool is_laid_out_like(const CheckedOptimizer& other) const;

 private:
  void group_tensors(const oe_optimizer& options, const Lowered* net, bool orthogonalises, RunCount& runs);

  Optimizer optimizer_{};
  std::vector<TensorGroup> groups_;
  std::vector<int> group_of_;
  std::vector<std::vector<double>> arrays_;
};

}  // namespace oe
