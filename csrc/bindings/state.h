// Optimizers and states, as training and ensembles both take them.
#pragma once

#include <deque>
#include <optional>

#include "bindings/support.h"

namespace oe::bindings {

// Absent for None. The array must be a vector of float64.
oe_values values_of(py::handle array);

// Each dictionary maps names to such arrays. A schedule is an array, or else a shape with its numbers.
class Optimizer {
 public:
  Optimizer(const std::string& kind, const py::dict& settings, const py::dict& lr_scale, const py::dict& decay_scale,
            const py::object& schedule, const py::dict& schedule_settings);
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;

  oe_optimizer options;

 private:
  oe_settings listed(const py::dict& given);

  py::list borrowed_;
  std::deque<std::string> names_;
  std::deque<std::vector<oe_setting>> lists_;
};

// Python gets an oe_watch as a row of int64, and gives it its fields.
constexpr int64_t kWordsPerWatch = sizeof(oe_watch) / sizeof(int64_t);

// A view of bare weights or of an orderengine._state.StateParts.
class Start {
 public:
  explicit Start(py::handle source);

  [[nodiscard]] const oe_array& weights() const { return weights_; }
  [[nodiscard]] oe_array init() const { return state_ ? oe_array{} : weights_; }
  [[nodiscard]] const oe_state* state() const { return state_ ? &*state_ : nullptr; }

 private:
  oe_array weights_{};
  std::optional<oe_state> state_;
};

// The fields of a StateParts. The arrays own the state between them.
py::tuple to_parts(oe_state* state);

}  // namespace oe::bindings
