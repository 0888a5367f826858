// Early stopping's checks, and what an ensemble keeps for it.
#pragma once

#include <algorithm>
#include <vector>

#include "api/settings.h"
#include "api/state.h"
#include "core/stopping.h"

namespace oe {

inline Stopping checked_stopping(oe_values patience, oe_values stop_at_loss, int64_t judged_records, RunCount& runs) {
  constexpr Limits kRecords{1, kUnbounded, true, "a whole number of records above 0, or inf"};
  constexpr Limits kAnyLoss{-kUnbounded, kUnbounded, false, "a number; -inf stops no run"};
  return {checked_values(patience, "patience", kRecords, runs),
          checked_values(stop_at_loss, "stop_at_loss", kAnyLoss, runs), judged_records};
}

// It holds nothing until some run needs it.
template <class T>
class Watches {
 public:
  Watches(int64_t runs, int64_t params) : runs_(runs), params_(params) {}

  [[nodiscard]] bool are_kept() const { return !watches_.empty(); }
  [[nodiscard]] bool keep_best() const { return !best_.empty(); }
  [[nodiscard]] oe_watch& operator[](int64_t run) { return watches_[static_cast<size_t>(run)]; }
  [[nodiscard]] T* best(int64_t run) { return best_.data() + run * params_; }

  // A run's best weights are those that it started from, until a record says otherwise.
  void begin(bool with_best, const T* origins) {
    watches_.resize(static_cast<size_t>(runs_), fresh_watch());
    present_.resize(static_cast<size_t>(runs_));
    if (with_best && !keep_best()) best_.assign(origins, origins + runs_ * params_);
  }

  // From one row of a state on the host, whose weights are the run's origin.
  void take(int64_t run, const oe_state& state, int64_t row, const T* origins) {
    if (state.watch != nullptr) begin(state.best_weights.ndim != 0, origins);
    if (are_kept())
      (*this)[run] = state.watch != nullptr ? state.watch[state.weights.rows == 1 ? 0 : row] : fresh_watch();
    if (!keep_best()) return;
    const bool is_given = state.best_weights.ndim != 0;
    std::copy_n(is_given ? row_of(Start::rows_in<T>(state.best_weights), row) : origins + run * params_, params_,
                best(run));
  }

  void give(int64_t run, OwnedState& state, int64_t row) {
    if (!are_kept()) return;
    if (state.watch == nullptr) state.add_watch(keep_best());
    state.watches()[static_cast<size_t>(row)] = (*this)[run];
    if (keep_best())
      std::copy_n(best(run), params_, reinterpret_cast<T*>(state.section(kBestWeights).data()) + row * params_);
  }

  // A mask on the host, less the runs that have stopped.
  [[nodiscard]] Mask without_stopped(const Mask& mask, int64_t examples_per_run) {
    if (std::ranges::none_of(watches_, [](const oe_watch& watch) { return watch.stopped_at >= 0; })) return mask;
    const int64_t columns = mask.example_stride != 0 ? examples_per_run : 1;
    present_.resize(static_cast<size_t>(runs_ * columns));
    for (int64_t k = 0; k < runs_ * columns; ++k)
      present_[static_cast<size_t>(k)] =
          (*this)[k / columns].stopped_at < 0 && is_present(mask, k / columns, k % columns) ? 1 : 0;
    return {present_.data(), columns, mask.example_stride};
  }

 private:
  int64_t runs_;
  int64_t params_;
  std::vector<oe_watch> watches_;
  std::vector<T> best_;
  std::vector<uint8_t> present_;
};

}  // namespace oe
