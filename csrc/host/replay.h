// One run that can be wound back to a checkpoint, and taped. Its steps have the bits of training.
#pragma once

#include <vector>

#include "core/checkpoints.h"
#include "host/buffer.h"
#include "host/stepper.h"

namespace oe {

// Momentum's buffer after a step is that step's direction, which spares a third of the tape.
template <class T>
bool tapes_gradient(const TrainJob<T>& job) {
  bool does_without = job.optimizer.rule == kRuleOf<PlainMomentum> && job.optimizer.clip_norm.data == nullptr;
  for (int64_t run = 0; run < job.runs && does_without; ++run) does_without = keeps_first_moment(job.optimizer, run);
  return !does_without;
}

template <class T>
class Replay {
 public:
  Replay(const TrainJob<T>& job, const GroupShape& shape, const Kernel<T>& kernel, const Sheets& sheets,
         const CheckpointPlan& plan, Worker& worker)
      : job_(job),
        kernel_(kernel),
        sheets_(sheets),
        worker_(worker),
        batch_size_(job.orders.batch_size),
        sections_(1 + moments_of(job.optimizer.rule)),
        has_gradient_(tapes_gradient(job)),
        tape_steps_(plan.tape_steps),
        stepper_(shape, kernel, batch_size_, job.dropout_seeds, worker),
        tape_(static_cast<size_t>(tape_steps_ * step_numbers()) * sizeof(T)),
        steps_taken_(static_cast<size_t>(tape_steps_ + 1)),
        order_(static_cast<size_t>(tape_steps_ * batch_size_)),
        batch_(static_cast<size_t>(batch_size_ + kBlockExamples)),
        states_(static_cast<size_t>(plan.levels * (plan.branches - 1) * sections_ * job.net.params)),
        counts_(static_cast<size_t>(plan.levels * (plan.branches - 1))) {}

  [[nodiscard]] bool has_diverged() const { return stepper_.alive() == 0; }

  void begin(int64_t run) {
    if (stepper_.size() != 0) stepper_.vacate(0);
    stepper_.load(job_.in, job_.optimizer, {run});
    stepper_.set_objective(job_.objective);
  }

  // False unless they are finite.
  bool write_weights(T* flat) const { return stepper_.write(Section::kWeights, {flat}) != 0; }

  void save(int64_t checkpoint) {
    for (int section = 0; section < sections_; ++section)
      stepper_.write(static_cast<Section>(section), {saved(checkpoint, section)});
    counts_[static_cast<size_t>(checkpoint)] = stepper_.tally(0).steps_taken;
  }

  void restore(int64_t checkpoint) {
    StateIn<T> state{{saved(checkpoint, 0), 0}, {}, {counts_.data() + checkpoint, 0}, {}};
    for (int section = 1; section < sections_; ++section) state.moments[section - 1] = {saved(checkpoint, section), 0};
    stepper_.replace(0, state, sections_ - 1);
  }

  // Takes the steps [first, end). To be taped, they must fit the tape.
  void advance(int64_t first, int64_t end, bool tapes) {
    for (; first < end && !has_diverged(); first += tape_steps_) {
      const int64_t steps = std::min(tape_steps_, end - first);
      kernel_.expand(job_.orders, stepper_.run(0), first * batch_size_, steps * batch_size_, order_.data());
      for (int64_t index = 0; index < steps && !has_diverged(); ++index) take_step(index, tapes);
      steps_taken_[static_cast<size_t>(steps)] = stepper_.tally(0).steps_taken;
      worker_.spend(kOperationsPerCopy * steps * batch_size_);
    }
  }

  // These count from the tape's first step.
  [[nodiscard]] bool is_empty(int64_t index) const {
    return steps_taken_[static_cast<size_t>(index)] == steps_taken_[static_cast<size_t>(index + 1)];
  }
  [[nodiscard]] const int64_t* slots_of(int64_t index) const { return order_.data() + index * batch_size_; }
  [[nodiscard]] TapedStep<T> step(int64_t index) const {
    return {taped(index, 0), has_gradient_ ? taped(index, sections_) : nullptr,
            steps_taken_[static_cast<size_t>(index)]};
  }

 private:
  [[nodiscard]] int64_t step_numbers() const { return (sections_ + (has_gradient_ ? 1 : 0)) * sheets_.size; }
  [[nodiscard]] T* taped(int64_t index, int section) const {
    return tape_.as<T>() + index * step_numbers() + section * sheets_.size;
  }
  T* saved(int64_t checkpoint, int section) {
    return states_.data() + (checkpoint * sections_ + section) * job_.net.params;
  }

  void take_step(int64_t index, bool tapes) {
    Group<T>& group = stepper_.group();
    steps_taken_[static_cast<size_t>(index)] = stepper_.tally(0).steps_taken;
    std::copy_n(slots_of(index), batch_size_, batch_.begin());
    if (tapes) group.store_sheets(Section::kWeights, sheets_, taped(index, 0));
    stepper_.step(job_.optimizer, job_.data, batch_.data(), 0, false, [&] {
      if (tapes && has_gradient_) group.store_sheets(Section::kGradient, sheets_, taped(index, sections_));
    });
    for (int section = 1; section < sections_ && tapes; ++section)
      group.store_sheets(static_cast<Section>(section), sheets_, taped(index, section));
  }

  const TrainJob<T>& job_;
  Kernel<T> kernel_;
  const Sheets& sheets_;
  Worker& worker_;
  int64_t batch_size_;
  int sections_;  // the weights and the moments
  bool has_gradient_;
  int64_t tape_steps_;
  Stepper<T> stepper_;
  Buffer tape_;
  std::vector<int64_t> steps_taken_;  // before each step on the tape, and after the last
  std::vector<int64_t> order_;
  std::vector<int64_t> batch_;
  std::vector<T> states_;  // of the checkpoints, flat
  std::vector<int64_t> counts_;
};

}  // namespace oe
