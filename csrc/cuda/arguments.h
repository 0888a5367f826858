// What the kernels are told. Every pointer here is to device memory, and run 0 is the first of a chunk.
#pragma once

#include <orderengine/orderengine.h>

#include "core/ensemble.h"
#include "core/masks.h"
#include "core/row_list.h"
#include "core/stopping.h"
#include "core/tally.h"
#include "core/update.h"
#include "cuda/layout.h"
#include "cuda/workspace.h"

namespace oe::cuda {

// One step of one run.
struct Step {
  int64_t examples;
  float error_scale;
  Update<float> update;  // if it is fused
  int64_t scored;
  int64_t steps_taken;  // before it
};

// The one step of a query.
inline Step whole_step(const Network& net, const Data<float>& data) {
  return {data.count, error_scale<float>(net, data.scored), {}, data.scored, 0};
}

// Sums over the examples of a step, in their order.
struct Totals {
  double loss;
  double right;
};

// A stretch of work: the examples [first_example, end_example) of each of `steps` steps. A query is one
// step over the whole data.
struct Pass {
  Task task;
  Network net;
  Rule rule;
  bool accumulates;
  bool counts_right;
  Data<float> data;

  int64_t runs;
  int64_t first_run;     // for what counts from the chunk's first: the recipe, the results and `examples_per_run`
  const Tally* tallies;  // if given, diverged runs are skipped, or predict NaN
  PerRun<float> weights;
  float* sections[kMostSections];  // (runs, params) weights and moments to train
  float* gradient;                 // (runs, params), between the launches of one step
  float* predictions;

  int64_t steps;
  int64_t batch_size;
  int64_t first_example;
  int64_t end_example;
  PerRun<Step> plans;
  int64_t examples_per_run;  // without `examples`, how far apart the runs' own data lie; 0 if they share it
  const int64_t* examples;   // (runs, steps, batch_size), or null for the data in order
  Totals* totals;            // (runs, steps)

  // For the tiled machine. Each may be null.
  Objective<float> objective;
  PerRun<uint64_t> dropout_seeds;
  const int64_t* places;  // in their batches, of the `examples`; without them nothing is dropped
  double* each_loss;      // (runs, data.count)
  PerRun<float> direction;
  double* slopes;  // a row a run: kHessian adds to an entry for each example of the step, and kSlopes to the first
  int64_t slopes_stride;

  // For the resident kernels.
  Layout layout;
  const LayerLayout* layers;
  int64_t teams;
  bool extras_are_shared;
  float* workspaces;
  int64_t workspace_floats;
};

// What the tiled kernels know of one run's block of examples.
struct RunBlock {
  int rows[kKindsOfRows];  // all 0 if the run has nothing to do
  uint32_t spoiled;        // not zero once an entry of a table is not finite
  Update<float> update;
  MaskSource masks;
};

// The runs that the tiled kernels have in hand, and their block of examples.
struct TiledRuns {
  Task task;
  Network net;
  Rule rule;
  bool accumulates;
  int64_t count;
  int64_t most_blocks;  // of threads, that are worth giving to each
  PerRun<float> weights;
  PerRun<float> direction;
  float* sections[kMostSections];
  float* gradient;
  RunBlock* blocks;
  int64_t first_example;
  int capacity;

  float* workspaces;
  Offsets offsets;
  const Signal* signals;
  const Table* tables;
  const int64_t* kept;

