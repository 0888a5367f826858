// train, and the arrays that it fills.
#include "bindings/job.h"

namespace oe::bindings {
namespace {

// Makes the outputs that the job has, and None in place of the others, under their names in oe_train_outputs.
py::dict allocate_outputs(const Job& job, const py::object& gpu_allocator, oe_train_outputs& out) {
  const oe_train_options& options = job.options();
  const oe_train_shape& shape = job.shape();
  const oe_array& weights = job.weights();
  const py::ssize_t runs = shape.runs;
  const py::ssize_t params = weights.columns;
  const py::ssize_t records = options.record_count;
  const py::ssize_t sets = job.held_out_sets();
  const oe_state* state = options.state;
  const bool has_best = options.patience.count != 0 || (state != nullptr && state->best_weights.ndim != 0);
  const bool has_watch = has_best || options.stop_at_loss.count != 0 || (state != nullptr && state->watch != nullptr);
  const double copies = 2.0 + shape.moments + static_cast<double>(options.snapshot_count) + (has_best ? 1 : 0);
  const double row_bytes = static_cast<double>(params) * (weights.type == OE_FLOAT32 ? 4 : 8);
  const double numbers = 2 + static_cast<double>(1 + 2 * sets) * static_cast<double>(records);
  check(oe_memory_check(static_cast<double>(runs) * ((gpu_allocator.is_none() ? copies * row_bytes : 0) + 8 * numbers),
                        "the results"));

  py::dict arrays;
  const auto add = [&]<class T>(const char* name, T*& pointer, bool wanted, const std::vector<py::ssize_t>& extents) {
    if (!wanted) {
      arrays[name] = py::none();
    } else if constexpr (std::is_void_v<T>) {
      const Output output = allocate_numbers(weights.type, extents, "the results", gpu_allocator);
      pointer = output.data;
      arrays[name] = output.array;
    } else {
      Vector<std::conditional_t<std::is_same_v<T, double>, double, int64_t>> array(extents);
      pointer = reinterpret_cast<T*>(array.mutable_data());
      arrays[name] = array;
    }
  };
  add("weights", out.weights, true, {runs, params});
  add("deltas", out.deltas, true, {runs, params});
  add("first_moment", out.first_moment, shape.moments >= 1, {runs, params});
  add("second_moment", out.second_moment, shape.moments >= 2, {runs, params});
  add("third_moment", out.third_moment, shape.moments >= 3, {runs, params});
  add("steps_taken", out.steps_taken, true, {runs});
  add("diverged_at", out.diverged_at, true, {runs});
  add("watch", out.watch, has_watch, {runs, kWordsPerWatch});
  add("best_weights", out.best_weights, has_best, {runs, params});
  add("loss", out.loss, true, {runs, records});
  add("held_out_loss", out.held_out_loss, sets != 0, {runs, records, sets});
  add("held_out_accuracy", out.held_out_accuracy, shape.has_held_out_accuracy != 0, {runs, records, sets});
  add("snapshots", out.snapshots, job.has_snapshots(), {runs, options.snapshot_count, params});
  return arrays;
}

py::tuple check_training(const py::tuple& record) {
  const oe_train_shape shape = Job(record).shape();
  return py::make_tuple(shape.runs, shape.moments, shape.has_held_out_accuracy != 0, shape.batch_size);
}

py::tuple train(const py::tuple& record, const py::object& gpu_allocator, const Execution& execution) {
  const Job job(record);
  oe_train_outputs out = oe_default_train_outputs();
  const py::dict arrays = allocate_outputs(job, gpu_allocator, out);
  execution.run([&](const oe_execution* options) { return oe_train(&job.options(), options, &out); });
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
