// influence, and the arrays that it fills.
#include "bindings/job.h"

namespace oe::bindings {
namespace {

std::vector<const oe_dataset*> handles_of(const py::tuple& sets) {
  std::vector<const oe_dataset*> handles;
  for (const py::handle set : sets) handles.push_back(set.cast<const Dataset&>().pointer.get());
  return handles;
}

// The arrays of oe_influence_outputs in its order, with an axis of slots within each step; and then the report.
py::tuple influence(const py::tuple& record, const py::tuple& target_sets, const py::tuple& probe_sets,
                    py::ssize_t examples, double memory, const Execution& execution) {
  const Job job(record);
  const auto targets = handles_of(target_sets);
  const auto probes = handles_of(probe_sets);
  const oe_influence_options options{sizeof(options), &job.options(),     targets.data(), std::ssize(targets),
                                     probes.data(),   std::ssize(probes), memory};
  const py::ssize_t runs = job.shape().runs;
  const py::ssize_t batch_size = job.shape().batch_size;
  const py::ssize_t steps = job.options().stop_step - job.options().start_step;
  const oe_array& weights = job.weights();
  const double numbers = 1 + static_cast<double>(examples) +
                         static_cast<double>(steps) * static_cast<double>(batch_size + 1 + options.probe_count);
  const double row_bytes = 8 * numbers + static_cast<double>(weights.columns) * (weights.type == OE_FLOAT32 ? 4 : 8);
  check(oe_memory_check(static_cast<double>(runs) * static_cast<double>(targets.size()) * row_bytes, "the influences"));

  py::list arrays;
  const auto add = [&]<class T>(T*& pointer, std::vector<py::ssize_t> extents) {
    extents.insert(extents.begin(), {runs, options.target_count});
    py::array array(std::is_void_v<T> ? float_type(weights.type) : py::dtype::of<double>(), extents);
    pointer = static_cast<T*>(array.mutable_data());
    arrays.append(array);
  };
  oe_influence_outputs out = oe_default_influence_outputs();
  add(out.value, {});
  add(out.by_example, {examples});
  add(out.by_slot, {steps, batch_size});
  add(out.by_rate, {steps});
  add(out.by_init, {weights.columns});
  add(out.by_probe, {options.probe_count, steps});
  execution.run([&](const oe_execution* where) { return oe_influence(&options, where, &out); });
  return py::make_tuple(arrays, to_tuple(out.report));
}

}  // namespace

void bind_influence(py::module_& module) { module.def("influence", influence); }

}  // namespace oe::bindings
