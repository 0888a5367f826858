// Plans a job: which kernel, and how many threads to a run.
#include "cpu/backend.h"

#include <algorithm>

#include "core/error.h"
#include "core/walk.h"
#include "cpu/instruction_sets.h"
#include "host/host_backend.h"

namespace oe {
namespace {

constexpr int64_t kLargestLaneNetwork = 1 << 20;  // a label must be exact in a float, and a group fit in memory

bool fits_in_lanes(const Network& net) {
  const Program& program = *net.program;
  const auto is_dense = [&](const Op& op) {
    return is_a<Linear>(op) && (op.index == 0 || program.values[op.input].activation != kAbsent);
  };
  return net.params <= kLargestLaneNetwork && std::ranges::all_of(program.ops, is_dense);
}

// How long the busiest thread takes over a step of all its runs.
template <class T>
double cycles_for(const CpuKernel<T>& choice, const Demand& demand, int threads) {
  const int64_t groups = divide_up<int64_t>(demand.runs, choice.kernel.lanes);
  return static_cast<double>(divide_up<int64_t>(groups, threads)) * choice.step_cycles(demand.shape, 1);
}

// Threads that would otherwise idle join a crew, if each gets enough work between meetings and the layers divide.
template <class T>
int crew_size_for(const CpuKernel<T>& tiles, const Demand& demand, int threads) {
  constexpr double kCyclesPerMemberAndLayer = 15'000;
  constexpr double kCyclesToStart = 1e6;
  const double step_cycles = tiles.step_cycles(demand.shape, 1);
  if (step_cycles * demand.blocks < kCyclesToStart) return 1;
  const double worthwhile = step_cycles / demand.shape.net.program->ops.count / kCyclesPerMemberAndLayer;
  const int64_t threads_per_run = threads / demand.runs;
  const int size = static_cast<int>(std::max(1.0, std::min(worthwhile, static_cast<double>(threads_per_run))));
  constexpr double kLeastGain = 1.15;
  return size > 1 && kLeastGain * tiles.step_cycles(demand.shape, size) < step_cycles ? size : 1;
}

class CpuBackend final : public HostBackend {
 public:
  [[nodiscard]] oe_report check(const Execution& execution) const override {
    for (const char* kernel : {"auto", "lanes", "tiles", "crew"}) {
      if (std::string_view(kernel) != execution.kernel) continue;
      return {"cpu", instruction_set_named(execution.isa).name, kernel, execution.threads, -1};
    }
    refuse("kernel is '", execution.kernel, "', but the cpu back end has only 'auto', 'lanes', 'tiles' and 'crew'");
  }

  void choose(const Demand& demand, const Execution& execution, Plan<float>& plan) const override {
    plan = plan_for<float>(demand, execution);
  }

  void choose(const Demand& demand, const Execution& execution, Plan<double>& plan) const override {
    plan = plan_for<double>(demand, execution);
  }

  oe_report choose(const Execution& execution, Kernel<float>& one_run, Derivatives<float>& derivatives) const override {
    return choose_for_one_run(execution, one_run, derivatives);
  }

  oe_report choose(const Execution& execution, Kernel<double>& one_run,
                   Derivatives<double>& derivatives) const override {
    return choose_for_one_run(execution, one_run, derivatives);
  }

 private:
  template <class T>
  oe_report choose_for_one_run(const Execution& execution, Kernel<T>& one_run, Derivatives<T>& derivatives) const {
    oe_report report = check(execution);
    const auto& kernels = std::get<CpuKernels<T>>(instruction_set_named(report.isa).kernels);
    one_run = kernels.tiles().kernel;
    derivatives = kernels.derivatives();
    report.kernel = "tiles";
    return report;
  }

  template <class T>
  [[nodiscard]] Plan<T> plan_for(const Demand& demand, const Execution& execution) const {
    oe_report report = check(execution);
    const std::string_view asked = report.kernel;
    const auto& kernels = std::get<CpuKernels<T>>(instruction_set_named(report.isa).kernels);
    const CpuKernel<T> tiles = kernels.tiles();
    const CpuKernel<T> lanes = kernels.lanes();
    const int threads = execution.threads;
    if (asked == "tiles") return {tiles.kernel, 1, report};
    if (asked == "crew") return {tiles.kernel, threads, report};
    if (demand.shape.optimizer != nullptr && has_hidden_matrices(*demand.shape.optimizer)) {
      if (asked == "lanes") refuse("kernel is 'lanes', which can't orthogonalise as Muon does; use 'auto' or 'tiles'");
    } else if (!fits_in_lanes(demand.shape.net)) {
      if (asked == "lanes")
        refuse(
            "kernel is 'lanes', which takes no embedding, only linear layers with activations between them, and at "
            "most ",
            kLargestLaneNetwork, " weights");
    } else if (asked == "lanes" || cycles_for(lanes, demand, threads) < cycles_for(tiles, demand, threads)) {
      report.kernel = "lanes";
      return {lanes.kernel, 1, report};
    }
    const int crew_size = demand.runs < threads ? crew_size_for(tiles, demand, threads) : 1;
    report.kernel = crew_size > 1 ? "crew" : "tiles";
    return {tiles.kernel, crew_size, report};
  }
};

constinit const CpuBackend kCpu;

}  // namespace

const Backend& cpu_backend() { return kCpu; }

}  // namespace oe
