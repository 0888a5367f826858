// One run's memory under the tiled machine: the values and errors of a block, and all else that operations keep.
// Offsets count floats, and what isn't kept is kAbsent. It starts zeroed.
#pragma once

#include <vector>

#include "core/newton_schulz.h"
#include "cuda/shape.h"

namespace oe::cuda {

// One of the program's values. Rows are padded as core/grid.h asks.
struct Signal {
  int64_t values;
  int64_t slopes;  // of a folded activation
  int64_t errors;
  int stride;
  int activation;
  RowsOf rows;
};

// A tensor that operations read as a Grid. For each step it is copied out of the flat weights, which have no padding.
struct Table {
  int64_t weights;
  int64_t gradient;
  int stride;
};

struct Offsets {
  int capacity;   // examples in a block
  int crew_size;  // half warps that share an operation
  int64_t row_list;
  int64_t examples;
  int64_t tokens;
  int64_t losses;  // these two have an entry for each row of the outputs
  int64_t rights;
  int64_t scratch;
  int64_t scratch_each;
  int64_t unit_squares;  // for clipping
  int64_t clipping;      // the gradient's factor
  int64_t updates;       // of each group of tensors
  int64_t hidden_matrix;
  MatrixRoom matrix_room;
  int64_t floats;
};

struct WorkspacePlan {
  Offsets offsets;
  std::vector<Signal> signals;  // by value
  std::vector<Table> tables;    // by tensor
  std::vector<int64_t> kept;    // by operation
  int64_t largest_table;
};

WorkspacePlan lay_out_workspace(const Shape& shape, int capacity, int crew_size);

// core/update.h says what a unit is.
OE_INLINE int units_of(const Tensor& tensor) { return is_matrix(tensor) ? tensor.rows : tensor.columns; }

OE_INLINE int64_t size_of(const Tensor& tensor) { return int64_t{tensor.rows} * tensor.columns; }

}  // namespace oe::cuda
