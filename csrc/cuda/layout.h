// Where the GPU keeps one run. Offsets count floats.
//
// In the resident kernels the *core* holds the weights and one block of signals; the *extras* hold the moments and any
// gradient, in the layout of the weights. Every row is padded with zeros to whole 16-byte loads, and the padding is
// never written.
#pragma once

#include <vector>

#include "core/optimizer.h"
#include "core/problem.h"

namespace oe::cuda {

constexpr int kWarpSize = 32;
constexpr int kQuad = 4;  // floats in the widest load

struct Region {
  int64_t offset;
  int stride;
};

struct LayerLayout {
  Layer flat;
  Region weights;  // (outputs, inputs)
  int64_t bias;
  Region inputs;
  Region input_errors;  // until the backward pass they hold the slopes, except for ReLU
  Region outputs;
  Region output_errors;
  bool errors_reuse_outputs;  // input_errors is the memory of `outputs`, once the layer after has finished with them
};

struct Layout {
  int capacity;       // examples in a block
  int64_t slot_size;  // of the padded weights, which start with the embedding table
  int64_t tokens;
  int64_t losses;
  int64_t rights;
  int64_t spoiled;  // not zero once an entry of the embedding table is not finite
  int64_t core_size;
  int64_t gradient;  // in the extras; just the embedding's unless steps are longer than a block
  int64_t extras_size;
};

enum class Task : int32_t { kTrain, kGradient, kScore, kPredict };

struct Shape {
  Network net;
  Task task;
  Rule rule;
  int64_t batch_size;
};

OE_INLINE constexpr bool learns(Task task) { return task == Task::kTrain || task == Task::kGradient; }

// Whether a gradient is kept from block to block.
inline bool accumulates(const Shape& shape) {
  return shape.task == Task::kGradient || (shape.task == Task::kTrain && shape.batch_size > kBlockExamples);
}

struct Workspace {
  Layout layout;
  std::vector<LayerLayout> layers;
};

Workspace lay_out(const Shape& shape, int capacity);

// One of the program's values in a run's workspace, for the tiled kernels. What isn't kept is kAbsent.
struct Signal {
  int64_t values;
  int64_t slopes;  // of a folded activation, except for ReLU
  int64_t errors;
  int stride;
  int activation;
};

struct Signals {
  std::vector<Signal> of_value;
  int capacity;
  int64_t tokens;
  int64_t floats;
};

Signals lay_out_signals(const Shape& shape, int capacity);

}  // namespace oe::cuda
