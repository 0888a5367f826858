// States that the caller lends, and states that the library owns.
#pragma once

#include <iterator>
#include <vector>

#include "api/execution.h"
#include "api/runs.h"

namespace oe {

// Refuses a state whose parts don't fit one another.
void check_state(const oe_state& state);

// A state's arrays that have an entry for each weight: the weights, the moments, and the best weights.
struct StateArray {
  oe_array oe_state::* member;
  const char* name;
};

constexpr StateArray kStateArrays[] = {{&oe_state::weights, "weights"},
                                       {&oe_state::first_moment, "first_moment"},
                                       {&oe_state::second_moment, "second_moment"},
                                       {&oe_state::third_moment, "third_moment"},
                                       {&oe_state::best_weights, "best_weights"}};
constexpr int kBestWeights = 1 + kMostMoments;

inline int moments_in(const oe_state& state) {
  int moments = 0;
  while (moments < kMostMoments && (state.*kStateArrays[1 + moments].member).ndim != 0) ++moments;
  return moments;
}

// Contiguous arrays on the host, which start as zeros.
class OwnedState : public oe_state {
 public:
  OwnedState(int32_t optimizer_family, oe_type type, int64_t runs, int64_t params, int moments);
  // Of a checked state, wherever its arrays are.
  explicit OwnedState(const oe_state& source);
  OwnedState(const OwnedState&) = delete;
  OwnedState& operator=(const OwnedState&) = delete;

  void add_watch(bool with_best_weights);

  [[nodiscard]] std::vector<oe_watch>& watches() { return watches_; }
  // As in kStateArrays. One that is absent is empty.
  [[nodiscard]] std::vector<std::byte>& section(int index) { return sections_[index]; }
  // Every steps_taken, then every diverged_at.
  [[nodiscard]] std::vector<int64_t>& counts() { return counts_; }

  template <class T>
  [[nodiscard]] StateOut<T> from_row(int64_t row) {
    const auto at = [&](int index) {
      return sections_[index].empty() ? nullptr : reinterpret_cast<T*>(sections_[index].data()) + row * weights.columns;
    };
    return {at(0), {at(1), at(2), at(3)}, counts_.data() + row, counts_.data() + weights.rows + row};
  }

 private:
  void add_section(int index, oe_type type, int64_t runs, int64_t params);

  std::vector<std::byte> sections_[std::size(kStateArrays)];
  std::vector<oe_watch> watches_;
  std::vector<int64_t> counts_;
};

// What runs start from: the caller's weights or the caller's state, checked against a network.
class Start {
 public:
  Start(const Network& net, const oe_array& init, const oe_state* state);

  [[nodiscard]] const oe_state& state() const { return state_; }
  [[nodiscard]] oe_type type() const { return state_.weights.type; }
  void require_family_of(const Optimizer& optimizer) const;
  void include_in(Needs& needs) const;

  template <class T>
  [[nodiscard]] StateIn<T> rows(RunCount& runs) const {
    runs.include(state_.weights.rows, "init");
    return rows_of<T>(state_);
  }

  // A single row serves every run.
  template <class T>
  static StateIn<T> rows_of(const oe_state& state) {
    const auto rows = [&](const oe_array& array) { return rows_in<T>(array); };
    const int64_t step = state.weights.rows == 1 ? 0 : 1;
    return {rows(state.weights),
            {rows(state.first_moment), rows(state.second_moment), rows(state.third_moment)},
            {state.steps_taken, step},
            {state.diverged_at, step}};
  }

  template <class T>
  static PerRun<T> rows_in(const oe_array& array) {
    if (array.ndim == 0) return {};
    return {static_cast<const T*>(array.data), array.rows == 1 ? 0 : array.row_stride};
  }

 private:
  oe_state state_;
  bool is_fresh_;
};

}  // namespace oe
