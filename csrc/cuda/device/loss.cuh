// core/loss.h for a few neighbouring lanes that share one example. Terms are computed side by side, and then passed
// round so that each lane adds them in rising order. All lanes of a warp must take part, with an example or without.
#pragma once

#include "core/loss.h"
#include "cuda/device/examples.cuh"
#include "cuda/device/team.cuh"

namespace oe::cuda {

class SharedExample {
 public:
  // `width` is a power of two up to a warp. `outputs` is null for lanes that have no example.
  OE_DEVICE SharedExample(const Network& net, int width, float* outputs, ExampleTarget<float> target,
                          Smoothing<float> smoothing)
      : net_(net),
        width_(width),
        lane_(thread_in_block() & (width - 1)),
        z_(outputs),
        target_(target),
        smoothing_(smoothing) {}

  [[nodiscard]] OE_DEVICE bool leads() const { return z_ != nullptr && lane_ == 0; }

  // Returns the summed loss, and replaces the outputs by their scaled errors.
  [[nodiscard]] OE_DEVICE float loss_and_errors(float scale) const {
    if (is_softmax(net_.loss)) return cross_entropy(scale);
    __syncwarp();  // the leader may be counting right answers
    return ordered_sum([&](int o) {
      const LossTerm<float> term = loss_term(net_.loss, z_[o], target_(o));
      z_[o] = scaled_error(term.error, scale);
      return term.loss;
    });
  }

 private:
  [[nodiscard]] OE_DEVICE float wanted(int o) const {
    return smoothing_.spread != 0 ? smoothing_(target_(o)) : target_(o);
  }

  template <class Body>
  OE_DEVICE void for_own_outputs(Body body) const {
    OE_DONT_UNROLL
    for (int o = lane_; o < net_.outputs && z_ != nullptr; o += width_) body(o);
  }

  template <class Term>
  [[nodiscard]] OE_DEVICE float ordered_sum(Term term) const {
    float sum = 0;
    OE_DONT_UNROLL
    for (int first = 0; first < net_.outputs; first += width_) {
      const int count = lesser(width_, net_.outputs - first);
      const float own = z_ != nullptr && lane_ < count ? term(first + lane_) : 0.0F;
      for (int lane = 0; lane < count; ++lane) sum += __shfl_sync(kWholeWarp, own, lane, width_);
    }
    return sum;
  }

  [[nodiscard]] OE_DEVICE float cross_entropy(float scale) const {
    float largest = -infinity<float>();
    for_own_outputs([&](int o) { largest = greater(z_[o], largest); });
    for (int distance = width_ / 2; distance > 0; distance /= 2) {
      largest = greater(__shfl_xor_sync(kWholeWarp, largest, distance), largest);
    }
    const bool is_one_hot = target_.row == nullptr && smoothing_.spread == 0;
    float mass = is_one_hot ? 1.0F : 0.0F;
    float picked = 0;
    if (z_ != nullptr && is_one_hot) {
      picked = z_[lesser(static_cast<uint32_t>(target_.label), static_cast<uint32_t>(net_.outputs - 1))] - largest;
    } else if (z_ != nullptr) {
      OE_DONT_UNROLL
      for (int o = 0; o < net_.outputs; ++o) {
        mass += wanted(o);
        picked = fma(wanted(o), z_[o] - largest, picked);
      }
    }
    __syncwarp();  // all have read the outputs
    const float sum = ordered_sum([&](int o) { return z_[o] = softmax_term(z_[o] - largest); });
    const float share = mass / sum;
    for_own_outputs([&](int o) { z_[o] = scaled_error(fma(z_[o], share, -wanted(o)), scale); });
    return fma(mass, log(sum), -picked);
  }

  const Network& net_;
  int width_;
  int lane_;
  float* z_;
  ExampleTarget<float> target_;
  Smoothing<float> smoothing_;
};

// Turns a block's outputs into their errors, and adds to the step's totals. `losses` and `rights` are scratch, with an
// entry a row.
template <class Team, class Rows, class Index>
OE_DEVICE void take_loss(Team team, const Pass& pass, int64_t run, int64_t step, const Rows& rows,
                         Matrix<Index> outputs, float* losses, float* rights, const uint32_t* spoiled) {
  const float error_scale = row_of(pass.plans, run)[step].error_scale;
  const int count = rows.count();
  int shift = 0;  // 2^shift lanes share a row
  while (1 << shift < lesser(kWarpSize, pass.net.outputs) && count << (shift + 1) <= team.size()) ++shift;
  OE_DONT_UNROLL
  for (int first = team.rank() / kWarpSize * kWarpSize >> shift; first < count; first += team.size() >> shift) {
    const int e = first + (thread_in_block() % kWarpSize >> shift);
    const int row = lesser(e, count - 1);
    const ExampleTarget<float> target = rows.target(row);
    const SharedExample example(pass.net, 1 << shift, e < count ? outputs[e] : nullptr, target, rows.smoothing());
    if (pass.counts_right && example.leads()) rights[e] = right_answers<float>(pass.net, outputs[e], target);
    const float loss = rows.weight(row) * example.loss_and_errors(error_scale * rows.weight(row));
    if (example.leads()) losses[e] = loss;
  }
  team.sync();                                 // the errors and losses are in place
  if (team.rank() != team.size() - 1) return;  // the last thread is the likeliest to be idle next
  Totals& totals = pass.totals[run * pass.steps + step];
  Totals sums = rows.first_example() > 0 ? totals : Totals{};
  OE_UNROLL_BY(4)
  for (int e = 0; e < count; ++e) sums.loss += losses[e];
  OE_DONT_UNROLL
  for (int e = 0; e < count && pass.counts_right; ++e) sums.right += rights[e];
  if (*spoiled != 0) sums.loss = canonical_nan<double>();
  totals = sums;
}

template <class Team, class Rows, class Index>
OE_DEVICE void write_predictions(Team team, const Pass& pass, int64_t run, const Rows& rows, Matrix<Index> outputs) {
  const int64_t first =
      (pass.examples_per_run != 0 ? 0 : (pass.first_run + run) * pass.data.count) + rows.first_example();
  float* to = pass.predictions + first * outputs_per_example(pass.net);
  const bool is_nan = has_diverged(pass, run);
  for_each_cell(team, rows.count(), pass.net.outputs, [&](int e, int o) {
    to[int64_t{e} * pass.net.outputs + o] = is_nan ? canonical_nan<float>() : canonical(outputs[e][o]);
  });
}

}  // namespace oe::cuda
