// One run in a team's workspace: its way in and out, and the updates of its weights.
#pragma once

#include "cuda/device/rules.cuh"
#include "cuda/device/team.cuh"

namespace oe::cuda {

template <class Team>
struct Resident {
  const Pass& pass;
  Team team;
  float* core;
  float* extras;

  OE_DEVICE explicit Resident(const Pass& launch)
      : pass(launch), team(), core(Team::core(launch)), extras(Team::extras(launch)) {}

  [[nodiscard]] OE_DEVICE float* at(int64_t offset) const { return core + static_cast<int>(offset); }
  [[nodiscard]] OE_DEVICE Matrix<> matrix(Region region) const { return {at(region.offset), region.stride}; }
  [[nodiscard]] OE_DEVICE float* gradient() const { return extras + static_cast<int>(pass.layout.gradient); }
  [[nodiscard]] OE_DEVICE int table_size() const { return pass.net.vocabulary * pass.net.embedding_dim; }

  [[nodiscard]] OE_DEVICE uint32_t* spoiled() const { return reinterpret_cast<uint32_t*>(at(pass.layout.spoiled)); }

  // 0 is the weights, then come the moments.
  [[nodiscard]] OE_DEVICE float* section(int index) const {
    return index == 0 ? core : extras + (index - 1) * static_cast<int>(pass.layout.section_size);
  }

  OE_DEVICE void load(int64_t run) const {
    const auto clear = [&](float* memory, int64_t floats) {
      for_each_index(team, static_cast<int>(floats / kQuad), [&](int quad) { store_quad(memory + quad * kQuad, {}); });
    };
    clear(core, pass.layout.core_size);
    clear(extras, pass.layout.extras_size);
    team.sync();  // cleared
    const float* weights = row_of(pass.weights, run);
    const int64_t row = run * pass.net.params;
    const bool resumes_step = pass.accumulates && pass.first_example > 0;
    for_each_weight([&](int place, int64_t flat) {
      core[place] = weights[flat];
      watch(place);
      if (moments_of(pass.rule) >= 1) section(1)[place] = pass.sections[1][row + flat];
      if (moments_of(pass.rule) >= 2) section(2)[place] = pass.sections[2][row + flat];
      if (resumes_step) gradient()[place] = pass.gradient[row + flat];
    });
    team.sync();  // loaded
  }

  OE_DEVICE void save(int64_t run) const {
    const int64_t row = run * pass.net.params;
    for_each_weight([&](int place, int64_t flat) {
      if (pass.task == Task::kTrain) pass.sections[0][row + flat] = core[place];
      if (moments_of(pass.rule) >= 1) pass.sections[1][row + flat] = section(1)[place];
      if (moments_of(pass.rule) >= 2) pass.sections[2][row + flat] = section(2)[place];
      if (pass.gradient != nullptr) pass.gradient[row + flat] = gradient()[place];
    });
  }

  // Calls body(place in a section, index in the flat weights), and so never touches padding.
  template <class Body>
  OE_DEVICE void for_each_weight(Body body) const {
    for_each_index(team, table_size(), [&](int entry) { body(entry, entry); });
    OE_DONT_UNROLL
    for (int index = 0; index < pass.net.depth; ++index) {
      const LayerLayout& layer = pass.layers[index];
      const Layer flat = layer.flat;
      for_each_cell(team, flat.outputs, flat.inputs + (pass.net.has_bias ? 1 : 0), [&](int o, int i) {
        const bool is_bias = i == flat.inputs;
        body(static_cast<int>(is_bias ? layer.bias + o : layer.weights.offset + o * layer.weights.stride + i),
             is_bias ? flat.bias + o : flat.matrix + int64_t{o} * flat.inputs + i);
      });
    }
  }

  OE_DEVICE void update_one(const Update<float>& update, int place, float sum) const {
    visit_device_rule(pass.rule, [&](auto formula) {
      using Formula = decltype(formula);
      constexpr int kSections = 1 + Formula::kMoments;
      float values[kSections];
      OE_UNROLL
      for (int s = 0; s < kSections; ++s) values[s] = section(s)[place];
      Formula::move(update, sum, values, 1);
      OE_UNROLL
      for (int s = 0; s < kSections; ++s) section(s)[place] = values[s];
    });
  }

  // Updates the first `count` of four neighbours, or all of them.
  OE_DEVICE void update_quad(const Update<float>& update, int place, const float (&sums)[kQuad], int count) const {
    visit_device_rule(pass.rule, [&](auto formula) {
      using Formula = decltype(formula);
      constexpr int kSections = 1 + Formula::kMoments;
      Quad quads[kSections];
      OE_UNROLL
      for (int s = 0; s < kSections; ++s) quads[s] = load_quad(section(s) + place);
      OE_UNROLL
      for (int k = 0; k < kQuad; ++k) {
        float values[kSections];
        OE_UNROLL
        for (int s = 0; s < kSections; ++s) values[s] = quads[s].at[k];
        Formula::move(update, sums[k], values, 1);
        OE_UNROLL
        for (int s = 0; s < kSections; ++s) quads[s].at[k] = k < count ? values[s] : 0.0F;
      }
      OE_UNROLL
      for (int s = 0; s < kSections; ++s) store_quad(section(s) + place, quads[s]);
    });
  }

  // Uses up a stored gradient.
  OE_DEVICE void update_from_gradient(const Update<float>& update, int place) const {
    update_one(update, place, gradient()[place]);
    gradient()[place] = 0;
    watch(place);
  }

 private:
  // A dense weight that is not finite spoils the loss by itself, but a row of the table may go unread.
  OE_DEVICE void watch(int place) const {
    if (place < table_size() && !is_finite(core[place])) atomicOr(spoiled(), 1U);
  }
};

}  // namespace oe::cuda
