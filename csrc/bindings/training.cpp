#include <pybind11/stl.h>

#include "bindings/state.h"

namespace oe::bindings {
namespace {

// A view of an orderengine._train.JobParts, whose arrays already have the right types.
class Job {
 public:
  explicit Job(py::handle parts) : start_(parts.attr("init")), has_snapshots_(!parts.attr("snapshots").is_none()) {
    const auto integer = [&](const char* name) { return parts.attr(name).cast<int64_t>(); };
    const auto take_vector = [&]<class T>(const char* name, const T*& data, int64_t& count) {
      const oe_array array = view(parts.attr(name));
      data = static_cast<const T*>(array.data);
      count = array.rows;
    };
    options_.net = parts.attr("net").cast<const Net&>().pointer.get();
    options_.data = parts.attr("data").cast<const Dataset&>().pointer.get();
    options_.orders = parts.attr("orders").cast<const Orders&>().pointer.get();
    options_.optimizer = &parts.attr("optimizer").cast<const Optimizer&>().options;
    options_.batch_size = integer("batch_size");
    options_.start_step = integer("start");
    options_.stop_step = integer("stop");
    options_.init = start_.init();
    options_.state = start_.state();
    take_vector("records", options_.record_steps, options_.record_count);
    take_vector("snapshots", options_.snapshot_steps, options_.snapshot_count);
    take_vector("dropout_seeds", options_.dropout_seeds, options_.dropout_seed_count);
    for (const py::handle set : parts.attr("held_out")) held_out_.push_back(set.cast<const Dataset&>().pointer.get());
    options_.held_out = held_out_.size() == 1 ? held_out_[0] : nullptr;
    options_.held_out_sets = held_out_.data();
    options_.held_out_set_count = held_out_.size() > 1 ? std::ssize(held_out_) : 0;
    options_.label_smoothing = values_of(parts.attr("label_smoothing"));
    options_.example_weights = view(parts.attr("example_weights"));
    options_.patience = values_of(parts.attr("patience"));
    options_.stop_at_loss = values_of(parts.attr("stop_at_loss"));
    options_.unjudged_records = integer("unjudged_records");
    check(oe_train_check(&options_, &shape_));
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  [[nodiscard]] const oe_train_options& options() const { return options_; }
  [[nodiscard]] const oe_train_shape& shape() const { return shape_; }

  // Makes the outputs that the job has, and None in place of the others, under their names in oe_train_outputs.
  py::dict allocate_outputs(const py::object& gpu_allocator, oe_train_outputs& out) const {
    const oe_array& weights = start_.weights();
    const py::ssize_t runs = shape_.runs;
    const py::ssize_t params = weights.columns;
    const py::ssize_t records = options_.record_count;
    const py::ssize_t sets = std::ssize(held_out_);
    const oe_state* state = options_.state;
    const bool has_best = options_.patience.count != 0 || (state != nullptr && state->best_weights.ndim != 0);
    const bool has_watch =
        has_best || options_.stop_at_loss.count != 0 || (state != nullptr && state->watch != nullptr);
    const double copies = 2.0 + shape_.moments + static_cast<double>(options_.snapshot_count) + (has_best ? 1 : 0);
    const double row_bytes = static_cast<double>(params) * (weights.type == OE_FLOAT32 ? 4 : 8);
    const double numbers = 2 + static_cast<double>(1 + 2 * sets) * static_cast<double>(records);
    check(oe_memory_check(
        static_cast<double>(runs) * ((gpu_allocator.is_none() ? copies * row_bytes : 0) + 8 * numbers), "the results"));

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
    add("first_moment", out.first_moment, shape_.moments >= 1, {runs, params});
    add("second_moment", out.second_moment, shape_.moments >= 2, {runs, params});
    add("third_moment", out.third_moment, shape_.moments >= 3, {runs, params});
    add("steps_taken", out.steps_taken, true, {runs});
    add("diverged_at", out.diverged_at, true, {runs});
    add("watch", out.watch, has_watch, {runs, kWordsPerWatch});
    add("best_weights", out.best_weights, has_best, {runs, params});
    add("loss", out.loss, true, {runs, records});
    add("held_out_loss", out.held_out_loss, sets != 0, {runs, records, sets});
    add("held_out_accuracy", out.held_out_accuracy, shape_.has_held_out_accuracy != 0, {runs, records, sets});
    add("snapshots", out.snapshots, has_snapshots_, {runs, options_.snapshot_count, params});
    return arrays;
  }

 private:
  Start start_;
  bool has_snapshots_;
  std::vector<const oe_dataset*> held_out_;
  oe_train_options options_ = oe_default_train_options();
  oe_train_shape shape_{};
};

py::tuple check_training(const py::tuple& parts) {
  const oe_train_shape shape = Job(parts).shape();
  return py::make_tuple(shape.runs, shape.moments, shape.has_held_out_accuracy != 0, shape.batch_size);
}

py::tuple train(const py::tuple& parts, const py::object& gpu_allocator, const Execution& execution) {
  const Job job(parts);
  oe_train_outputs out = oe_default_train_outputs();
  const py::dict arrays = job.allocate_outputs(gpu_allocator, out);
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
