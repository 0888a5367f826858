// What a training loop tracks for one run.
#pragma once

#include "core/loss.h"

namespace oe {

struct Tally {
  int64_t steps_taken;
  int64_t diverged_at;
  double interval_loss;
  int64_t interval_examples;  // or scored positions
  int64_t examples;           // in this call
};

}  // namespace oe

namespace oe::inline OE_TARGET {

// Either array may be absent.
OE_INLINE Tally starting_tally(PerRun<int64_t> steps_taken, PerRun<int64_t> diverged_at, int64_t run) {
  return {steps_taken.data != nullptr ? value_of(steps_taken, run) : 0,
          diverged_at.data != nullptr ? value_of(diverged_at, run) : -1, 0, 0, 0};
}

// For a step that is not empty, of a run that has not diverged.
OE_INLINE void count_step(Tally& tally, int64_t examples, int64_t scored, double loss) {
  tally.interval_loss += loss;
  tally.interval_examples += scored;
  tally.examples += examples;
  if (is_finite(loss)) {
    ++tally.steps_taken;
  } else {
    tally.diverged_at = tally.steps_taken;
  }
}

// Returns the mean loss since the last call.
OE_INLINE double close_interval(Tally& tally, const Network& net) {
  const double mean = mean_loss(net, tally.interval_loss, tally.interval_examples);
  tally.interval_loss = 0;
  tally.interval_examples = 0;
  return tally.diverged_at < 0 ? mean : canonical_nan<double>();
}

}  // namespace oe::inline OE_TARGET
