// The C API's functions for ensembles.
#include <mutex>
#include <variant>

#include "api/checked_ensemble.h"

struct oe_ensemble {
  template <class Checked, class... Arguments>
  explicit oe_ensemble(std::in_place_type_t<Checked> type, const Arguments&... arguments)
      : checked(type, arguments...) {}

  mutable std::mutex turn;
  std::variant<oe::CheckedEnsemble<float>, oe::CheckedEnsemble<double>> checked;
};

namespace {

template <class Handle, class Body>
oe_status in_turn(Handle* ensemble, Body body) {
  return oe::guarded([&] {
    const std::lock_guard lock(oe::required(ensemble, "ensemble").turn);
    std::visit(body, ensemble->checked);
  });
}

}  // namespace

oe_status oe_ensemble_create(const oe_ensemble_options* options, const oe_execution* execution,
                             oe_ensemble** ensemble) {
  using namespace oe;
  return guarded([&] {
    oe_ensemble*& result = required(ensemble, "ensemble");
    const oe_ensemble_options whole = sized(options, "options");
    const Start start(required(whole.net, "net").network, whole.init, whole.state);
    Needs needs;
    start.include_in(needs);
    const Placement placement = place(execution, needs);
    result = start.type() == OE_FLOAT32
                 ? new oe_ensemble(std::in_place_type<CheckedEnsemble<float>>, whole, start, placement)
                 : new oe_ensemble(std::in_place_type<CheckedEnsemble<double>>, whole, start, placement);
  });
}

void oe_ensemble_destroy(oe_ensemble* ensemble) { delete ensemble; }

oe_status oe_ensemble_describe(const oe_ensemble* ensemble, oe_train_shape* shape, oe_report* report) {
  return in_turn(ensemble, [&](const auto& checked) {
    if (shape != nullptr) *shape = checked.shape();
    if (report != nullptr) *report = checked.report();
  });
}

oe_status oe_ensemble_step(oe_ensemble* ensemble, const oe_batch* batch, double* losses) {
  return in_turn(ensemble, [&](auto& checked) { checked.step(oe::sized(batch, "batch"), losses); });
}

oe_status oe_ensemble_predict(oe_ensemble* ensemble, const oe_array* x, int32_t per_run, void* outputs) {
  return in_turn(ensemble, [&](auto& checked) {
    checked.predict(oe::required(x, "x"), per_run != 0, &oe::required(static_cast<char*>(outputs), "outputs"));
  });
}

oe_status oe_ensemble_read(oe_ensemble* ensemble, oe_train_outputs* outputs) {
  return in_turn(ensemble, [&](auto& checked) {
    oe_train_outputs out = oe::sized(outputs, "outputs");
    checked.read(out);
    out.report = checked.report();
    oe::write_back(out, outputs);
  });
}

oe_status oe_ensemble_state(oe_ensemble* ensemble, oe_state** state) {
  return in_turn(ensemble, [&](auto& checked) {
    oe_state*& result = oe::required(state, "state");
    result = checked.state().release();
  });
}

oe_status oe_ensemble_set_optimizer(oe_ensemble* ensemble, const oe_optimizer* optimizer) {
  return in_turn(ensemble, [&](auto& checked) { checked.set_optimizer(optimizer); });
}

oe_status oe_ensemble_record(oe_ensemble* ensemble, const double* losses, oe_values patience, oe_values stop_at_loss) {
  return in_turn(ensemble,
                 [&](auto& checked) { checked.record(&oe::required(losses, "losses"), patience, stop_at_loss); });
}

oe_status oe_ensemble_reset(oe_ensemble* ensemble, const int64_t* runs, int64_t count) {
  return in_turn(ensemble, [&](auto& checked) { checked.reset(runs, count); });
}

oe_status oe_ensemble_overwrite(oe_ensemble* ensemble, const int64_t* runs, int64_t count, const oe_array* weights,
                                const oe_state* state) {
  return in_turn(ensemble, [&](auto& checked) { checked.overwrite(runs, count, weights, state); });
}

oe_status oe_ensemble_clone(oe_ensemble* ensemble, const int64_t* runs, const int64_t* sources, int64_t count) {
  return in_turn(ensemble, [&](auto& checked) { checked.clone(runs, sources, count); });
}
