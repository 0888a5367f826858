// Ensembles. A step takes a few microseconds, so plain arrays are read here, and only others go back to Python.
#include <pybind11/stl.h>

#include <algorithm>
#include <span>

#include "bindings/state.h"

namespace oe::bindings {
namespace {

// A contiguous array on the host or a GPU, with up to three axes.
struct Plain {
  oe_array first{};  // without a shape
  int ndim = 0;
  int64_t shape[3] = {1, 1, 1};
  py::handle source;

  [[nodiscard]] bool is_given() const { return !source.is_none(); }

  // Its first `axes` axes become the rows.
  [[nodiscard]] oe_array rows(int axes) const {
    if (!is_given()) return {};
    oe_array array = first;
    array.ndim = ndim > axes ? 2 : 1;
    array.rows = axes == 2 ? shape[0] * shape[1] : shape[0];
    array.row_stride = array.columns = shape[axes];
    return array;
  }

  [[noreturn]] void refuse(const char* name, const std::string& wanted) const {
    throw py::value_error(py::str("{} has shape {}, but must be {}").format(name, source.attr("shape"), wanted));
  }
};

std::optional<Plain> as_plain(py::handle object) {
  Plain plain{.source = object};
  if (object.is_none()) return plain;
  const auto take_shape = [&](const auto& extents) {
    plain.ndim = static_cast<int>(extents.size());
    std::copy_n(extents.begin(), std::min(plain.ndim, 3), plain.shape);
  };
  std::optional<oe_type> type;
  if (Py_TYPE(object.ptr()) == py::detail::npy_api::get().PyArray_Type_) {  // a subclass may hide a mask
    const auto array = py::reinterpret_borrow<py::array>(object);
    const bool is_aligned = array.itemsize() > 0 && reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0;
    if (is_aligned && (array.flags() & py::array::c_style) != 0) type = known_type(array.dtype());
    plain.first.data = array.data();
    take_shape(std::span(array.shape(), array.ndim()));
  } else if (py::hasattr(object, "row_stride")) {
    const auto shape = object.attr("shape").cast<std::vector<int64_t>>();
    take_shape(shape);
    if (object.attr("row_stride").cast<int64_t>() != plain.shape[1] * plain.shape[2]) {
      throw py::value_error("an ensemble's arrays must be contiguous on a GPU");
    }
    type = known_type(object.attr("dtype"));
    plain.first.data = pointer_to(object.attr("address").cast<uintptr_t>());
    plain.first.memory = OE_CUDA;
    plain.first.device = object.attr("device").cast<int32_t>();
  }
  if (!type) return std::nullopt;
  plain.first.type = *type;
  return plain;
}

class Ensemble {
 public:
  Ensemble(const Net& net, const Optimizer& optimizer, int64_t batch_size, int64_t runs, const py::object& init,
           const Seeds& dropout_seeds, const Execution& execution)
      : params_(oe_net_params(net.pointer.get())), net_(shape_of(net)) {
    const Start start(init);
    type_ = start.weights().type;
    oe_ensemble_options options{sizeof(options),
                                net.pointer.get(),
                                &optimizer.options,
                                batch_size,
                                runs,
                                start.init(),
                                start.state(),
                                dropout_seeds ? dropout_seeds->data() : nullptr,
                                dropout_seeds ? dropout_seeds->size() : 0};
    execution.run([&](const oe_execution* where) {
      oe_ensemble* made = nullptr;
      const oe_status status = oe_ensemble_create(&options, where, &made);
      handle_.reset(made);
      return status;
    });
    oe_train_shape shape{};
    check(oe_ensemble_describe(handle_.get(), &shape, nullptr));
    runs_ = shape.runs;
  }

  [[nodiscard]] int64_t runs() const { return runs_; }

  [[nodiscard]] py::tuple report() const {
    oe_report report{};
    without_gil([&] { return oe_ensemble_describe(handle_.get(), nullptr, &report); });
    return to_tuple(report);
  }

  // None if an array needs converting first.
  [[nodiscard]] py::object step(py::handle inputs, py::handle targets, py::handle output_gradient, py::handle present,
                                py::handle example_weights, py::handle label_smoothing) const {
    const auto x = as_plain(inputs);
    const auto y = as_plain(targets);
    const auto gradient = as_plain(output_gradient);
    const auto mask = as_plain(present);
    const auto factors = as_plain(example_weights);
    if (!x || !x->is_given() || !y || !gradient || !mask || !factors) return py::none();
    if (x->ndim < 2 || x->ndim > 3 || x->shape[0] != runs_)
      x->refuse("x", with_runs("(", ", examples, features)") + " or " + with_runs("(", ", features)") +
                         (x->ndim == 2 ? "; for one batch that all runs take, pass shared=True" : ""));
    const int axes = x->ndim - 1;
    const auto check_like_x = [&](const Plain& array, const char* name) {
      if (!array.is_given() ||
          ((array.ndim == axes || array.ndim == axes + 1) && std::equal(x->shape, x->shape + axes, array.shape)))
        return;
      array.refuse(name, with_runs("(", axes == 2 ? ", " + std::to_string(x->shape[1]) : "") + ", ...), to go with x");
    };
    check_like_x(*y, "y");
    check_like_x(*gradient, "output_gradient");
    check_like_x(*factors, "example_weights");
    if (mask->is_given() && (mask->ndim < 1 || mask->ndim > 2)) mask->refuse("mask", "(runs,) or (runs, examples)");
    const oe_batch batch{sizeof(batch),
                         x->rows(axes),
                         y->rows(axes),
                         gradient->rows(axes),
                         mask->rows(1),
                         factors->rows(axes),
                         values_of(label_smoothing)};
    Vector<double> losses(runs_);
    double* out = losses.mutable_data();
    without_gil([&] { return oe_ensemble_step(handle_.get(), &batch, out); });
    return losses;
  }

