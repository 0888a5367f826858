// Validated descriptions of a network, its data and its orders: plain structs that borrow their arrays.
#pragma once

#include <cstdint>

#include "core/per_run.h"
#include "core/program.h"

namespace oe {

constexpr int32_t kArithmeticVersion = 1;

// A step's gradient is summed over blocks of this many examples, and then over the blocks. This bounds both the
// rounding error and the scratch memory of a very large batch. A block of sequences has up to this many positions.
constexpr int kBlockExamples = 256;

enum class Loss : int32_t {};  // an index into `Losses` of core/losses.h

struct Layer {
  int inputs;
  int outputs;
  int64_t matrix;  // offset of the (outputs, inputs) matrix in the flat weights
  int64_t bias;    // offset of the bias, if there is one
};

struct Network {
  const Program* program;
  int inputs;  // features; with tokens, the first dense layer's
  int outputs;
  Loss loss;
  int vocabulary;  // 0 without an embedding, whose table otherwise starts the flat weights
  int embedding_dim;
  int context;  // 0 while it is left to the data
  int block_examples;
  int64_t params;

  // The network as dense layers, for the kernels that run nothing else, unless `beyond_mlp` names another.
  const char* beyond_mlp;
  const Layer* layers;
  int depth;
  int activation;  // index into Activations
  bool has_bias;
};

// Either `features` or `tokens` is set, and at most one of `labels` and `targets`.
template <class T>
struct Data {
  int64_t count;
  const T* features;
  const int32_t* tokens;
  int64_t x_stride;
  const int32_t* labels;
  const T* targets;
  int64_t y_stride;
  int64_t position_stride = 0;  // within y, if it has an entry for each position; otherwise the last is scored
  int64_t scored = count;       // rows of the outputs, over all examples, that the loss is the mean of
};

enum class OrderKind : int32_t { kArray, kBlocks, kAlternating };
enum class Shuffle : int32_t { kNone, kEachEpoch, kOnce, kWithReplacement };

struct Visit {
  int32_t book;
  int32_t earlier;  // visits to the same book before this one
};

// An order is expanded one stretch after another. These let a stretch be found without going through all before it.
constexpr int kVisitsPerMark = 64;
constexpr int kBooksPerShelf = 512;

struct OrderPart {
  OrderKind kind;

  PerRun<int32_t> narrow_indices;  // kArray: one of the two is set
  PerRun<int64_t> wide_indices;
  int64_t length;

  const int64_t* book_starts;  // books + 1 entries
  int32_t books;
  const int64_t* sorted_starts;   // kAlternating: the same, were the books sorted by size
  const int64_t* shelved_starts;  // kAlternating: the same, were those of each shelf sorted
  PerRun<Visit> visits;
  int64_t visit_count;
  int64_t block_length;
  int64_t epochs;
  int64_t first_epoch;
  Shuffle shuffle;
  int64_t draws;
  PerRun<uint64_t> seeds;

  // Slots are emptied of the examples that are listed, and of those whose rank is in a range.
  PerRun<int64_t> left_out;  // rising
  int64_t left_out_count;
  PerRun<int64_t> left_out_ranks;  // the first, and the end
  PerRun<uint64_t> rank_seeds;     // without them, an example's rank is its number

  // These count steps at the batch size of the Orders that hold this part.
  int64_t first_step;
  int64_t steps;
  PerRun<int64_t> marks;  // the steps of the first kVisitsPerMark visits, of twice as many, and so on
};

struct Orders {
  const OrderPart* parts;
  int64_t part_count;
  int64_t batch_size;
  int64_t steps;
};

}  // namespace oe

namespace oe::inline OE_TARGET {

OE_INLINE Layer layer_of(const Program& program, const Op& linear) {
  const Tensor& matrix = program.tensors[linear.weight];
  return {matrix.columns, matrix.rows, matrix.offset, matrix.offset + int64_t{matrix.rows} * matrix.columns};
}

OE_INLINE bool outputs_sequence(const Network& net) { return net.program->values.back().rows != RowsOf::kExamples; }

// The numbers in one example's prediction.
OE_INLINE int64_t outputs_per_example(const Network& net) {
  return int64_t{net.outputs} * (outputs_sequence(net) ? net.context : 1);
}

// The examples in a block of `hvp`, whose bits depend on it.
OE_INLINE int hvp_block(const Network& net) { return lesser(48, net.block_examples); }

// Roughly the multiply-adds of one example's forward pass, for planning.
OE_INLINE double weight_uses(const Network& net) {
  return static_cast<double>(net.params) * (net.program->has_sequence ? net.context : 1);
}

}  // namespace oe::inline OE_TARGET
