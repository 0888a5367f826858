// The rows of a block's outputs under the tiled machine: whose they are, and what they are scored against.
#pragma once

#include "cuda/device/examples.cuh"
#include "cuda/device/run_memory.cuh"

namespace oe::cuda {

OE_DEVICE Examples examples_of(const EndPass& job, int64_t run) {
  const Pass& pass = job.pass;
  const int64_t first = job.runs.first_example;
  const int64_t end = takes_step(job, run) ? lesser(row_of(pass.plans, run)[job.step].examples, pass.end_example) : 0;
  return examples_at(pass, run, job.step, first,
                     static_cast<int>(lesser<int64_t>(greater<int64_t>(end - first, 0), job.runs.capacity)));
}

// It has what ExampleRows has.
class OutputRows {
 public:
  template <class Memory>
  OE_DEVICE OutputRows(const Pass& pass, const Memory& memory, int64_t run, Examples examples)
      : data_(RowList::by_row(pass.data)),
        examples_(examples),
        count_(memory.count(memory.outputs())),
        indices_(memory.rows().target_indices(pass.data, memory.example_numbers())),
        places_(memory.places(memory.outputs())),
        weights_(pass.objective.example_weights.data != nullptr
                     ? row_of(pass.objective.example_weights, pass.first_run + run)
                     : nullptr),
        smoothing_(smoothing_by<float>(value_or(pass.objective.label_smoothing, pass.first_run + run, 0.0), pass.net)) {
  }

  [[nodiscard]] OE_DEVICE int count() const { return count_; }
  [[nodiscard]] OE_DEVICE int64_t first_example() const { return examples_.first; }
  [[nodiscard]] OE_DEVICE int example(int row) const { return places_[row].example; }
  [[nodiscard]] OE_DEVICE ExampleTarget<float> target(int row) const { return {data_, indices_[row]}; }
  [[nodiscard]] OE_DEVICE float weight(int row) const {
    return weights_ != nullptr ? weights_[examples_[example(row)]] : 1;
  }
  [[nodiscard]] OE_DEVICE Smoothing<float> smoothing() const { return smoothing_; }

 private:
  Data<float> data_;
  Examples examples_;
  int count_;
  const int64_t* indices_;
  const Place* places_;
  const float* weights_;
  Smoothing<float> smoothing_;
};

}  // namespace oe::cuda
