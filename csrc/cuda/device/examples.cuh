// Which examples a run reads in one block of a pass.
#pragma once

#include "core/loss.h"
#include "cuda/device/quad.cuh"

namespace oe::cuda {

struct Examples {
  const int64_t* numbers;  // null for the data in order
  int64_t first;
  int count;

  OE_DEVICE int64_t operator[](int e) const { return numbers != nullptr ? numbers[first + e] : first + e; }
};

// The rows of a block's outputs, when each example has one and all count alike.
struct ExampleRows {
  const Data<float>& data;
  Examples examples;

  [[nodiscard]] OE_DEVICE int count() const { return examples.count; }
  [[nodiscard]] OE_DEVICE int64_t first_example() const { return examples.first; }
  [[nodiscard]] OE_DEVICE ExampleTarget<float> target(int row) const { return {data, examples[row]}; }
  static OE_DEVICE float weight(int /*row*/) { return 1; }
  static OE_DEVICE Smoothing<float> smoothing() { return {1, 0}; }
};

OE_DEVICE Examples examples_at(const Pass& pass, int64_t run, int64_t step, int64_t first, int count) {
  if (pass.examples == nullptr) return {nullptr, first + (pass.first_run + run) * pass.examples_per_run, count};
  return {pass.examples + (run * pass.steps + step) * pass.batch_size, first, count};
}

OE_DEVICE bool has_diverged(const Pass& pass, int64_t run) {
  return pass.tallies != nullptr && pass.tallies[run].diverged_at >= 0;
}

// The caller can change an array on the device after it was checked.
OE_DEVICE int token_at(const Pass& pass, int64_t index) {
  return static_cast<int>(
      lesser(static_cast<uint32_t>(pass.data.tokens[index]), static_cast<uint32_t>(pass.net.vocabulary - 1)));
}

}  // namespace oe::cuda
