// A group of runs between steps: the kernel's state, and what is counted beside it.
#pragma once

#include <memory>
#include <vector>

#include "core/expand.h"
#include "core/tally.h"
#include "host/passes.h"

namespace oe {

constexpr int64_t kOperationsPerCopy = 32;  // moving a number, as so much arithmetic

constexpr int64_t kVacant = -1;  // in place of a lane's run

inline Section moment_section(int moment) { return static_cast<Section>(1 + moment); }

struct DoNothing {
  void operator()() const {}
};

template <class T>
class Stepper {
 public:
  Stepper(const GroupShape& shape, const Kernel<T>& kernel, int64_t batch_size, PerRun<uint64_t> dropout_seeds,
          Worker& worker)
      : net_(shape.net),
        lanes_(kernel.lanes),
        batch_size_(batch_size),
        dropout_seeds_(dropout_seeds),
        filled_slots_(dropout_seeds.data != nullptr ? static_cast<size_t>(batch_size) : 0),
        accumulates_(shape.accumulates),
        tensor_groups_(count_groups(*shape.optimizer)),
        group_(kernel.create(shape, worker)) {
    runs_.fill(kVacant);
    for (int lane = 0; lane < lanes_; ++lane) set_idle(lane);
  }

  [[nodiscard]] Group<T>& group() const { return *group_; }
  [[nodiscard]] int64_t run(int lane) const { return runs_[lane]; }
  [[nodiscard]] int size() const { return size_; }  // every lane from here on is vacant
  [[nodiscard]] int alive() const { return alive_; }

  [[nodiscard]] Tally& tally(int lane) {
    settle();
    return tallies_[lane];
  }

  // Puts runs into vacant lanes. The lanes for which `arrivals` has kVacant stay as they are.
  void load(const StateIn<T>& state, const Optimizer& optimizer, const std::array<int64_t, kMaxLanes>& arrivals) {
    const bool was_empty = size_ == 0;
    look_at(optimizer);
    for (int lane = 0; lane < lanes_; ++lane) {
      if (arrivals[lane] == kVacant) continue;
      runs_[lane] = arrivals[lane];
      size_ = std::max(size_, lane + 1);
      tallies_[lane] = starting_tally(state.steps_taken, state.diverged_at, runs_[lane]);
      alive_ += tallies_[lane].diverged_at < 0 ? 1 : 0;
      group_->restrain(lane, optimizer, runs_[lane]);
    }
    const auto load_rows = [&](Section section, auto row) {
      const auto row_of_lane = [&](int lane) { return arrivals[lane] != kVacant ? row(arrivals[lane]) : nullptr; };
      group_->load(section, by_lane(lanes_, row_of_lane).data());
    };
    load_rows(Section::kWeights, [&](int64_t run) { return row_of(state.weights, run); });
    if (!was_empty) zeros_.resize(static_cast<size_t>(net_.params));
    for (int moment = 0; moment < moments_of(optimizer.rule); ++moment) {
      if (was_empty) group_->clear(moment_section(moment));
      load_rows(moment_section(moment), [&](int64_t run) -> const T* {
        if (state.moments[moment].data != nullptr && keeps_first_moment(optimizer, run))
          return row_of(state.moments[moment], run);
        return was_empty ? nullptr : zeros_.data();
      });
    }
  }

  // For weights that turn out not to be finite after the last step.
  void mark_diverged(int lane) {
    if (tally(lane).diverged_at >= 0) return;
    tallies_[lane].diverged_at = tallies_[lane].steps_taken;
    --alive_;
  }

  void vacate(int lane) {
    refresh();
    alive_ -= tallies_[lane].diverged_at < 0 ? 1 : 0;
    runs_[lane] = kVacant;
    block_.error_scale[lane] = 0;
    set_idle(lane);
    while (size_ > 0 && runs_[size_ - 1] == kVacant) --size_;
  }

  void set_optimizer(const Optimizer& optimizer) {
    look_at(optimizer);
    for (int lane = 0; lane < size_; ++lane) group_->restrain(lane, optimizer, runs_[lane]);
  }

  // For the runs that it holds now.
  void set_objective(const Objective<T>& objective) {
    const bool is_plain = objective.example_weights.data == nullptr && objective.label_smoothing.data == nullptr;
    if (is_plain && block_.example_weights[0] == nullptr && !block_.is_smoothed) return;
    for (int lane = 0; lane < lanes_; ++lane)
      oe::set_objective(block_, lane, objective, std::max<int64_t>(runs_[lane], 0), net_);
  }

