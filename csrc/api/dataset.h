// A data set: the caller's arrays, checked against a network and converted to the type that it trains in.
#pragma once

#include <optional>

#include "api/execution.h"
#include "api/input_array.h"
#include "api/net.h"

namespace oe {

// What the rows of `y` hold.
struct TargetForm {
  bool are_labels;
  bool for_each_position;  // or else for the last
};

TargetForm form_of(const oe_array& y, const Network& net);

// The shapes that `y` may have, for a refusal.
std::string target_shapes(const Network& net, const std::string& rows);

// A network of one output may still predict, or learn from the caller's gradient.
void require_learnable_loss(const Network& net);

// Null if it is not given.
PerRun<double> checked_smoothing(oe_values shares, Loss loss, RunCount& runs);

}  // namespace oe

struct oe_dataset {
  oe_dataset(const oe_array& inputs, const oe_array* targets);

  [[nodiscard]] oe::Network fit(const oe::Network& net) const { return oe::fitted_to(net, x.array().columns); }

  // Check the data against a network and give it in the kernels' types. `owner` starts each name in a refusal.
  template <class T>
  [[nodiscard]] oe::Data<T> inputs_for(const oe::Network& net, const char* owner) const;
  template <class T>
  [[nodiscard]] oe::Data<T> examples_for(const oe::Network& net, const char* owner) const;

  [[nodiscard]] bool has_labels(const oe::Network& net) const {
    return y && oe::form_of(y->array(), fit(net)).are_labels;
  }
  [[nodiscard]] bool has_accuracy(const oe::Network& net) const;

  void include_in(oe::Needs& needs) const;

  oe::InputArray x;
  std::optional<oe::InputArray> y;
};
