#pragma once

#include <optional>

#include "api/execution.h"
#include "api/input_array.h"

namespace oe {

inline bool are_labels(const oe_array& y, const Network& net) {
  return y.columns == 1 && net.outputs > 1 && net.loss != Loss::kBinaryCrossEntropy;
}

// A network of one output may still predict, or learn from the caller's gradient.
void require_learnable_loss(const Network& net);

}  // namespace oe

struct oe_dataset {
  oe_dataset(const oe_array& inputs, const oe_array* targets);

  // Check the data against a network and give it in the kernels' types. `owner` starts each name in a refusal.
  template <class T>
  [[nodiscard]] oe::Data<T> inputs_for(const oe::Network& net, const char* owner) const;
  template <class T>
  [[nodiscard]] oe::Data<T> examples_for(const oe::Network& net, const char* owner) const;

  [[nodiscard]] bool has_labels(const oe::Network& net) const { return y && oe::are_labels(y->array(), net); }
  [[nodiscard]] bool has_accuracy(const oe::Network& net) const;

  void include_in(oe::Needs& needs) const;

  oe::InputArray x;
  std::optional<oe::InputArray> y;
};