  // Gives one lane the first row of `state`, whose moments must all be there.
  void replace(int lane, const StateIn<T>& state, int moments) {
    refresh();
    alive_ -= tallies_[lane].diverged_at < 0 ? 1 : 0;
    tallies_[lane] = starting_tally(state.steps_taken, state.diverged_at, 0);
    alive_ += tallies_[lane].diverged_at < 0 ? 1 : 0;
    std::array<const T*, kMaxLanes> rows{};
    for (int section = 0; section <= moments; ++section) {
      rows[lane] = section == 0 ? state.weights.data : state.moments[section - 1].data;
      group_->load(static_cast<Section>(section), rows.data());
    }
  }

  // Makes the next step work out its updates anew.
  void refresh() {
    settle();
    is_steady_ = false;
    std::ranges::fill(examples_, -1);
  }

  void set_loss(Loss loss) {
    if (loss == net_.loss) return;
    net_.loss = loss;
    group_->set_loss(loss);
    refresh();
  }

  // One step for each run. Lane l has its slots at slots + l * lane_stride, and vacant lanes have example 0 in
  // theirs. `is_full` promises that no slot is empty. If the group accumulates, before_move() can read the gradient.
  template <class BeforeMove = DoNothing>
  OE_INLINE void step(const Optimizer& optimizer, const Data<T>& data, int64_t* slots, int64_t lane_stride,
                      bool is_full, BeforeMove before_move = {}) {
    block_.lane_stride = lane_stride;
    if (!is_steady_ || !is_full) {
      find_examples(optimizer, data, slots);
      if (most_ == 0) return;
    } else if (varies_by_step_ && move_alike_) {
      set_update(optimizer, size_ - 1, kEveryLane);
    } else if (varies_by_step_) {
      for (int lane = 0; lane < size_; ++lane) set_update(optimizer, lane, lane);
    }
    Totals totals;
    OE_UNROLL  // or else it becomes a string instruction, which is slow to start
    for (double& loss : totals.loss) loss = 0;
    if (!accumulates_) {
      point_at(slots, 0);
      group_->step(data, block_, totals);
    } else {
      for (int64_t first = 0; first < most_; first += net_.block_examples) {
        count_block(first);
        point_at(slots, first);
        group_->accumulate(data, block_, totals);
      }
      before_move();
      group_->apply_accumulated();
    }
    if (!is_steady_ || !count_in_bulk(totals)) count_by_lane(totals);
  }

  // Writes a section to each row that is not null, in canonical form, or NaN if the run has diverged. Weights that are
  // not all finite become NaN too. Returns a bit for each lane whose row is finite.
  // NOLINTNEXTLINE(modernize-use-nodiscard): only for weights do the bits matter
  unsigned write(Section section, const std::array<T*, kMaxLanes>& rows) const {
    group_->store(section, rows.data());
    unsigned finite = 0;
    for (int lane = 0; lane < size_; ++lane) {
      if (rows[lane] == nullptr) continue;
      const bool is_alive = tallies_[lane].diverged_at < 0;
      if (is_alive && canonicalize(rows[lane], net_.params)) {
        finite |= 1U << lane;
      } else if (!is_alive || section == Section::kWeights) {
        std::fill_n(rows[lane], net_.params, canonical_nan<T>());
      }
    }
    return finite;
  }

 private:
  void look_at(const Optimizer& optimizer) {
    refresh();
    varies_by_step_ = varies_by_step(optimizer);
    shares_numbers_ = is_shared_by_all_runs(optimizer);
  }

  void find_examples(const Optimizer& optimizer, const Data<T>& data, int64_t* slots) {
    settle();
    is_steady_ = data.position_stride == 0 && filled_slots_.empty();
    most_ = 0;
    if (!filled_slots_.empty()) prepare_masks(slots, data.count);
    move_alike_ = shares_numbers_;
    for (int lane = 0; lane < size_; ++lane) {
      if (runs_[lane] == kVacant) {
        examples_[lane] = 0;
        continue;
      }
      const bool is_alive = tallies_[lane].diverged_at < 0;
      int64_t* own = slots + lane * block_.lane_stride;
      const int64_t filled = is_alive ? compact_step(own, batch_size_, data.count) : 0;
      const int64_t scored = count_scored(net_, data, own, filled);
      const int64_t count = scored != 0 ? filled : 0;
      const bool has_changed = count != examples_[lane] || scored != scored_[lane];
      examples_[lane] = count;
      scored_[lane] = scored;
      if (has_changed && count != 0) block_.error_scale[lane] = error_scale<T>(net_, scored);
      if (has_changed || varies_by_step_) set_update(optimizer, lane, lane);
      move_alike_ = move_alike_ && tallies_[lane].steps_taken == tallies_[size_ - 1].steps_taken;
      is_steady_ = is_steady_ && count == batch_size_;
      most_ = std::max(most_, count);
    }
    count_block(0);
  }

