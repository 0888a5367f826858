#include "api/batch.h"

#include <algorithm>
#include <limits>

#include "api/dataset.h"
#include "api/settings.h"
#include "core/losses.h"
#include "host/machine.h"

namespace oe {
namespace {

template <class T>
constexpr double kLargest = std::numeric_limits<T>::max();

template <class Stored, class Given>
bool fits(Given element, const Bounds& bounds) {
  using Wide = std::conditional_t<std::is_same_v<Given, float> && std::is_same_v<Stored, float>, float, double>;
  const auto value = static_cast<Wide>(element);
  // NOLINTNEXTLINE(readability-implicit-bool-conversion): without a branch the caller's loop is vectorised
  const bool is_within = (value >= static_cast<Wide>(bounds.lowest)) & (value <= static_cast<Wide>(bounds.highest));
  return is_within && (!std::is_integral_v<Stored> || std::is_integral_v<Given> || is_whole(value));
}

template <class Stored, class Given>
bool copy_if_all_fit(const Given* from, int64_t count, const Bounds& bounds, Stored* to) {
  int all_fit = 1;
  for (int64_t k = 0; k < count; ++k) all_fit &= fits<Stored>(from[k], bounds) ? 1 : 0;
  if (all_fit != 0) std::copy_n(from, count, to);
  return all_fit != 0;
}

}  // namespace

template <class T>
BatchReader<T>::BatchReader(const Network& net, int64_t runs, int64_t batch_size, int device, void* stream)
    : net_(net),
      runs_(runs),
      batch_size_(batch_size),
      device_(device),
      stream_(stream),
      inputs_(make_room(net.vocabulary != 0 ? net.context : net.inputs)),
      targets_(make_room(outputs_per_example(net))),
      weights_(make_room(1)) {}

template <class T>
typename BatchReader<T>::Room BatchReader<T>::make_room(int64_t columns) const {
  require_memory(
      static_cast<double>(runs_) * static_cast<double>(batch_size_) * static_cast<double>(columns) * sizeof(T),
      "a batch");
  const auto count = static_cast<size_t>(runs_ * batch_size_ * columns);
  return {std::vector<T>(count), {device_ >= 0 ? cuda::allocate_on(device_, count * sizeof(T)) : nullptr, {device_}}};
}

template <class T>
void BatchReader<T>::check_place(const oe_array& array, const char* name) const {
  check_layout(array, name);
  if (array.memory != OE_CUDA || array.device == device_) return;
  refuse(name, " is on GPU ", array.device, ", but the ensemble is on ",
         device_ >= 0 ? join("GPU ", device_) : "the CPU");
}

template <class T>
Mask BatchReader<T>::read_mask(const oe_array& mask) {
  host_mask_ = {};
  if (mask.ndim == 0) return {};
  check_place(mask, "mask");
  if (mask.type != OE_UINT8) refuse("mask must hold booleans, which from C are OE_UINT8");
  if (mask.rows != runs_ || (mask.ndim == 2 && mask.columns != examples_per_run_)) {
    refuse("mask has shape ", shape_of(mask), ", but must be booleans (", runs_, ",) or (", runs_, ", ",
           examples_per_run_, ")");
  }
  const Mask result{static_cast<const uint8_t*>(mask.data), mask.row_stride, mask.ndim - 1};
  if (mask.memory != OE_CUDA) host_mask_ = result;
  return result;
}

template <class T>
template <class Stored>
PerRun<Stored> BatchReader<T>::read_array(const oe_array& array, Bounds bounds, Room& room,
                                          Unchecked& unchecked) const {
  constexpr bool kIsId = std::is_integral_v<Stored>;
  if (array.memory == OE_CUDA) {
    unchecked = {array, bounds};
    oe_array wanted = oe_matrix(room.on_gpu.get(), kIsId ? OE_INT32 : OE_FLOAT32, array.rows, array.columns);
    if (array.type == wanted.type) return {static_cast<const Stored*>(array.data), array.row_stride};
    wanted.device = device_;
    cuda::queue_conversion(array, wanted, stream_);
    return {static_cast<const Stored*>(wanted.data), wanted.row_stride};
  }
  auto* stored = reinterpret_cast<Stored*>(room.on_host.data());
  const int64_t columns = array.columns;
  visit_array(array, [&]<class Given>(const Given* given) {
    if (array.row_stride == columns && copy_if_all_fit(given, array.rows * columns, bounds, stored)) return;
    for (int64_t row = 0; row < array.rows; ++row) {
      const Given* from = given + row * array.row_stride;
      const int64_t run = row / examples_per_run_;
      const int64_t example = row % examples_per_run_;
      if (!is_present(host_mask_, run, example) || copy_if_all_fit(from, columns, bounds, stored + row * columns))
        continue;
      const Given* bad =
          std::find_if_not(from, from + columns, [&](Given value) { return fits<Stored>(value, bounds); });
      refuse(describe_outlier(bounds, run, example, array.ndim == 2 ? bad - from : -1, join(+*bad)));
    }
  });
  return {stored, columns};
}

template <class T>
void BatchReader<T>::read_targets(const oe_batch& batch, Batch<T>& result) {
  const bool is_gradient = batch.output_gradient.ndim != 0;
  if (is_gradient == (batch.y.ndim != 0))
    refuse("a step needs either y or output_gradient, but got ", is_gradient ? "both" : "neither");
  const oe_array& y = is_gradient ? batch.output_gradient : batch.y;
  const char* name = is_gradient ? "output_gradient" : "y";
  check_place(y, name);
  if (y.rows != batch.x.rows) refuse(name, " has ", y.rows, " examples in all, but x has ", batch.x.rows);
  result.loss = is_gradient ? kLossOf<CallersLoss> : net_.loss;
  if (!is_gradient) require_learnable_loss(net_);
  Network scoring = net_;
  scoring.loss = result.loss;
  const TargetForm form = form_of(y, scoring);
  if (form.for_each_position) result.data.position_stride = form.are_labels ? 1 : net_.outputs;
  if (form.are_labels) {
    const PerRun<int32_t> labels = read_array<int32_t>(
        y, {name, form.for_each_position ? -1.0 : 0.0, net_.outputs - 1.0, "a label"}, targets_, result.unchecked[1]);
    result.data.labels = labels.data;
    result.data.y_stride = labels.stride;
    return;
  }
  if (y.columns != net_.outputs && !form.for_each_position) {
    refuse(name, " has ", y.columns, " values an example, but the network has ", net_.outputs, " outputs",
           outputs_sequence(net_) ? join(" at each of ", net_.context, " positions") : "");
  }
  const bool is_unbounded = is_gradient || !traits_of(net_.loss).takes_probabilities;
  const PerRun<T> targets =
      read_array<T>(y, is_unbounded ? Bounds{name, -kLargest<T>, kLargest<T>, nullptr} : Bounds{name, 0, 1, nullptr},
                    targets_, result.unchecked[1]);
  result.data.targets = targets.data;
  result.data.y_stride = targets.stride;
}

template <class T>
void BatchReader<T>::read_objective(const oe_batch& batch, Batch<T>& result) {
  if (is_given(batch.label_smoothing)) {
    RunCount runs;
    result.objective.label_smoothing = checked_smoothing(batch.label_smoothing, result.loss, runs);
    runs.require(runs_, "label_smoothing", "the ensemble");
  }
  const oe_array& weights = batch.example_weights;
  if (weights.ndim == 0) return;
  check_place(weights, "example_weights");
  if (weights.rows != batch.x.rows || weights.columns != 1)
    refuse("example_weights has shape ", shape_of(weights), ", but x has ", batch.x.rows, " examples in all");
  const PerRun<T> rows =
      read_array<T>(weights, {"example_weights", 0, kLargest<T>, nullptr}, weights_, result.unchecked[2]);
  if (rows.stride != 1 && weights.rows > 1) refuse("example_weights is on a GPU, so it must be contiguous");
  result.objective.example_weights = {rows.data, 0};
}

template <class T>
Batch<T> BatchReader<T>::read(const oe_batch& batch) {
  const oe_array& x = batch.x;
  const bool embeds = net_.vocabulary != 0;
  const int columns = embeds ? net_.context : net_.inputs;
  check_place(x, "x");
  if (x.ndim != 2 || x.columns != columns) {
    refuse("x has ", x.columns, " values an example, but the network reads ", columns,
           embeds ? " tokens" : " features");
  }
  examples_per_run_ = x.rows / runs_;
  if (x.rows % runs_ != 0 || examples_per_run_ < 1 || examples_per_run_ > batch_size_) {
    refuse("x has ", x.rows, " examples in all, but each of the ", runs_,
           " runs must bring the same number, from 1 to the batch_size of ", batch_size_);
  }
  Batch<T> result{{}, examples_per_run_, read_mask(batch.mask), {}, {}, {}};
  result.data.count = x.rows;
  if (embeds) {
    const PerRun<int32_t> tokens =
        read_array<int32_t>(x, {"x", 0, net_.vocabulary - 1.0, "a token id"}, inputs_, result.unchecked[0]);
    result.data.tokens = tokens.data;
    result.data.x_stride = tokens.stride;
  } else {
    const PerRun<T> features =
        read_array<T>(x, {"x", -kLargest<T>, kLargest<T>, nullptr}, inputs_, result.unchecked[0]);
    result.data.features = features.data;
    result.data.x_stride = features.stride;
  }
  read_targets(batch, result);
  read_objective(batch, result);
  return result;
}

template class BatchReader<float>;
template class BatchReader<double>;

}  // namespace oe
