// What the tiled kernels do with a block's share of a gradient: add it to the earlier blocks', or move the weight by it
// at once. Weights, moments and gradients stay in the flat layout.
#pragma once

#include "cuda/device/rules.cuh"

namespace oe::cuda {

// Takes sums[k] for the weight at first + k * step of the run's row, for k below `count`. All the loads of several
// weights come before the stores, to keep the memory busy.
template <bool kHasMany, class Sums>
OE_DEVICE void learn(const TiledRuns& runs, int64_t run, int64_t first, int64_t step, int count, Sums sums) {
  first += run * runs.net.params;
  if (runs.accumulates) {
    OE_DONT_UNROLL
    for (int k = 0; k < count; ++k, first += step) runs.gradient[first] += sums[k];
    return;
  }
  const Update<float> update = runs.blocks[run].update;
  visit_device_rule(runs.rule, [&](auto formula) {
    using Formula = decltype(formula);
    constexpr int kSections = 1 + Formula::kMoments;
    const auto take = [&]<int kCount>(int done) {
      float values[kCount][kSections];
      OE_UNROLL
      for (int k = 0; k < kCount; ++k) {
        OE_UNROLL
        for (int s = 0; s < kSections; ++s) values[k][s] = runs.sections[s][first + k * step];
      }
      OE_UNROLL
      for (int k = 0; k < kCount; ++k) {
        Formula::move(update, sums[done + k], values[k], 1);
        OE_UNROLL
        for (int s = 0; s < kSections; ++s) runs.sections[s][first + k * step] = values[k][s];
      }
      first += kCount * step;
    };
    int done = 0;
    if constexpr (kHasMany) {
      constexpr int kAtOnce = kSections == 3 ? 4 : 8;
      OE_DONT_UNROLL
      for (; done + kAtOnce <= count; done += kAtOnce) take.template operator()<kAtOnce>(done);
    }
    OE_DONT_UNROLL
    for (; done < count; ++done) take.template operator()<1>(done);
  });
}

OE_DEVICE void learn_one(const TiledRuns& runs, int64_t run, int64_t index, float sum) {
  const float sums[] = {sum};
  learn<false>(runs, run, index, 0, 1, sums);
}

}  // namespace oe::cuda
