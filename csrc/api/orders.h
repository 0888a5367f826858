// Checks the parts of orders, and lays them out in steps for a batch size.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "api/input_array.h"
#include "api/runs.h"

namespace oe {

// A checked part, with the tables that its OrderPart points to.
class OwnedPart {
 public:
  OwnedPart(const oe_order_part& options, RunCount& runs);

  void require_examples_below(int64_t count) const;
  // The most examples that a step could hold.
  [[nodiscard]] int64_t longest_pass() const;
  [[nodiscard]] int64_t steps_of_run(int64_t run, int64_t batch_size) const;
  // Whether some step of the run may have lost all its examples.
  [[nodiscard]] bool may_empty_a_step(int64_t run, int64_t batch_size) const;
  // The result points into `marks`.
  [[nodiscard]] OrderPart at_batch_size(int64_t batch_size, std::vector<int64_t>& marks) const;
  // Null unless the part is an array.
  [[nodiscard]] const InputArray* indices() const { return indices_ ? &*indices_ : nullptr; }

 private:
  void take_indices(const oe_array& indices, RunCount& runs);
  void take_books(const oe_order_part& options);
  void take_sequence(const oe_order_part& options, RunCount& runs);
  void take_left_out(const oe_order_part& options, RunCount& runs);
  void add_visits(const oe_array& sequence, const char* name);
  [[nodiscard]] int64_t steps_of(const Visit* visits, int64_t batch_size, std::vector<int64_t>* marks = nullptr) const;

  OrderPart part_{};
  std::optional<InputArray> indices_;
  std::vector<int64_t> book_starts_;
  std::vector<int64_t> sorted_starts_;
  std::vector<int64_t> shelved_starts_;
  std::vector<Visit> visits_;  // the rows of `sequence`, then those of `padded_as`
  std::vector<int64_t> left_out_;
  std::vector<int64_t> left_out_ranks_;
};

// Orders cut into steps.
struct SteppedOrders {
  std::vector<OrderPart> parts;
  std::vector<std::vector<int64_t>> marks;  // of each part
  int64_t batch_size;
  int64_t steps;

  [[nodiscard]] Orders view() const { return {parts.data(), static_cast<int64_t>(parts.size()), batch_size, steps}; }
};

}  // namespace oe

struct oe_orders {
  oe_orders(const oe_order_part* options, int64_t count);

  [[nodiscard]] oe::SteppedOrders in_steps(int64_t batch_size) const;
  // The same steps, without slots that no step can fill. A huge batch size thus costs nothing.
  [[nodiscard]] oe::SteppedOrders in_tight_steps(int64_t batch_size) const;
  [[nodiscard]] int64_t non_empty_steps(const oe::SteppedOrders& stepped, int64_t run, int64_t start,
                                        int64_t stop) const;

  std::deque<oe::OwnedPart> parts;
  oe::RunCount runs;
};
