// evaluate, predict and gradient.
#include "bindings/support.h"

namespace oe::bindings {
namespace {

bool has_accuracy(const Net& net, const Dataset& data) {
  int32_t answer = 0;
  check(oe_has_accuracy(net.pointer.get(), data.pointer.get(), &answer));
  return answer != 0;
}

py::tuple evaluate(const Net& net, const py::object& weights, const Dataset& data, const Execution& execution) {
  const oe_array rows = view(weights);
  const bool has_classes = has_accuracy(net, data);
  check(oe_memory_check(static_cast<double>(rows.rows) * 2 * sizeof(double), "the scores"));
  Vector<double> loss(rows.rows);
  Vector<double> accuracy(rows.rows);
  double* loss_out = loss.mutable_data();
  double* accuracy_out = has_classes ? accuracy.mutable_data() : nullptr;
  execution.run([&](const oe_execution* options) {
    return oe_evaluate(net.pointer.get(), &rows, data.pointer.get(), options, loss_out, accuracy_out);
  });
  return py::make_tuple(loss, has_classes ? py::object(accuracy) : py::none());
}

py::array evaluate_each(const Net& net, const py::object& weights, const Dataset& data, py::ssize_t examples,
                        const Execution& execution) {
  const oe_array rows = view(weights);
  py::array losses = allocate(py::dtype::of<double>(), {rows.rows, examples}, "the examples' losses");
  auto* out = static_cast<double*>(losses.mutable_data());
  execution.run([&](const oe_execution* options) {
    return oe_evaluate_each(net.pointer.get(), &rows, data.pointer.get(), options, out);
  });
  return losses;
}

py::object fill(decltype(oe_predict) query, const Output& values, const Net& net, const oe_array& weights,
                const Dataset& data, const Execution& execution) {
  execution.run([&](const oe_execution* options) {
    return query(net.pointer.get(), &weights, data.pointer.get(), options, values.data);
  });
  return values.array;
}

py::object predict(const Net& net, const py::object& weights, const Dataset& data, py::ssize_t examples,
                   py::ssize_t columns, const py::object& gpu_allocator, const Execution& execution) {
  const oe_array rows = view(weights);
  return fill(oe_predict,
              allocate_numbers(rows.type, prediction_shape(shape_of(net), rows.rows, examples, columns),
                               "the predictions", gpu_allocator),
              net, rows, data, execution);
}

py::object gradient(const Net& net, const py::object& weights, const Dataset& data, const py::object& gpu_allocator,
                    const Execution& execution) {
  const oe_array rows = view(weights);
  const py::ssize_t params = oe_net_params(net.pointer.get());
  return fill(oe_gradient, allocate_numbers(rows.type, {rows.rows, params}, "the gradients", gpu_allocator), net, rows,
              data, execution);
}

py::object hvp(const Net& net, const py::object& weights, const Dataset& data, const py::object& vectors,
               const Execution& execution) {
  const oe_array at = view(weights);
  const oe_array along = view(vectors);
  const Output out = allocate_numbers(at.type, {std::max(at.rows, along.rows), oe_net_params(net.pointer.get())},
                                      "the products", py::none());
  execution.run([&](const oe_execution* options) {
    return oe_hvp(net.pointer.get(), &at, data.pointer.get(), &along, options, out.data);
  });
  return out.array;
}

py::object norms(const py::object& values) {
  const oe_array rows = view(values);
  const Output out = allocate_numbers(OE_FLOAT64, {rows.rows}, "the norms", py::none());
  without_gil([&] { return oe_norms(&rows, static_cast<double*>(out.data)); });
  return out.array;
}

// Returns whether accuracy means something.
bool check_query(const Net& net, const py::object& weights, const Dataset& data, bool needs_targets) {
  const oe_array rows = view(weights);
  check(oe_query_check(net.pointer.get(), &rows, data.pointer.get(), needs_targets ? 1 : 0));
  return has_accuracy(net, data);
}

}  // namespace

void bind_queries(py::module_& module) {
  module.def("check_query", check_query);
  module.def("has_accuracy", has_accuracy);
  module.def("hvp", hvp);
  module.def("norms", norms);
  module.def("evaluate", evaluate);
  module.def("evaluate_each", evaluate_each);
  module.def("predict", predict);
  module.def("gradient", gradient);
}

}  // namespace oe::bindings
