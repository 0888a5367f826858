// Where the resident kernels keep one run. Offsets count floats.
//
// The *core* holds the weights and one block of signals; the *extras* hold the moments and any
// gradient, in the layout of the weights. Every row is padded with zeros to whole 16-byte loads, and the padding is
// never written.
#pragma once

#include <vector>

#include "cuda/shape.h"

namespace oe::cuda {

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
  int capacity;          // examples in a block
  int64_t section_size;  // of the padded weights, which start with the embedding table
  int64_t tokens;
  int64_t losses;
  int64_t rights;
  int64_t spoiled;  // not zero once an entry of the embedding table is not finite
  int64_t core_size;
  int64_t gradient;  // in the extras; just the embedding's unless steps are longer than a block
  int64_t extras_size;
};

struct Workspace {
  Layout layout;
  std::vector<LayerLayout> layers;
};

Workspace lay_out(const Shape& shape, int capacity);

}  // namespace oe::cuda
