#include "api/dataset.h"

#include <algorithm>

#include "api/settings.h"
#include "core/loss.h"

namespace oe {
namespace {

template <class T>
PerRun<T> numbers(const InputArray& array, const char* owner) {
  if constexpr (sizeof(T) == sizeof(float)) array.require_fits_float32(owner);
  return array.rows<T>();
}

PerRun<int32_t> ids(const InputArray& array, int count, const char* owner, const char* noun, bool may_skip = false) {
  const int lowest = may_skip ? -1 : 0;
  if (!array.is_within(lowest, count - 1, true)) {
    array.refuse_outside(
        lowest, count - 1, true, owner,
        join(noun, " must be a whole number from 0 to ", count - 1, may_skip ? ", or -1 to skip the position" : ""));
  }
  return array.rows<int32_t>();
}

}  // namespace

// Where the context and the outputs are equally many, integers are labels and floats are the last position's targets.
TargetForm form_of(const oe_array& y, const Network& net) {
  const bool takes_labels = net.outputs > 1 && traits_of(net.loss).takes_labels;
  const bool is_sequence = outputs_sequence(net) && y.ndim == 2;
  const bool are_floats = y.type == OE_FLOAT32 || y.type == OE_FLOAT64;
  if (takes_labels && is_sequence && y.columns == net.context && !(are_floats && y.columns == net.outputs))
    return {true, true};
  return {takes_labels && y.columns == 1, is_sequence && y.columns == outputs_per_example(net)};
}

std::string target_shapes(const Network& net, const std::string& rows) {
  const bool takes_labels = net.outputs > 1 && traits_of(net.loss).takes_labels;
  std::string shapes =
      join("(", rows, ", ", net.outputs, ") targets", takes_labels ? join(" or (", rows, ",) labels") : "");
  if (!outputs_sequence(net)) return shapes;
  return join("(", rows, ", ", takes_labels ? net.context : outputs_per_example(net),
              takes_labels ? ") labels" : ") targets", " for every position, or for the last ", shapes);
}

void require_learnable_loss(const Network& net) {
  if (!is_softmax(net.loss) || net.outputs > 1) return;
  refuse(
      "the network has one output, on which the loss 'cross_entropy' is always 0; use the loss "
      "'binary_cross_entropy' for two classes or 'mse' for numbers, or give it an output for each class");
}

PerRun<double> checked_smoothing(oe_values shares, Loss loss, RunCount& runs) {
  const PerRun<double> checked = checked_values(shares, "label_smoothing", kUpToOne, runs);
  if (std::all_of(shares.data, shares.data + shares.count, [](double share) { return share == 0; })) return {};
  if (is_softmax(loss)) return checked;
  const char* name = traits_of(loss).name;
  refuse("label_smoothing needs the loss 'cross_entropy', but ",
         name != nullptr ? join("the network's is '", name, "'") : "an output_gradient was given");
}

}  // namespace oe

oe_dataset::oe_dataset(const oe_array& inputs, const oe_array* targets) : x(inputs, "x") {
  using namespace oe;
  if (inputs.rows == 0) refuse("x has no examples, but needs at least one");
  if (inputs.ndim != 2 || inputs.columns == 0) {
    refuse("x has shape ", shape_of(inputs), ", but must be (examples, features) or (examples, context)");
  }
  x.require_finite();
  if (targets == nullptr || targets->ndim == 0) return;
  y.emplace(*targets, "y");
  if (targets->rows != inputs.rows) refuse("y has ", targets->rows, " examples, but x has ", inputs.rows);
  y->require_finite();
}

void oe_dataset::include_in(oe::Needs& needs) const {
  needs.include(x.array(), "x");
  if (y) needs.include(y->array(), "y");
}

bool oe_dataset::has_accuracy(const oe::Network& net) const {
  return oe::traits_of(net.loss).takes_probabilities || has_labels(net);
}

template <class T>
oe::Data<T> oe_dataset::inputs_for(const oe::Network& net, const char* owner) const {
  using namespace oe;
  Data<T> data{};
  data.count = data.scored = x.array().rows;
  const bool embeds = net.vocabulary != 0;
  const int columns = embeds ? net.context : net.inputs;
  if (x.array().columns != columns) {
    refuse(owner, "x has shape ", shape_of(x.array()), ", but the network reads ", columns,
           embeds ? " tokens" : " features", " an example");
  }
  if (embeds) {
    const PerRun<int32_t> tokens = ids(x, net.vocabulary, owner, "a token id");
    data.tokens = tokens.data;
    data.x_stride = tokens.stride;
  } else {
    const PerRun<T> features = numbers<T>(x, owner);
    data.features = features.data;
    data.x_stride = features.stride;
  }
  return data;
}

template <class T>
oe::Data<T> oe_dataset::examples_for(const oe::Network& net, const char* owner) const {
  using namespace oe;
  Data<T> data = inputs_for<T>(net, owner);
  if (!y) refuse(owner, "y is missing, but a loss needs labels or targets");
  require_learnable_loss(net);
  const TargetForm form = form_of(y->array(), net);
  if (form.for_each_position) {
    require_on_host(y->array(), "y for each position");
    data.position_stride = form.are_labels ? 1 : net.outputs;
    data.scored = data.count * net.context;
  }
  if (form.are_labels) {
    const PerRun<int32_t> labels = ids(*y, net.outputs, owner, "a label", form.for_each_position);
    data.labels = labels.data;
    data.y_stride = labels.stride;
    if (!y->is_within(0, net.outputs, true)) {
      data.scored = 0;
      for (int64_t example = 0; example < data.count; ++example) data.scored += count_scored(net, data, &example, 1);
    }
    return data;
  }
  if (y->array().columns != net.outputs && !form.for_each_position) {
    refuse(owner, "y has shape ", shape_of(y->array()), ", but the network needs ",
           target_shapes(net, join(data.count)));
  }
  if (traits_of(net.loss).takes_probabilities && !y->is_within(0, 1, false)) {
    y->refuse_outside(0, 1, false, owner, "this loss takes probabilities from 0 to 1 as targets");
  }
  const PerRun<T> targets = numbers<T>(*y, owner);
  data.targets = targets.data;
  data.y_stride = targets.stride;
  return data;
}

template oe::Data<float> oe_dataset::inputs_for(const oe::Network&, const char*) const;
template oe::Data<double> oe_dataset::inputs_for(const oe::Network&, const char*) const;
template oe::Data<float> oe_dataset::examples_for(const oe::Network&, const char*) const;
template oe::Data<double> oe_dataset::examples_for(const oe::Network&, const char*) const;

oe_status oe_dataset_create(const oe_array* x, const oe_array* y, oe_dataset** data) {
  return oe::guarded([&] {
    oe_dataset*& result = oe::required(data, "data");
    const oe::Phases phases(oe::Phase::kValidation, 0);
    result = new oe_dataset(oe::required(x, "x"), y);
  });
}

void oe_dataset_destroy(oe_dataset* data) { delete data; }

oe_status oe_has_accuracy(const oe_net* net, const oe_dataset* data, int32_t* has_accuracy) {
  return oe::guarded([&] {
    const bool answer = oe::required(data, "data").has_accuracy(oe::required(net, "net").network);
    oe::required(has_accuracy, "has_accuracy") = answer ? 1 : 0;
  });
}