  [[nodiscard]] py::object predict(py::handle inputs, const py::object& gpu_allocator) const {
    const auto x = as_plain(inputs);
    if (!x || !x->is_given()) return py::none();
    if (x->ndim != 2 && (x->ndim != 3 || x->shape[0] != runs_))
      x->refuse("x", "(examples, features) or " + with_runs("(", ", examples, features)"));
    const oe_array rows = x->rows(x->ndim - 1);
    const Output out = allocate_numbers(type_, prediction_shape(net_, runs_, x->shape[x->ndim - 2], rows.columns),
                                        "the predictions", gpu_allocator);
    without_gil([&] { return oe_ensemble_predict(handle_.get(), &rows, x->ndim == 3 ? 1 : 0, out.data); });
    return out.array;
  }

  [[nodiscard]] py::object weights(bool as_deltas) const {
    const Output rows = allocate_numbers(type_, {runs_, params_}, "the weights", py::none());
    oe_train_outputs out = oe_default_train_outputs();
    (as_deltas ? out.deltas : out.weights) = rows.data;
    without_gil([&] { return oe_ensemble_read(handle_.get(), &out); });
    return rows.array;
  }

  [[nodiscard]] py::tuple state() const {
    oe_state* copy = nullptr;
    without_gil([&] { return oe_ensemble_state(handle_.get(), &copy); });
    return to_parts(copy);
  }

  void set_optimizer(const Optimizer& optimizer) const {
    without_gil([&] { return oe_ensemble_set_optimizer(handle_.get(), &optimizer.options); });
  }

  void record(const Vector<double>& losses, py::handle patience, py::handle stop_at_loss) const {
    if (losses.size() != runs_) throw py::value_error("expected one loss for each run");
    const oe_values records = values_of(patience);
    const oe_values low_enough = values_of(stop_at_loss);
    const double* each = losses.data();
    without_gil([&] { return oe_ensemble_record(handle_.get(), each, records, low_enough); });
  }

  void reset(const std::vector<int64_t>& runs) const {
    without_gil([&] { return oe_ensemble_reset(handle_.get(), runs.data(), std::ssize(runs)); });
  }

  void overwrite(const std::vector<int64_t>& runs, const py::object& init) const {
    const Start start(init);
    const oe_array* weights = start.state() == nullptr ? &start.weights() : nullptr;
    without_gil(
        [&] { return oe_ensemble_overwrite(handle_.get(), runs.data(), std::ssize(runs), weights, start.state()); });
  }

  void clone(const std::vector<int64_t>& runs, const std::vector<int64_t>& sources) const {
    if (sources.size() != runs.size()) throw py::value_error("expected one source for each run");
    without_gil([&] { return oe_ensemble_clone(handle_.get(), runs.data(), sources.data(), std::ssize(runs)); });
  }

 private:
  [[nodiscard]] std::string with_runs(const std::string& before, const std::string& after) const {
    return before + std::to_string(runs_) + after;
  }

  decltype(Handle<oe_ensemble, oe_ensemble_destroy>::pointer) handle_;
  int64_t params_;
  oe_net_shape net_;
  int64_t runs_ = 0;
  oe_type type_ = OE_FLOAT32;
};

}  // namespace

void bind_ensemble(py::module_& module) {
  py::class_<Ensemble>(module, "Ensemble")
      .def(
          py::init<const Net&, const Optimizer&, int64_t, int64_t, const py::object&, const Seeds&, const Execution&>())
      .def_property_readonly("runs", &Ensemble::runs)
      .def("report", &Ensemble::report)
      .def("step", &Ensemble::step)
      .def("predict", &Ensemble::predict)
      .def("weights", &Ensemble::weights)
      .def("state", &Ensemble::state)
      .def("set_optimizer", &Ensemble::set_optimizer)
      .def("record", &Ensemble::record)
      .def("reset", &Ensemble::reset)
      .def("overwrite", &Ensemble::overwrite)
      .def("clone", &Ensemble::clone);
}

}  // namespace oe::bindings
