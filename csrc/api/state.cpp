#include "api/state.h"

#include <algorithm>
#include <cmath>

#include "api/input_array.h"
#include "api/net.h"
#include "api/optimizer.h"
#include "host/machine.h"

namespace oe {
namespace {

const char* name_of(int32_t family) { return optimizer_traits(family).name; }

int64_t number_bytes(oe_type type) { return type == OE_FLOAT32 ? sizeof(float) : sizeof(double); }

void check_moment(const oe_array& moment, const oe_array& weights, const char* name) {
  if (moment.ndim == 0) return;
  check_layout(moment, name);
  if (moment.ndim != 2 || moment.type != weights.type || moment.rows != weights.rows ||
      moment.columns != weights.columns) {
    refuse(name, " has shape ", shape_of(moment), ", but must have the shape and type of the state's weights, ",
           shape_of(weights));
  }
}

void check_counts(const int64_t* counts, int64_t runs, int64_t lowest, const char* name) {
  required(counts, name);
  for (int64_t run = 0; run < runs; ++run) require_between(counts[run], lowest, kLargestCount, name);
}

void check_family(const oe_state& state) {
  const OptimizerTraits family = optimizer_traits(state.family);
  if (family.name == nullptr || family.family != state.family)
    refuse("the state's family is ", state.family, ", which is not the kind of an optimizer that leads one");
  for (int moment = 0; moment < kMostMoments; ++moment) {
    const auto& [member, name] = kStateArrays[1 + moment];
    const bool is_there = (state.*member).ndim != 0;
    if (is_there ? moment < family.most_moments : moment >= family.fewest_moments) continue;
    refuse("a state of the ", family.name, " family ", is_there ? "has no " : "needs ", name,
           "; pass only the weights to start a fresh optimizer");
  }
}

void check_watch(const oe_state& state) {
  if (state.watch == nullptr && state.best_weights.ndim != 0) refuse("the state has best_weights, but no watch");
  for (int64_t run = 0; run < state.weights.rows && state.watch != nullptr; ++run) {
    const oe_watch& watch = state.watch[run];
    if (std::isnan(watch.best_loss))
      refuse("best_loss is nan, but must be a number; it is inf before the first record");
    require_between(watch.best_at, -1, state.best_weights.ndim != 0 ? kLargestCount : -1, "best_at");
    require_between(watch.stale_records, 0, kLargestCount, "stale_records");
    require_between(watch.stopped_at, -1, kLargestCount, "stopped_at");
  }
}

}  // namespace

void check_state(const oe_state& state) {
  const oe_array& weights = state.weights;
  check_layout(weights, "the state's weights");
  if (weights.ndim != 2 || weights.rows == 0 || weights.columns == 0 ||
      (weights.type != OE_FLOAT32 && weights.type != OE_FLOAT64)) {
    refuse("the state's weights have shape ", shape_of(weights), ", but must be float32 or float64 (runs, params)");
  }
  for (const auto& [member, name] : kStateArrays) check_moment(state.*member, weights, name);
  check_family(state);
  check_watch(state);
  check_counts(state.steps_taken, weights.rows, 0, "steps_taken");
  check_counts(state.diverged_at, weights.rows, -1, "diverged_at");
}

OwnedState::OwnedState(int32_t optimizer_family, oe_type type, int64_t runs, int64_t params, int moments)
    : oe_state(oe_default_state()) {
  const double row_bytes = static_cast<double>(params) * static_cast<double>(number_bytes(type));
  require_memory(static_cast<double>(runs) * (row_bytes * (1 + moments) + 2 * sizeof(int64_t)), "a state");
  family = optimizer_family;
  for (int index = 0; index <= moments; ++index) add_section(index, type, runs, params);
  counts_.resize(static_cast<size_t>(runs), 0);
  counts_.resize(2 * static_cast<size_t>(runs), -1);
  steps_taken = counts_.data();
  diverged_at = counts_.data() + runs;
}

void OwnedState::add_section(int index, oe_type type, int64_t runs, int64_t params) {
  sections_[index].resize(static_cast<size_t>(runs * params * number_bytes(type)));
  this->*kStateArrays[index].member = oe_matrix(sections_[index].data(), type, runs, params);
}

void OwnedState::add_watch(bool with_best_weights) {
  watches_.resize(static_cast<size_t>(weights.rows));
  watch = watches_.data();
  if (!with_best_weights) return;
  require_memory(static_cast<double>(sections_[0].size()), "a state");
  add_section(kBestWeights, weights.type, weights.rows, weights.columns);
}

OwnedState::OwnedState(const oe_state& source)
    : OwnedState(source.family, source.weights.type, source.weights.rows, source.weights.columns, moments_in(source)) {
  arithmetic_version = source.arithmetic_version;
  const int64_t width = number_bytes(weights.type);
  if (source.watch != nullptr) {
    add_watch(source.best_weights.ndim != 0);
    std::copy_n(source.watch, weights.rows, watches_.begin());
  }
  for (int index = 0; index <= kBestWeights; ++index) {
    if (sections_[index].empty()) continue;
    const InputArray input(source.*kStateArrays[index].member, "a state");
    const oe_array rows = input.on_host();
    for (int64_t row = 0; row < rows.rows; ++row) {
      std::copy_n(static_cast<const std::byte*>(rows.data) + row * rows.row_stride * width, rows.columns * width,
                  sections_[index].data() + row * rows.columns * width);
    }
  }
  if (source.steps_taken == nullptr) return;  // bare weights
  std::copy_n(source.steps_taken, weights.rows, counts_.begin());
  std::copy_n(source.diverged_at, weights.rows, counts_.begin() + weights.rows);
}

Start::Start(const Network& net, const oe_array& init, const oe_state* state)
    : state_(state != nullptr ? sized(state, "state") : oe_default_state()), is_fresh_(state == nullptr) {
  if (!is_fresh_ && init.ndim != 0) refuse("init and state were both given, but only one will do");
  if (is_fresh_ && init.ndim == 0 && init.data == nullptr)
    refuse("neither init nor state was given, but one is needed");
  if (is_fresh_) state_.weights = init;
  check_weights(net, state_.weights, is_fresh_ ? "init" : "the state");
  if (!is_fresh_) check_state(state_);
}

void Start::require_family_of(const Optimizer& optimizer) const {
  if (is_fresh_ || state_.family == family_of(optimizer)) return;
  refuse("the state is of the ", name_of(state_.family), " family, but the optimizer of the ",
         name_of(family_of(optimizer)), " family; pass only the weights to start a fresh optimizer");
}

void Start::include_in(Needs& needs) const {
  needs.include(state_.weights, "init");
  for (const auto& [member, name] : std::span(kStateArrays).subspan(1)) needs.include(state_.*member, name);
}

}  // namespace oe

void oe_state_destroy(oe_state* state) { delete static_cast<oe::OwnedState*>(state); }
