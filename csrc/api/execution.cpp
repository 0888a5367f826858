#include "api/execution.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "api/boundary.h"
#include "api/self_test.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "host/machine.h"
#include "reference/reference.h"

namespace oe {
namespace {

const pid_t kLoadingProcess = getpid();

const char* or_auto(const char* choice) { return choice != nullptr && *choice != '\0' ? choice : "auto"; }

// A GPU takes some tenths of a second to start, and some microseconds for even the smallest step.
bool deserves_a_gpu(const Needs& needs, const Execution& execution) {
  constexpr double kOperationsPerCore = 1e10;
  constexpr double kOperationsPerCoreAndStep = 5e5;
  const double step = needs.runs * needs.operations_per_step / execution.threads;
  return needs.is_float32 && step >= kOperationsPerCoreAndStep && step * needs.steps >= kOperationsPerCore &&
         std::string_view(execution.kernel) == "auto" && getpid() == kLoadingProcess;
}

oe_execution or_default(const oe_execution* requested) {
  return requested != nullptr ? sized(requested, "execution") : oe_default_execution();
}

Placement on_gpu(Execution execution) {
  const Backend& gpu = cuda::backend();
  execution.device = gpu.check(execution).device;
  if (const char* fault = self_test(gpu, execution)) {
    throw Error(OE_BACKEND_UNAVAILABLE,
                join("GPU ", execution.device, " failed its self-test: the '", fault,
                     "' kernel's bits differ from the CPU's; use backend 'cpu', and report this"));
  }
  return {gpu, execution};
}

Placement on_gpu_if_possible(const Execution& execution) {
  bool has_gpu = false;
  try {
    static_cast<void>(cuda::backend().check(execution));
    has_gpu = true;
    return on_gpu(execution);
  } catch (const Error& error) {
    if (has_gpu) remember_warning(join("running on the CPU, because ", error.what()).c_str());
    return {cpu_backend(), execution};
  }
}

}  // namespace

Needs::Needs(const Network& net, int64_t run_count, int64_t step_count, int64_t batch_size, size_t number_bytes)
    : runs(static_cast<double>(run_count)),
      steps(static_cast<double>(step_count)),
      operations_per_step(6 * weight_uses(net) * static_cast<double>(batch_size)),
      is_float32(number_bytes == sizeof(float)) {}

void Needs::include(const oe_array& array, const char* name) {
  if (array.ndim == 0 || array.memory != OE_CUDA) return;
  if (device >= 0 && device != array.device) {
    refuse(name, " is on GPU ", array.device, ", but ", array_on_device, " is on GPU ", device, "; move them to one");
  }
  device = array.device;
  array_on_device = name;
}

Execution execution_of(const oe_execution* requested) {
  const oe_execution options = or_default(requested);
  require_between(options.threads, 0, 1 << 16, "threads");
  require_between(options.device, -1, INT32_MAX, "device");
  return {or_auto(options.isa != nullptr ? options.isa : std::getenv("ORDERENGINE_ISA")),
          or_auto(options.kernel),
          options.threads != 0 ? options.threads : usable_cores(),
          {options.progress, options.progress_context},
          options.device,
          options.stream};
}

Placement place(const oe_execution* requested, const Needs& needs) {
  Execution execution = execution_of(requested);
  const std::string_view name = or_auto(or_default(requested).backend);
  if (name == "cpu" || name == "reference") {
    if (needs.device >= 0)
      refuse(needs.array_on_device, " is on a GPU, but backend is '", name, "'; use 'cuda', or move it to the host");
    if (execution.device >= 0)
      refuse("device is ", execution.device, ", but backend is '", name, "'; only 'cuda' takes a device");
    return {name == "cpu" ? cpu_backend() : reference_backend(), execution};
  }
  if (name == "triton") {
    throw Error(
        OE_BACKEND_UNAVAILABLE,
        "the triton back end serves only Python's train, evaluate, predict and gradient; use backend 'cuda' or 'cpu'");
  }
  if (name != "auto" && name != "cuda")
    refuse("backend is '", name, "', but must be 'auto', 'cpu', 'cuda', 'triton' or 'reference'");
  if (needs.device >= 0 && execution.device >= 0 && needs.device != execution.device) {
    refuse(needs.array_on_device, " is on GPU ", needs.device, ", but device is ", execution.device,
           "; leave device out");
  }
  execution.device = std::max(execution.device, needs.device);
  if (name == "cuda" || execution.device >= 0) return on_gpu(execution);
  return deserves_a_gpu(needs, execution) ? on_gpu_if_possible(execution) : Placement{cpu_backend(), execution};
}

}  // namespace oe

oe_status oe_execution_check(const oe_execution* execution, oe_report* report) {
  return oe::guarded([&] {
    const oe::Placement placement = oe::place(execution, {});
    oe::required(report, "report") = placement.backend.check(placement.execution);
  });
}
