// Checks a schedule, which is an array or a shape with settings.
#pragma once

#include "api/runs.h"
#include "core/schedule.h"

namespace oe {

Schedule checked_schedule(const oe_optimizer& options, RunCount& runs);

// Whether it is left to a job to say how many steps the shape spans.
inline bool lacks_steps(const Schedule& schedule) { return spans_steps(schedule) && schedule.steps.data == nullptr; }

}  // namespace oe
