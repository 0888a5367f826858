#include "api/dataset.h"

#include "api/boundary.h"
#include "api/net.h"

namespace oe {
namespace {

template <class T>
PerRun<T> numbers(const InputArray& array, const char* owner) {
  if constexpr (sizeof(T) == sizeof(float)) array.require_fits_float32(owner);
  return array.rows<T>();
}

PerRun<int32_t> ids(const InputArray& array, int count, const char* owner, const char* noun) {
  if (!array.is_within(0, count - 1, true)) {
    array.refuse_outside(0, count - 1, true, owner, join(noun, " must be a whole number from 0 to ", count - 1));
  }
  return array.rows<int32_t>();
}

}  // namespace

void require_learnable_loss(const Network& net) {
  if (net.loss != Loss::kCrossEntropy || net.outputs > 1) return;
  refuse(
      "the network has one output, on which the loss 'cross_entropy' is always 0; use the loss "
      "'binary_cross_entropy' for two classes or 'mse' for numbers, or give it an output for each class");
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

bool oe_dataset::has_accuracy(const oe::Network& net) const { return net.loss != oe::Loss::kMse || has_labels(net); }

template <class T>
oe::Data<T> oe_dataset::inputs_for(const oe::Network& net, const char* owner) const {
  using namespace oe;
  Data<T> data{};
  data.count = x.array().rows;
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
  if (has_labels(net)) {
    const PerRun<int32_t> labels = ids(*y, net.outputs, owner, "a label");
    data.labels = labels.data;
    data.y_stride = labels.stride;
    return data;
  }
  if (y->array().columns != net.outputs) {
    refuse(owner, "y has shape ", shape_of(y->array()), ", but the network needs (", data.count, ", ", net.outputs,
           ") targets", net.loss == Loss::kBinaryCrossEntropy ? "" : join(" or (", data.count, ",) labels"));
  }
  if (net.loss != Loss::kMse && !y->is_within(0, 1, false)) {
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
