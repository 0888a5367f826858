// Early stopping: what one record decides for one run.
#pragma once

#include <orderengine/orderengine.h>

#include "core/number.h"
#include "core/per_run.h"

namespace oe {

// Either may be null.
struct Stopping {
  PerRun<double> patience;
  PerRun<double> stop_at_loss;
  int64_t judged_records;  // the first so many
};

enum class Verdict { kCarryOn, kNewBest, kStopHere, kStopAtBest };

OE_INLINE oe_watch fresh_watch() { return {infinity<double>(), -1, 0, -1}; }

OE_INLINE Verdict judge(const Stopping& stopping, int64_t run, int64_t step, double loss, oe_watch& watch) {
  if (stopping.stop_at_loss.data != nullptr && loss <= value_of(stopping.stop_at_loss, run)) {
    watch.stopped_at = step;
    return Verdict::kStopHere;
  }
  if (stopping.patience.data == nullptr) return Verdict::kCarryOn;
  if (loss < watch.best_loss) {
    watch = {loss, step, 0, -1};
    return Verdict::kNewBest;
  }
  if (static_cast<double>(++watch.stale_records) < value_of(stopping.patience, run)) return Verdict::kCarryOn;
  watch.stopped_at = step;
  return Verdict::kStopAtBest;
}

}  // namespace oe
