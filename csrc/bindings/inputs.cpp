// Networks, data sets and orders.
#include <pybind11/stl.h>

#include <deque>

#include "bindings/support.h"

namespace oe::bindings {
namespace {

Net make_net(const std::vector<int64_t>& widths, const std::string& activation, const std::string& loss, bool bias,
             int64_t vocabulary, int64_t embedding_dim) {
  oe_net_options options = oe_default_net_options();
  options.widths = widths.data();
  options.width_count = static_cast<int64_t>(widths.size());
  options.activation = activation.c_str();
  options.loss = loss.c_str();
  options.bias = bias ? 1 : 0;
  options.vocabulary = vocabulary;
  options.embedding_dim = embedding_dim;
  oe_net* net = nullptr;
  check(oe_net_create(&options, &net));
  return {py::none(), decltype(Net::pointer)(net)};
}

// Each dictionary has some of the fields of oe_layer.
Net make_layered_net(const std::vector<py::dict>& descriptions, const std::string& loss) {
  std::deque<std::string> names;
  std::vector<oe_layer> layers;
  for (const py::dict& description : descriptions) {
    oe_layer& layer = layers.emplace_back(oe_default_layer(nullptr));
    const auto take = [&]<class Field>(const char* name, Field& field) {
      if (!description.contains(name)) return;
      if constexpr (std::is_pointer_v<Field>) {
        field = names.emplace_back(description[name].cast<std::string>()).c_str();
      } else {
        field = description[name].cast<Field>();
      }
    };
    take("kind", layer.kind);
    take("inputs", layer.inputs);
    take("outputs", layer.outputs);
    take("context", layer.context);
    take("heads", layer.heads);
    take("layers", layer.layers);
    take("activation", layer.activation);
    take("eps", layer.eps);
    take("p", layer.p);
    take("bias", layer.bias);
    take("causal", layer.causal);
  }
  oe_net* net = nullptr;
  check(oe_net_create_from_layers(layers.data(), std::ssize(layers), loss.c_str(), &net));
  return {py::none(), decltype(Net::pointer)(net)};
}

// The fields of oe_net_shape, with a (name, rows, columns) for each tensor.
py::tuple describe_net(const Net& net) {
  const oe_net_shape shape = shape_of(net);
  py::list tensors;
  for (int64_t index = 0; index < shape.tensors; ++index) {
    oe_tensor tensor{};
    check(oe_net_tensor(net.pointer.get(), index, &tensor));
    tensors.append(py::make_tuple(tensor.name, tensor.rows, tensor.columns));
  }
  return py::make_tuple(shape.features, shape.vocabulary, shape.context, shape.outputs, tensors,
                        shape.outputs_sequence != 0, shape.has_dropout != 0, shape.beyond_mlp);
}

py::list operations_of(const Net& net, int64_t context) {
  py::list all;
  for (int64_t index = 0; index < oe_net_operations(net.pointer.get()); ++index) {
    oe_operation op = oe_default_operation();
    check(oe_net_operation(net.pointer.get(), context, index, &op));
    all.append(py::make_tuple(op.kind, op.layer, op.input, op.output, op.skip, op.weight, op.bias, op.width, op.heads,
                              op.activation, op.folded_activation, op.eps, op.p, op.operations, op.per_position != 0,
                              op.passes_back != 0, op.causal != 0));
  }
  return all;
}

py::array init_weights(const Net& net, const std::string& scheme, const Vector<uint64_t>& seeds,
                       const Execution& execution) {
  const py::ssize_t count = seeds.size();
  py::array weights = allocate(py::dtype::of<float>(), {count, oe_net_params(net.pointer.get())}, "the weights");
  auto* out = static_cast<float*>(weights.mutable_data());
  const uint64_t* values = seeds.data();
  execution.run([&](const oe_execution* options) {
    return oe_net_init_by(net.pointer.get(), scheme.c_str(), values, count, options, out);
  });
  return weights;
}

Dataset make_dataset(const py::object& x, const py::object& y) {
  const oe_array inputs = view(x);
  const oe_array targets = view(y);
  oe_dataset* data = nullptr;
  check(oe_dataset_create(&inputs, y.is_none() ? nullptr : &targets, &data));
  return {py::make_tuple(x, y), decltype(Dataset::pointer)(data)};
}

// Reads an orderengine._order_parts.Part, whose arrays already have the right types.
oe_order_part read_part(py::handle source) {
  oe_order_part part = oe_default_order_part();
  part.kind = source.attr("kind").cast<int32_t>();
  part.indices = view(source.attr("indices"));
  const oe_array sizes = view(source.attr("sizes"));
  part.book_sizes = static_cast<const int64_t*>(sizes.data);
  part.book_count = sizes.rows;
  part.sequence = view(source.attr("sequence"));
  part.padded_as = view(source.attr("padded_as"));
  part.block_length = source.attr("block_length").cast<int64_t>();
  part.epochs = source.attr("epochs").cast<int64_t>();
  part.first_epoch = source.attr("first_epoch").cast<int64_t>();
  part.shuffle = source.attr("shuffle").cast<int32_t>();
  part.draws = source.attr("draws").cast<int64_t>();
  const oe_array seeds = view(source.attr("seeds"));
  part.seeds = static_cast<const uint64_t*>(seeds.data);
  part.seed_count = seeds.rows;
  part.left_out = view(source.attr("left_out"));
  part.left_out_ranks = view(source.attr("left_out_ranks"));
  const oe_array rank_seeds = view(source.attr("rank_seeds"));
  part.rank_seeds = static_cast<const uint64_t*>(rank_seeds.data);
  part.rank_seed_count = rank_seeds.rows;
  return part;
}

Orders make_orders(const py::tuple& sources) {
  std::vector<oe_order_part> parts;
  for (const py::handle source : sources) parts.push_back(read_part(source));
  oe_orders* orders = nullptr;
  check(oe_orders_create(parts.data(), static_cast<int64_t>(parts.size()), &orders));
  return {sources, decltype(Orders::pointer)(orders)};
}

int64_t count_steps(const Orders& orders, int64_t batch_size) {
  int64_t steps = 0;
  check(oe_orders_steps(orders.pointer.get(), batch_size, &steps));
  return steps;
}

py::array count_non_empty_steps(const Orders& orders, int64_t batch_size) {
  py::array counts = allocate(py::dtype::of<int64_t>(), {oe_orders_runs(orders.pointer.get())}, "the counts of steps");
  auto* out = static_cast<int64_t*>(counts.mutable_data());
  without_gil([&] { return oe_orders_non_empty_steps(orders.pointer.get(), batch_size, out); });
  return counts;
}

void window_on_gpu(const Orders& orders, int64_t batch_size, int64_t first_run, int64_t runs, int64_t start,
                   int64_t stop, const Execution& execution, uintptr_t address) {
  execution.run([&](const oe_execution* options) {
    return oe_orders_window_on_gpu(orders.pointer.get(), batch_size, first_run, runs, start, stop, options,
                                   static_cast<int64_t*>(pointer_to(address)));
  });
}

py::array window(const Orders& orders, int64_t batch_size, int64_t first_run, int64_t runs, int64_t start, int64_t stop,
                 const Execution& execution) {
  py::array indices = allocate(py::dtype::of<int64_t>(), {runs, stop - start, batch_size}, "the orders' array");
  auto* out = static_cast<int64_t*>(indices.mutable_data());
  execution.run([&](const oe_execution* options) {
    return oe_orders_window(orders.pointer.get(), batch_size, first_run, runs, start, stop, options, out);
  });
  return indices.reshape({runs, (stop - start) * batch_size});
}

py::array expand(const Orders& orders, int64_t batch_size, const Execution& execution) {
  return window(orders, batch_size, 0, oe_orders_runs(orders.pointer.get()), 0, count_steps(orders, batch_size),
                execution);
}

}  // namespace

void bind_inputs(py::module_& module) {
  py::class_<Net>(module, "Net")
      .def(py::init(&make_net))
      .def_static("from_layers", make_layered_net)
      .def("describe", describe_net)
      .def("operations", operations_of)
      .def_property_readonly("params", [](const Net& net) { return oe_net_params(net.pointer.get()); })
      .def("init", init_weights);
  py::class_<Dataset>(module, "Dataset").def(py::init(&make_dataset));
  py::class_<Orders>(module, "Orders")
      .def(py::init(&make_orders))
      .def_property_readonly("runs", [](const Orders& orders) { return oe_orders_runs(orders.pointer.get()); })
      .def("steps", count_steps)
      .def("window_on_gpu", window_on_gpu)
      .def("non_empty_steps", count_non_empty_steps)
      .def("window", window)
      .def("expand", expand);
}

}  // namespace oe::bindings
