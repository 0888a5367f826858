#include <pybind11/stl.h>

#include <optional>

#include "bindings/state.h"

namespace oe::bindings {
namespace {

// Makes the outputs that the job has, and None in place of the others, in the order of oe_train_outputs.
py::list allocate_outputs(const oe_train_options& job, const oe_array& weights, bool has_snapshots,
                          const py::object& gpu_allocator, oe_train_outputs& out) {
  oe_train_shape shape{};
  check(oe_train_check(&job, &shape));
  const py::ssize_t runs = shape.runs;
  const py::ssize_t params = weights.columns;
  const double copies = gpu_allocator.is_none() ? 2.0 + shape.moments + static_cast<double>(job.snapshot_count) : 0;
  const double curves = job.held_out != nullptr ? 3 : 1;
  const double bytes_per_run = copies * static_cast<double>(params) * (weights.type == OE_FLOAT32 ? 4 : 8) +
                               8 * (2 + curves * static_cast<double>(job.record_count));
  check(oe_memory_check(static_cast<double>(runs) * bytes_per_run, "the results"));

  py::list arrays;
  const auto add = [&]<class T>(T*& pointer, bool wanted, const std::vector<py::ssize_t>& extents) {
    if (!wanted) return arrays.append(py::none());
    if constexpr (std::is_void_v<T>) {
      const Output output = allocate_numbers(weights.type, extents, "the results", gpu_allocator);
      pointer = output.data;
      arrays.append(output.array);
    } else {
      Vector<T> array(extents);
      pointer = array.mutable_data();
      arrays.append(array);
    }
  };
  add(out.weights, true, {runs, params});
  add(out.deltas, true, {runs, params});
  add(out.first_moment, shape.moments >= 1, {runs, params});
  add(out.second_moment, shape.moments >= 2, {runs, params});
  add(out.steps_taken, true, {runs});
  add(out.diverged_at, true, {runs});
  add(out.loss, true, {runs, job.record_count});
  add(out.held_out_loss, job.held_out != nullptr, {runs, job.record_count});
  add(out.held_out_accuracy, shape.has_held_out_accuracy != 0, {runs, job.record_count});
  add(out.snapshots, has_snapshots, {runs, job.snapshot_count, params});
  return arrays;
}

oe_train_options options_of(const Net& net, const Dataset& data, const Orders& orders, const Optimizer& optimizer,
                            int64_t batch_size, int64_t start, int64_t stop, const Start& from,
                            const Vector<int64_t>& records, const std::optional<Vector<int64_t>>& snapshots,
                            const Dataset* held_out, const Seeds& dropout_seeds) {
  oe_train_options job = oe_default_train_options();
  job.net = net.pointer.get();
  job.data = data.pointer.get();
  job.orders = orders.pointer.get();
  job.optimizer = &optimizer.options;
  job.batch_size = batch_size;
  job.start_step = start;
  job.stop_step = stop;
  job.init = from.init();
  job.state = from.state();
  job.record_steps = records.data();
  job.record_count = records.size();
  job.snapshot_steps = snapshots ? snapshots->data() : nullptr;
  job.snapshot_count = snapshots ? snapshots->size() : 0;
  job.held_out = held_out != nullptr ? held_out->pointer.get() : nullptr;
  set_dropout_seeds(job, dropout_seeds);
  return job;
}

py::tuple check_training(const Net& net, const Dataset& data, const Orders& orders, const Optimizer& optimizer,
                         int64_t batch_size, int64_t start, int64_t stop, const py::object& init,
                         const Vector<int64_t>& records, const std::optional<Vector<int64_t>>& snapshots,
                         const Dataset* held_out, const Seeds& dropout_seeds) {
  const Start from(init);
  const oe_train_options job = options_of(net, data, orders, optimizer, batch_size, start, stop, from, records,
                                          snapshots, held_out, dropout_seeds);
  oe_train_shape shape{};
  check(oe_train_check(&job, &shape));
  return py::make_tuple(shape.runs, shape.moments, shape.has_held_out_accuracy != 0, shape.batch_size);
}

py::tuple train(const Net& net, const Dataset& data, const Orders& orders, const Optimizer& optimizer,
                int64_t batch_size, int64_t start, int64_t stop, const py::object& init, const Vector<int64_t>& records,
                const std::optional<Vector<int64_t>>& snapshots, const Dataset* held_out, const Seeds& dropout_seeds,
                const py::object& gpu_allocator, const Execution& execution) {
  const Start from(init);
  const oe_train_options job = options_of(net, data, orders, optimizer, batch_size, start, stop, from, records,
                                          snapshots, held_out, dropout_seeds);
  oe_train_outputs out = oe_default_train_outputs();
  const py::list arrays = allocate_outputs(job, from.weights(), snapshots.has_value(), gpu_allocator, out);
  execution.run([&](const oe_execution* options) { return oe_train(&job, options, &out); });
  const auto& [validation, packing, training, evaluation, copies, total, operations] = out.timings;
  return py::make_tuple(arrays, to_tuple(out.report),
                        py::make_tuple(validation, packing, training, evaluation, copies, total, operations));
}

}  // namespace

void bind_training(py::module_& module) {
  module.def("check_training", check_training);
  module.def("train", train);
}

}  // namespace oe::bindings
