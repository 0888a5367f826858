// A network, lowered once to a list of operations over numbered values and tensors. Sizes, names, starting weights,
// scratch memory and every pass of the CPU read this list. api/lowering.h writes it, and core/walk.h follows it.
#pragma once

#include <cstdint>

#include "core/target.h"

namespace oe {

constexpr int kAbsent = -1;  // in place of the number of a value, a tensor or an activation

// What a value has one row for.
enum class RowsOf : int32_t {
  kExamples,
  kPositions,  // those of a sequence that a scored position attends to
  kScored,     // those that have a label. No others matter after the last attention.
};

// What flows from one operation to the next. Its errors are the loss's gradient by it.
struct Value {
  int width;
  RowsOf rows;
  int activation = kAbsent;  // if one is folded into the two products on either side of it
  int errors = kAbsent;      // the buffer that holds them; values take turns in a few
};

// Decides how a tensor starts.
enum class Role : int32_t {
  kTable,
  kMatrix,
  kJointMatrix,  // attention's q, k and v
  kBias,         // follows its matrix
  kZeros,
  kOnes,
};

// A part of the flat weights. A vector is one row.
struct Tensor {
  int64_t offset;
  int rows;
  int columns;
  Role role;
  int stream;          // of its starting weights: how many tables, or matrices, come before it
  bool in_product;     // it belongs to a linear operation, whose layout each machine chooses
  bool ends_residual;  // a matrix whose outputs are added to a skip connection
};

OE_INLINE bool is_matrix(const Tensor& tensor) {
  return tensor.role == Role::kMatrix || tensor.role == Role::kJointMatrix;
}

struct Op {
  int index = 0;
  int kind = 0;   // index into Operations
  int layer = 0;  // its place among all layers, nested ones included
  int input = kAbsent;
  int output = kAbsent;
  int skip = kAbsent;
  int weight = kAbsent;
  int bias = kAbsent;
  bool passes_back = false;  // whether anything before it has weights

  int activation = kAbsent;
  int heads = 0;
  bool causal = false;
  bool centres = false;
  double eps = 0;
  double dropout = 0;

  // The backward pass ends where this is false.
  [[nodiscard]] OE_INLINE bool needs_errors() const { return passes_back || weight != kAbsent; }
};

template <class Item>
struct List {
  const Item* items;
  int count;

  [[nodiscard]] OE_INLINE const Item* begin() const { return items; }
  [[nodiscard]] OE_INLINE const Item* end() const { return items + count; }
  [[nodiscard]] OE_INLINE const Item& back() const { return items[count - 1]; }
  OE_INLINE const Item& operator[](int index) const { return items[index]; }
};

struct Program {
  List<Op> ops;
  List<Value> values;  // the first is the features, or has no width for tokens; the last is the outputs
  List<Tensor> tensors;
  int error_buffers;  // buffer 0 is the outputs themselves, which the loss turns into their errors
  bool has_sequence;
  bool reads_ahead;  // some position depends on a later one
  bool has_dropout;
  bool ties_table;  // the embedding's table serves another operation too
};

}  // namespace oe
