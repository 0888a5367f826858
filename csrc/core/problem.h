// Validated descriptions of a network, its data and its optimizer: plain structs that borrow their arrays.
#pragma once

#include <cstdint>

#include "core/target.h"

namespace oe {

constexpr int32_t kArithmeticVersion = 1;

// A step's gradient is summed over blocks of this many examples, and then over the blocks. This bounds both the
// rounding error and the scratch memory of a very large batch.
constexpr int kBlockExamples = 256;

enum class Loss : int32_t {
  kCrossEntropy,
  kMse,
  kBinaryCrossEntropy,
  kCallers,  // the targets are the gradient at the outputs
};

struct Layer {
  int inputs;
  int outputs;
  int64_t matrix;  // offset of the (outputs, inputs) matrix in the flat weights
  int64_t bias;    // offset of the bias, if the network has biases
};

struct Network {
  const Layer* layers;
  int depth;
  int inputs;
  int outputs;
  int activation;  // index into Activations
  Loss loss;
  bool has_bias;
  int vocabulary;  // 0 without an embedding, whose table otherwise starts the flat weights
  int embedding_dim;
  int context;
  int64_t params;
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
};

// A value or a row for each run. A stride of 0 shares one among all runs.
template <class T>
struct PerRun {
  const T* data;
  int64_t stride;
};

enum class OptimizerKind : int32_t { kSgd, kAdam, kAdamW };

// The cheapest form of the update that serves every run of a job. A richer form of the same family, given zeros for
// what it adds, yields the same bits.
enum class Rule : int32_t { kSgd, kSgdDecay, kMomentum, kMomentumFull, kAdam, kAdamDecay };

struct Optimizer {
  OptimizerKind kind;
  Rule rule;
  bool nesterov;
  PerRun<double> lr;
  PerRun<double> momentum;
  PerRun<double> beta1;
  PerRun<double> beta2;
  PerRun<double> eps;
  PerRun<double> weight_decay;
  PerRun<double> schedule;  // data is null without one
  int64_t schedule_length;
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

template <class T>
OE_INLINE const T* row_of(PerRun<T> values, int64_t run) {
  return values.data + run * values.stride;
}

template <class T>
OE_INLINE T value_of(PerRun<T> values, int64_t run) {
  return *row_of(values, run);
}

}  // namespace oe::inline OE_TARGET
