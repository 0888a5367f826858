#include "bindings/state.h"

namespace oe::bindings {
namespace {

py::array schedule_factors(const Optimizer& optimizer, py::ssize_t runs, py::ssize_t steps) {
  py::array factors = allocate(py::dtype::of<double>(), {runs, steps}, "the schedule's array");
  auto* out = static_cast<double*>(factors.mutable_data());
  without_gil([&] { return oe_schedule_factors(&optimizer.options, runs, steps, out); });
  return factors;
}

const int64_t* per_run(py::handle counts, const oe_array& weights, const char* name) {
  const oe_array values = view(counts);
  if (values.type != OE_INT64 || values.rows != weights.rows || values.row_stride != 1) {
    throw py::value_error(std::string(name) + " must have one entry for each row of weights");
  }
  return static_cast<const int64_t*>(values.data);
}

void save(const py::object& parts, const std::string& path) {
  const Start start(parts);
  without_gil([&] { return oe_state_save(start.state(), path.c_str()); });
}

py::tuple load(const std::string& path) {
  oe_state* state = nullptr;
  without_gil([&] { return oe_state_load(path.c_str(), &state); });
  return to_parts(state);
}

}  // namespace

oe_values values_of(py::handle array) {
  if (array.is_none()) return {};
  if (!py::isinstance<Vector<double>>(array)) throw py::type_error("expected a contiguous array of float64");
  const auto values = py::reinterpret_borrow<Vector<double>>(array);
  return {values.data(), values.size()};
}

Optimizer::Optimizer(const std::string& kind, const py::dict& settings, const py::dict& lr_scale,
                     const py::dict& decay_scale, const py::object& schedule, const py::dict& schedule_settings)
    : options(oe_default_optimizer(oe_optimizer_kind(kind.c_str()))) {
  options.settings = listed(settings);
  options.lr_scale = listed(lr_scale);
  options.decay_scale = listed(decay_scale);
  options.schedule_settings = listed(schedule_settings);
  borrowed_.append(schedule);
  if (py::isinstance<py::str>(schedule)) {
    options.schedule_shape = names_.emplace_back(schedule.cast<std::string>()).c_str();
  } else {
    options.schedule = view(schedule);
  }
  check(oe_optimizer_check(&options));
}

oe_settings Optimizer::listed(const py::dict& given) {
  std::vector<oe_setting>& items = lists_.emplace_back();
  for (const auto& [name, values] : given) {
    borrowed_.append(values);
    items.push_back({names_.emplace_back(name.cast<std::string>()).c_str(), values_of(values)});
  }
  return {items.data(), std::ssize(items)};
}

Start::Start(py::handle source) {
  if (!py::isinstance<py::tuple>(source)) {
    weights_ = view(source);
    return;
  }
  oe_state& state = state_.emplace(oe_default_state());
  state.weights = weights_ = view(source.attr("weights"));
  state.first_moment = view(source.attr("first_moment"));
  state.second_moment = view(source.attr("second_moment"));
  state.steps_taken = per_run(source.attr("steps_taken"), weights_, "steps_taken");
  state.diverged_at = per_run(source.attr("diverged_at"), weights_, "diverged_at");
  state.third_moment = view(source.attr("third_moment"));
  state.best_weights = view(source.attr("best_weights"));
  if (const py::object watch = source.attr("watch"); !watch.is_none()) {
    const auto bytes = watch.cast<py::array>();
    if (bytes.nbytes() != weights_.rows * static_cast<py::ssize_t>(sizeof(oe_watch)))
      throw py::value_error("watch must have one entry for each row of weights");
    state.watch = static_cast<const oe_watch*>(bytes.data());
  }
  state.family = oe_optimizer_kind(source.attr("family").cast<std::string>().c_str());
  state.arithmetic_version = source.attr("arithmetic_version").cast<int32_t>();
}

py::tuple to_parts(oe_state* state) {
  const py::capsule owner(state, [](void* unused) { oe_state_destroy(static_cast<oe_state*>(unused)); });
  const auto rows = [&](const oe_array& array) -> py::object {
    if (array.ndim == 0) return py::none();
    return py::array(float_type(array.type), {array.rows, array.columns}, array.data, owner);
  };
  const auto counts = [&](const int64_t* values) { return Vector<int64_t>(state->weights.rows, values, owner); };
  py::object watch = py::none();
  if (state->watch != nullptr)
    watch = py::array(py::dtype::of<int64_t>(), {state->weights.rows, kWordsPerWatch}, state->watch, owner);
  return py::make_tuple(rows(state->weights), rows(state->first_moment), rows(state->second_moment),
                        counts(state->steps_taken), counts(state->diverged_at), oe_optimizer_name(state->family),
                        state->arithmetic_version, rows(state->third_moment), watch, rows(state->best_weights));
}

void bind_state(py::module_& module) {
  py::class_<Optimizer>(module, "Optimizer")
      .def(py::init<const std::string&, const py::dict&, const py::dict&, const py::dict&, const py::object&,
                    const py::dict&>())
      .def("schedule_factors", schedule_factors);
  module.def("save_state", save);
  module.def("load_state", load);
}

}  // namespace oe::bindings
