// What the kernels are told. Every pointer here is to device memory, and run 0 is the first of a chunk.
#pragma once

#include <orderengine/orderengine.h>

#include "core/ensemble.h"
#include "core/tally.h"
#include "core/update.h"
#include "cuda/layout.h"

namespace oe::cuda {

// One step of one run.
struct Step {
  int64_t examples;
  float error_scale;
  Update<float> update;
};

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
  int64_t first_run;     // for `predictions` and `examples_per_run`, which count from the chunk's first
  const Tally* tallies;  // if given, diverged runs are skipped, or predict NaN
  PerRun<float> weights;
  float* slots[3];  // (runs, params) weights and moments to train
  float* gradient;  // (runs, params), between the launches of one step
  float* predictions;

  int64_t steps;
  int64_t batch_size;
  int64_t first_example;
  int64_t end_example;
  PerRun<Step> plans;
  int64_t examples_per_run;  // without `examples`, how far apart the runs' own data lie; 0 if they share it
  const int64_t* examples;   // (runs, steps, batch_size), or null for the data in order
  Totals* totals;            // (runs, steps)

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
  int count;  // 0 if the run has nothing to do
  bool ends_step;
  uint32_t spoiled;  // not zero once an entry of the embedding's table is not finite
  Update<float> update;
};

// The runs that the tiled kernels have in hand, and their block of examples.
struct TiledRuns {
  Task task;
  Rule rule;
  int64_t count;
  int64_t params;
  PerRun<float> weights;
  float* slots[3];
  float* gradient;
  RunBlock* blocks;
  float* workspaces;
  int64_t workspace_floats;
  int64_t first_example;
  int capacity;

  [[nodiscard]] OE_INLINE float* workspace(int64_t run) const { return workspaces + run * workspace_floats; }
};

enum class Product : int32_t { kForward, kBackward, kGradient };

struct LinearPass {
  TiledRuns runs;
  Layer layer;
  bool has_bias;
  Signal x;
  Signal y;
};

struct EndPass {
  Pass pass;
  TiledRuns runs;
  int64_t step;
  Signal inputs;  // of the first linear operation
  Signal outputs;
  int64_t tokens;
};

struct StartRuns {
  int64_t runs;
  int64_t params;
  Optimizer optimizer;
  PerRun<float> given[3];  // zeros if null
  float* slots[3];
  PerRun<int64_t> steps_taken;
  PerRun<int64_t> diverged_at;
  Tally* tallies;
};

// Some consecutive steps of every run.
struct Window {
  Network net;
  Orders orders;
  Optimizer optimizer;
  int64_t data_count;
  int64_t runs;
  int64_t first_step;
  int64_t steps;
  Tally* tallies;
  int64_t* examples;
  Step* plans;
  Totals* totals;
  const int64_t* record_steps;
  int64_t record_count;
  int64_t first_record;
  double* loss;  // (runs, record_count)
};

struct RegisterPass {
  Window window;
  Data<float> data;
  float* slots[3];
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
  Unchecked unchecked[2];
  Outlier* outlier;
};

struct Scores {
  Network net;
  int64_t runs;
  int64_t examples;
  const Tally* tallies;  // optional
  const Totals* totals;
  double* loss;  // these two are optional, and `stride` apart
  double* accuracy;
  int64_t stride;
};

// Writes rows in their canonical form, or NaN for a run that is spoiled.
struct Export {
  int64_t runs;
  int64_t params;
  const float* from;
  float* to;
  int64_t to_stride;
  uint32_t* spoiled;
  const Totals* totals;  // optional: a loss that is not finite spoils a run
  const Tally* tallies;  // optional: so does having diverged
  PerRun<float> start;
  float* deltas;  // optional: to - start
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
