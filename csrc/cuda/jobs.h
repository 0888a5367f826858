// Each kind of job that the CUDA back end runs.
#pragma once

#include "core/backend.h"
#include "cuda/plan.h"

namespace oe::cuda {

// The share of the free memory that chunks may take; the allocator rounds sizes up.
constexpr double kUsableMemory = 0.8;

inline oe_report report_of(const char* kernel, int device) { return {"cuda", "cuda", kernel, 1, device}; }

Trained run_training(const TrainJob<float>& job, const Execution& execution);
std::unique_ptr<Ensemble<float>> make_ensemble(const EnsembleJob<float>& job, const Execution& execution);
void run_hvp(const HvpJob<float>& job, const Execution& execution);
oe_report run_influence(const InfluenceJob<float>& job, const Execution& execution);
void run_query(const QueryJob<float>& job, const Execution& execution);

}  // namespace oe::cuda