  [[nodiscard]] OE_INLINE float* workspace(int64_t run) const { return workspaces + run * offsets.floats; }
};

enum class Product : int32_t { kForward, kBackward, kGradient };

struct LinearPass {
  TiledRuns runs;
  Op op;
  Layer layer;
  int rows;  // at most
  Signal x;
  Signal y;
};

struct OperationPass {
  TiledRuns runs;
  Op op;
  bool is_forward;
};

struct EndPass {
  Pass pass;
  TiledRuns runs;
  int64_t step;
};

struct MovePass {
  EndPass ends;
  Optimizer optimizer;
  int tensor;  // for a hidden matrix
};

struct StartRuns {
  int64_t runs;
  int64_t params;
  Optimizer optimizer;
  PerRun<float> given[kMostSections];  // zeros if null
  float* sections[kMostSections];
  PerRun<int64_t> steps_taken;
  PerRun<int64_t> diverged_at;
  Tally* tallies;
};

struct StartWatches {
  int64_t runs;
  int64_t params;
  PerRun<oe_watch> given;  // fresh if null
  PerRun<float> given_best;
  oe_watch* watches;
  float* best_weights;  // optional
};

struct JudgeRecord {
  Stopping stopping;
  int64_t step;
  int64_t params;
  PerRun<double> losses;
  const Tally* tallies;
  oe_watch* watches;
  float* weights;
  float* best_weights;
};

// Some consecutive steps of every run.
struct Window {
  Network net;
  Orders orders;
  Optimizer optimizer;
  Data<float> data;
  int64_t runs;
  int64_t first_step;
  int64_t steps;
  Tally* tallies;
  const oe_watch* watches;  // optional: a run that has stopped has only empty steps
  int64_t* examples;
  int64_t* places;  // optional: where in its batch each of the `examples` was
  Step* plans;
  Totals* totals;
  const int64_t* record_steps;
  int64_t record_count;
  int64_t first_record;
  double* loss;  // (runs, record_count)
};

struct RegisterPass {
  Window window;
  float* sections[3];
  Layer first;
  Layer middle;  // all zeros if there is only one hidden layer
  Layer last;
};

// The first bad value that an ensemble's steps have met since the host last asked.
struct Outlier {
  uint32_t is_found;
  Bounds bounds;  // its pointers are to the host
  int64_t step;
  int64_t run;
  int64_t example;
  int64_t column;
  double value;
  int64_t last_refused_step;
};

// The slots of an ensemble's step, which are all empty if it has a bad value.
struct BatchSlots {
  int64_t runs;
  int64_t batch_size;
  int64_t examples_per_run;
  Mask mask;
  int64_t* examples;
  int64_t step;  // from 1
  Unchecked unchecked[3];
  Outlier* outlier;
};

struct Scores {
  Network net;
  int64_t runs;
  int64_t scored;
  const Tally* tallies = nullptr;  // these two make NaN of a run that has diverged or stopped
  const oe_watch* watches = nullptr;
  const Totals* totals;
  double* loss = nullptr;  // these two are `stride` apart
  double* accuracy = nullptr;
  int64_t stride;
};

// Writes rows in their canonical form, or NaN for a run that is spoiled.
struct Export {
  int64_t runs;
  int64_t params;
  PerRun<float> from;
  float* to = nullptr;
  int64_t to_stride = 0;
  uint32_t* spoiled;
  const Totals* totals = nullptr;  // a loss that is not finite spoils a run
  const Tally* tallies = nullptr;  // so does having diverged
  PerRun<float> start{};           // and so do these weights
  float* deltas = nullptr;         // to - start
};

// The same for results in float64, in place.
struct SpoilRows {
  int64_t runs;
  int64_t columns;
  double* rows;
  const uint32_t* spoiled;
  const Totals* totals;  // optional: a run whose loss is finite is spared
};

// One step of an optimizer, for going back through it.
struct AdjointStep {
  Network net;
  Optimizer optimizer;
  const Tally* tallies;
  PerRun<Step> plans;
  int64_t section_floats;  // between the weights and each moment, in `state` and in `adjoint`
  const float* state;
  const float* gradient;
  float* adjoint;
  float* by_gradient;
  float* scratch;  // two rows of weights, and then a dual matrix
  int64_t scratch_floats;
  MatrixRoom matrix_room;
  double* by_rate;  // optional
  int64_t by_rate_stride;
};

struct StepSlopes {
  Window window;
  int64_t step;
  const double* slopes;  // (runs, batch_size)
  double* by_example;    // these two are optional
  int64_t by_example_stride;
  double* by_slot;
  int64_t by_slot_stride;
};

struct ProbeStep {
  int64_t runs;
  const Tally* tallies;
  PerRun<Step> training;
  Step whole_probe;
  Step* plans;
};

struct FinishRuns {
  int64_t runs;
  const uint32_t* spoiled;
  const Tally* tallies;
  int64_t* steps_taken;
  int64_t* diverged_at;
  uint64_t* examples;  // a running total
};

struct Extremes {
  double lowest;  // minus infinity if there is a NaN
  double highest;
  int32_t fractional;
};

struct Summarize {
  oe_array array;
  Extremes* partial;  // one for each warp
};

struct Convert {
  oe_array from;
  const int64_t* rows;  // which to take, or null for all
  oe_array to;
};

}  // namespace oe::cuda
