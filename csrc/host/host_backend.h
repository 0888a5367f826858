// The part that the `cpu` and `reference` back ends share: everything but the choice of kernel.
#pragma once

#include "core/backend.h"
#include "host/derivatives.h"

namespace oe {

// What a planner gets to know about a job.
struct Demand {
  GroupShape shape;
  int64_t runs;
  double blocks;  // that each run goes through
};

template <class T>
struct Plan {
  Kernel<T> kernel;
  int crew_size;
  oe_report report;
};

class HostBackend : public Backend {
 public:
  [[nodiscard]] Trained train(const TrainJob<float>& job, const Execution& execution) const final;
  [[nodiscard]] Trained train(const TrainJob<double>& job, const Execution& execution) const final;
  void query(const QueryJob<float>& job, const Execution& execution) const final;
  void query(const QueryJob<double>& job, const Execution& execution) const final;
  [[nodiscard]] std::unique_ptr<Ensemble<float>> ensemble(const EnsembleJob<float>& job,
                                                          const Execution& execution) const final;
  [[nodiscard]] std::unique_ptr<Ensemble<double>> ensemble(const EnsembleJob<double>& job,
                                                           const Execution& execution) const final;
  void hvp(const HvpJob<float>& job, const Execution& execution) const final;
  void hvp(const HvpJob<double>& job, const Execution& execution) const final;
  [[nodiscard]] oe_report influence(const InfluenceJob<float>& job, const Execution& execution) const final;
  [[nodiscard]] oe_report influence(const InfluenceJob<double>& job, const Execution& execution) const final;

  // The kernel that holds one run, and those for its derivatives.
  virtual oe_report choose(const Execution& execution, Kernel<float>& one_run,
                           Derivatives<float>& derivatives) const = 0;
  virtual oe_report choose(const Execution& execution, Kernel<double>& one_run,
                           Derivatives<double>& derivatives) const = 0;
  virtual void choose(const Demand& demand, const Execution& execution, Plan<float>& plan) const = 0;
  virtual void choose(const Demand& demand, const Execution& execution, Plan<double>& plan) const = 0;

 protected:
  ~HostBackend() = default;
};

}  // namespace oe
