#include "cuda/backend.h"

#include "core/error.h"
#include "cuda/jobs.h"
#include "cuda/launcher.h"

namespace oe::cuda {
namespace {

[[noreturn]] void refuse_float64() {
  refuse("dtype is float64, but the cuda back end computes in float32; use dtype 'float32' or backend 'cpu'");
}

class CudaBackend final : public Backend {
 public:
  [[nodiscard]] oe_report check(const Execution& execution) const override {
    const Variant* forced = forced_variant(execution.kernel);
    return report_of(forced != nullptr ? kVariantNames[static_cast<int>(*forced)] : "auto",
                     CurrentDevice(execution.device).number());
  }

  [[nodiscard]] Trained train(const TrainJob<float>& job, const Execution& execution) const override {
    return run_training(job, execution);
  }

  [[nodiscard]] Trained train(const TrainJob<double>& /*job*/, const Execution& /*execution*/) const override {
    refuse_float64();
  }

  [[nodiscard]] std::unique_ptr<Ensemble<float>> ensemble(const EnsembleJob<float>& job,
                                                          const Execution& execution) const override {
    return make_ensemble(job, execution);
  }

  [[nodiscard]] std::unique_ptr<Ensemble<double>> ensemble(const EnsembleJob<double>& /*job*/,
                                                           const Execution& /*execution*/) const override {
    refuse_float64();
  }

  void hvp(const HvpJob<float>& job, const Execution& execution) const override { run_hvp(job, execution); }
  void hvp(const HvpJob<double>& /*job*/, const Execution& /*execution*/) const override { refuse_float64(); }

  [[nodiscard]] oe_report influence(const InfluenceJob<float>& job, const Execution& execution) const override {
    return run_influence(job, execution);
  }

  [[nodiscard]] oe_report influence(const InfluenceJob<double>& /*job*/,
                                    const Execution& /*execution*/) const override {
    refuse_float64();
  }

  void query(const QueryJob<float>& job, const Execution& execution) const override { run_query(job, execution); }
  void query(const QueryJob<double>& /*job*/, const Execution& /*execution*/) const override { refuse_float64(); }
};

constinit const CudaBackend kCuda;

void require_held(const CurrentDevice& device, const oe_array& array) {
  if (!device.holds(array.data)) refuse("an array is marked as OE_CUDA, but its data is in host memory");
}

}  // namespace

const Backend& backend() { return kCuda; }

void* allocate_on(int device, size_t bytes) {
  const CurrentDevice current(device);
  return allocate_plain(greater<size_t>(bytes, 1));
}

void free_on(int device, void* memory) noexcept {
  try {
    const CurrentDevice current(device);
    wait_for_device(device);
    check(cudaFree(memory), "freeing memory");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): in a forked child, or at exit, it is gone already
  }
}

void copy_on(int device, void* to, const void* from, size_t bytes) {
  const CurrentDevice current(device);
  copy(to, from, bytes, nullptr);
}

ArraySummary summarize(const oe_array& array) {
  constexpr int64_t kMostWarps = 4096;
  const CurrentDevice current(array.device);
  require_held(current, array);
  wait_for_device(array.device);
  const int64_t warps = lesser(kMostWarps, divide_up<int64_t>(array.rows * array.columns, 4096));
  DeviceMemory memory(nullptr);
  auto* partial = memory.take<Extremes>(warps);
  launch(Summarize{array, partial}, warps, nullptr);
  std::vector<Extremes> found(static_cast<size_t>(warps));
  copy(found.data(), partial, found.size() * sizeof(Extremes), nullptr);
  ArraySummary total{infinity<double>(), -infinity<double>(), true};
  for (const Extremes& part : found) {
    total = {lesser(total.lowest, part.lowest), greater(total.highest, part.highest),
             total.whole && part.fractional == 0};
  }
  return total;
}

void convert(const oe_array& from, const int64_t* rows, const oe_array& to) {
  const CurrentDevice current(from.device);
  require_held(current, from);
  require_held(current, to);
  wait_for_device(from.device);
  DeviceMemory memory(nullptr);
  auto* chosen = memory.take<int64_t>(rows != nullptr ? to.rows : 0);
  if (rows != nullptr) copy(chosen, rows, static_cast<size_t>(to.rows) * sizeof(int64_t), nullptr);
  launch(Convert{from, chosen, to}, nullptr);
  check(cudaStreamSynchronize(nullptr), "converting an array");
}

void queue_conversion(const oe_array& from, const oe_array& to, void* stream) {
  const CurrentDevice current(to.device);
  require_held(current, from);
  launch(Convert{from, nullptr, to}, static_cast<cudaStream_t>(stream));
}

}  // namespace oe::cuda