  // An example keeps its masks whichever other slots are empty.
  void prepare_masks(const int64_t* slots, int64_t examples) {
    size_t filled = 0;
    for (int64_t slot = 0; slot < batch_size_; ++slot) {
      if (slots[slot] >= 0 && slots[slot] < examples) filled_slots_[filled++] = slot;
    }
    block_.masks = {value_of(dropout_seeds_, runs_[0]), tallies_[0].steps_taken, nullptr};
  }

  void set_idle(int lane) {
    for (int index = 0; index < tensor_groups_; ++index) group_->set_update(lane, index, idle_update<T>());
  }

  void set_update(const Optimizer& optimizer, int lane, int to) {
    if (examples_[lane] == 0) return set_idle(lane);
    const int64_t run = runs_[lane];
    const int64_t steps_taken = tallies_[lane].steps_taken + unsettled_steps_;
    const double scheduled = schedule_factor(optimizer.schedule, run, steps_taken);
    for (int index = 0; index < tensor_groups_; ++index)
      group_->set_update(to, index, group_update<T>(optimizer, index, run, steps_taken, scheduled, corrections_));
  }

  // A lane without a run keeps pace with the fullest, which spares the kernel the handling of gaps.
  void count_block(int64_t first) {
    const auto in_block = [&](int64_t count) {
      return static_cast<int>(std::clamp<int64_t>(count - first, 0, net_.block_examples));
    };
    block_.fewest = block_.most = in_block(most_);
    for (int lane = 0; lane < lanes_; ++lane) {
      block_.count[lane] = runs_[lane] != kVacant ? in_block(examples_[lane]) : block_.most;
      block_.fewest = std::min(block_.fewest, block_.count[lane]);
    }
  }

  // Counts a full step of every run with a few vector operations, unless one of them has just diverged.
  bool count_in_bulk(const Totals& totals) {
    uint64_t spoiled = 0;
    for (const double loss : totals.loss) spoiled |= bit_cast<uint64_t>(loss - loss);
    if (spoiled != 0) return false;
    if (unsettled_steps_++ == 0) {
      for (int lane = 0; lane < size_; ++lane) interval_losses_[lane] = tallies_[lane].interval_loss;
    }
    for (int lane = 0; lane < kMaxLanes; ++lane) interval_losses_[lane] += totals.loss[lane];
    return true;
  }

  // Moves what count_in_bulk() has counted into the tallies.
  void settle() {
    for (int lane = 0; lane < size_ && unsettled_steps_ != 0; ++lane) {
      tallies_[lane].steps_taken += unsettled_steps_;
      tallies_[lane].interval_examples += unsettled_steps_ * batch_size_;
      tallies_[lane].examples += unsettled_steps_ * batch_size_;
      tallies_[lane].interval_loss = interval_losses_[lane];
    }
    unsettled_steps_ = 0;
  }

  void count_by_lane(const Totals& totals) {
    settle();
    for (int lane = 0; lane < size_; ++lane) {
      if (examples_[lane] == 0) continue;
      count_step(tallies_[lane], examples_[lane], scored_[lane], totals.loss[lane]);
      if (tallies_[lane].diverged_at < 0) continue;
      --alive_;
      is_steady_ = false;
    }
  }

  void point_at(const int64_t* slots, int64_t first) {
    block_.examples = slots + first;
    block_.upcoming = block_.examples + std::min<int64_t>(batch_size_ - first, net_.block_examples);
    if (!filled_slots_.empty()) block_.masks.slots = filled_slots_.data() + first;
  }

  Network net_;
  int lanes_;
  int64_t batch_size_;
  PerRun<uint64_t> dropout_seeds_;
  std::vector<int64_t> filled_slots_;  // the places of the last step's examples; empty without dropout
  bool accumulates_;
  int tensor_groups_;
  std::unique_ptr<Group<T>> group_;
  std::vector<T> zeros_;  // the moments of a fresh run that joins others
  std::array<int64_t, kMaxLanes> runs_{};
  bool varies_by_step_ = false;
  bool shares_numbers_ = false;
  bool move_alike_ = false;  // in a steady step, every run has the same update
  int size_ = 0;
  int alive_ = 0;
  bool is_steady_ = false;  // every run took a full last step, so the next full one needs no new counts
  int64_t most_ = 0;
  int64_t examples_[kMaxLanes]{};  // in the last step
  int64_t scored_[kMaxLanes]{};
  Tally tallies_[kMaxLanes]{};
  int64_t unsettled_steps_ = 0;
  double interval_losses_[kMaxLanes]{};
  BiasCorrections corrections_;
  Block<T> block_{};
};

}  // namespace oe
