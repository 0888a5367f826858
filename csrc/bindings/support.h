// What all bindings share: arrays, errors and the GIL. They use the public C API and nothing else.
#pragma once

#include <orderengine/orderengine.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <bit>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace oe::bindings {

namespace py = pybind11;

template <class T>
using Vector = py::array_t<T, py::array::c_style>;

// A C handle, and the Python objects whose memory it borrows.
template <class T, void (*kDestroy)(T*)>
struct Handle {
  py::object borrowed;
  std::unique_ptr<T, std::integral_constant<decltype(kDestroy), kDestroy>> pointer;
};

using Net = Handle<oe_net, oe_net_destroy>;
using Dataset = Handle<oe_dataset, oe_dataset_destroy>;
using Orders = Handle<oe_orders, oe_orders_destroy>;

// Raises the Python exception that matches a status.
void check(oe_status status);

inline oe_net_shape shape_of(const Net& net) {
  oe_net_shape shape = oe_default_net_shape();
  check(oe_net_describe(net.pointer.get(), &shape));
  return shape;
}

// Of the predictions for inputs of so many columns.
inline std::vector<py::ssize_t> prediction_shape(const oe_net_shape& net, py::ssize_t runs, py::ssize_t examples,
                                                 py::ssize_t columns) {
  if (net.outputs_sequence != 0) return {runs, examples, net.context != 0 ? net.context : columns, net.outputs};
  return {runs, examples, net.outputs};
}

using Seeds = std::optional<Vector<uint64_t>>;

void take_gil_back(PyThreadState* thread);

// Runs a short C call without the GIL, and checks its status.
template <class Call>
void without_gil(Call call) {
  PyThreadState* thread = PyEval_SaveThread();
  const oe_status status = call();
  take_gil_back(thread);
  check(status);
}

inline void* pointer_to(uintptr_t address) { return std::bit_cast<void*>(address); }

// Nothing for a type that the engine doesn't read.
std::optional<oe_type> known_type(const py::dtype& dtype);

inline py::dtype float_type(oe_type type) {
  return type == OE_FLOAT32 ? py::dtype::of<float>() : py::dtype::of<double>();
}

// Describes a NumPy array with contiguous rows, a GpuArray, or None.
oe_array view(py::handle object);

// A new array, once it is clear that the machine has the memory.
py::array allocate(const py::dtype& dtype, const std::vector<py::ssize_t>& shape, const char* what);

// An array that a call fills.
struct Output {
  py::object array = py::none();
  void* data = nullptr;
};

// An array of weights or outputs. It is on the host if `gpu_allocator` is None, and otherwise gpu_allocator(shape).
Output allocate_numbers(oe_type type, const std::vector<py::ssize_t>& shape, const char* what,
                        const py::object& gpu_allocator);

// Where a call runs, and who hears of its progress.
class Execution {
 public:
  Execution(std::string backend, std::string kernel, int threads, int device, uintptr_t stream, py::object progress,
            bool watches_signals);

  // Runs a C call without the GIL. Ctrl-C, or an exception from the progress function, cancels it and is raised.
  void run(const std::function<oe_status(const oe_execution*)>& call) const;

 private:
  std::string backend_;
  std::string isa_;
  std::string kernel_;
  int threads_;
  int device_;
  uintptr_t stream_;
  py::object progress_;
  bool watches_signals_;
};

py::tuple to_tuple(const oe_report& report);

void bind_support(py::module_& module);
void bind_gpu(py::module_& module);
void bind_inputs(py::module_& module);
void bind_state(py::module_& module);
void bind_ensemble(py::module_& module);
void bind_training(py::module_& module);
void bind_queries(py::module_& module);
void bind_influence(py::module_& module);

}  // namespace oe::bindings
