#include "api/optimizer.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <utility>

#include "api/schedule.h"
#include "api/settings.h"
#include "core/update.h"
#include "core/walk.h"

namespace oe {
namespace {

constexpr Setting kClipNorm{"clip_norm", kNoDefault, {DBL_TRUE_MIN, kUnbounded, false, "above 0; inf clips nothing"}};

template <class Kind>
constexpr Setting kLrOf{"lr", Kind::kLr, kNotNegative};
template <class Kind>
constexpr Setting kWeightDecayOf{"weight_decay", Kind::kWeightDecay, kNotNegative};

// The settings that have a field of their own in oe_optimizer.
oe_values field_for(std::string_view name, const oe_optimizer& options) {
  static constexpr double kYes = 1;
  if (name == "nesterov") return options.nesterov != 0 ? oe_values{&kYes, 1} : oe_values{};
  if (name == "lr") return options.lr;
  if (name == "weight_decay") return options.weight_decay;
  if (name == "momentum") return options.momentum;
  if (name == "betas[0]") return options.beta1;
  if (name == "betas[1]") return options.beta2;
  return name == "eps" ? options.eps : oe_values{};
}

template <class Kind>
Rule rule_for(const Uses& uses) {
  return Kind::formula(uses, []<class Formula>(Formula) { return kRuleOf<Formula>; });
}

// The factors of `lr_scale` or `decay_scale`, and which of them each tensor takes.
class Scales {
 public:
  Scales(oe_settings given, const char* what, const Lowered* net, RunCount& runs)
      : chosen_(net != nullptr ? net->tensors.size() : 0, kAbsent) {
    const GivenSettings patterns(given, what);
    for (const oe_setting& pattern : patterns.items()) {
      const std::string name = join(what, "['", pattern.name, "']");
      factors_.push_back(checked_values(pattern.values, name, kNotNegative, runs));
      if (net != nullptr && !match(pattern.name, net->tensor_names))
        refuse(name, " matches no tensor of the network, whose names are ", some_of(net->tensor_names));
    }
  }

  [[nodiscard]] int choice(size_t tensor) const { return chosen_[tensor]; }
  [[nodiscard]] PerRun<double> factors(size_t tensor) const {
    return chosen_[tensor] != kAbsent ? factors_[static_cast<size_t>(chosen_[tensor])] : PerRun<double>{};
  }

 private:
  bool match(const char* pattern, const std::vector<std::string>& names) {
    bool matches = false;
    for (size_t tensor = 0; tensor < names.size(); ++tensor) {
      if (fnmatch(pattern, names[tensor].c_str(), FNM_NOESCAPE) != 0) continue;
      chosen_[tensor] = static_cast<int>(factors_.size()) - 1;
      matches = true;
    }
    return matches;
  }

  static std::string some_of(const std::vector<std::string>& names) {
    constexpr size_t kShown = 16;
    std::string text;
    for (size_t k = 0; k < std::min(names.size(), kShown); ++k) text += join(k == 0 ? "'" : ", '", names[k], "'");
    return names.size() > kShown ? join(text, " and ", names.size() - kShown, " more") : text;
  }

  std::vector<PerRun<double>> factors_;
  std::vector<int> chosen_;
};

// The tensor of the last product, which for a tied head is the embedding's table.
int output_matrix(const Program& program) {
  for (int index = program.ops.count - 1; index >= 0; --index) {
    const Op& op = program.ops[index];
    if (is_a<Linear>(op) || is_a<TiedHead>(op)) return op.weight;
  }
  return kAbsent;
}

}  // namespace

OptimizerTraits optimizer_traits(int kind) {
  OptimizerTraits traits{};
  Optimizers::visit(kind, [&]<class Kind>(Kind) {
    Uses all{true, {}};
    std::ranges::fill(all.settings, true);
    traits = {Kind::kName, Optimizers::index_of<typename Kind::Family>(), moments_of(rule_for<Kind>({})),
              moments_of(rule_for<Kind>(all))};
  });
  return traits;
}

CheckedOptimizer::CheckedOptimizer(const oe_optimizer* given, const Lowered* net, RunCount& runs) {
  const oe_optimizer options = sized(given, "optimizer");
  if (options.kind < 0 || options.kind >= Optimizers::kCount) {
    std::string names;
    for (int kind = 0; kind < Optimizers::kCount; ++kind) names += join(", '", optimizer_traits(kind).name, "'");
    refuse("the optimizer's kind is ", options.kind, ", but must be what oe_optimizer_kind gives for one of",
           names.substr(1));
  }
  optimizer_.kind = options.kind;
  GivenSettings settings(options.settings, "settings");
  const auto take = [&](const Setting& setting, PerRun<double>& values) {
    const oe_values chosen = settings.take(setting, field_for(setting.name, options));
    values = checked_values(chosen, setting.name, setting.limits, runs);
    return std::any_of(chosen.data, chosen.data + chosen.count, [](double value) { return value != 0; });
  };
  Optimizers::visit(options.kind, [&]<class Kind>(Kind) {
    static_assert(std::size(Kind::kSettings) <= kMostSettings);
    Uses uses{};
    take(kLrOf<Kind>, optimizer_.lr);
    uses.decay = take(kWeightDecayOf<Kind>, optimizer_.weight_decay);
    optimizer_.schedule = checked_schedule(options, runs);
    for (size_t k = 0; k < std::size(Kind::kSettings); ++k)
      uses.settings[k] = take(Kind::kSettings[k], optimizer_.settings[k]);
    take(kClipNorm, optimizer_.clip_norm);
    settings.refuse_others(Kind::kName);
    optimizer_.rule = rule_for<Kind>(uses);
    group_tensors(options, net, Kind::kOrthogonalises, runs);
  });
}

void CheckedOptimizer::group_tensors(const oe_optimizer& options, const Lowered* net, bool orthogonalises,
                                     RunCount& runs) {
  const Scales lr(options.lr_scale, "lr_scale", net, runs);
  const Scales decay(options.decay_scale, "decay_scale", net, runs);
  if (net == nullptr || (options.lr_scale.count == 0 && options.decay_scale.count == 0 && !orthogonalises)) return;
  const int last_matrix = output_matrix(net->program);
  std::vector<std::array<int, 4>> keys;
  for (size_t index = 0; index < net->tensors.size(); ++index) {
    const Tensor& tensor = net->tensors[index];
    const bool is_hidden = orthogonalises && is_matrix(tensor) && std::cmp_not_equal(index, last_matrix);
    const TensorGroup group{lr.factors(index), decay.factors(index), is_hidden ? tensor.rows : 0,
                            is_hidden ? tensor.columns : 0};
    const std::array key{lr.choice(index), decay.choice(index), group.rows, group.columns};
    group_of_.push_back(static_cast<int>(std::ranges::find(keys, key) - keys.begin()));
    if (group_of_.back() < std::ssize(keys)) continue;
    keys.push_back(key);
    groups_.push_back(group);
  }
  optimizer_.groups = groups_.data();
  optimizer_.group_count = static_cast<int>(groups_.size());
  optimizer_.group_of = group_of_.data();
  if (orthogonalises && !has_hidden_matrices(optimizer_))
    refuse("Muon moves hidden matrices, but the network has none before its output layer's; use AdamW");
}

void CheckedOptimizer::set_schedule_steps(std::vector<double> steps) {
  const int64_t stride = steps.size() > 1 ? 1 : 0;
  optimizer_.schedule.steps = {arrays_.emplace_back(std::move(steps)).data(), stride};
}

void CheckedOptimizer::keep_copies(int64_t runs) {
  const auto keep = [&](PerRun<double>& values, int64_t columns = 1) {
    if (values.data != nullptr)
      values.data = arrays_.emplace_back(values.data, row_of(values, runs - 1) + columns).data();
  };
  for_each_number(optimizer_, keep);
  keep(optimizer_.schedule.factors, optimizer_.schedule.length);
  for (TensorGroup& group : groups_) {
    keep(group.lr_scale);
    keep(group.decay_scale);
  }
}

bool CheckedOptimizer::is_laid_out_like(const CheckedOptimizer& other) const {
  return optimizer_.rule == other.optimizer_.rule && group_of_ == other.group_of_ &&
         (optimizer_.clip_norm.data == nullptr) == (other.optimizer_.clip_norm.data == nullptr);
}

}  // namespace oe

oe_status oe_optimizer_check(const oe_optimizer* optimizer) {
  return oe::guarded([&] {
    oe::RunCount runs;
    const oe::CheckedOptimizer checked(optimizer, nullptr, runs);
  });
}

const char* oe_optimizer_name(int32_t kind) { return oe::optimizer_traits(kind).name; }

int32_t oe_optimizer_kind(const char* name) {
  for (int kind = 0; kind < oe::Optimizers::kCount && name != nullptr; ++kind) {
    if (std::string_view(name) == oe_optimizer_name(kind)) return kind;
  }
  return -1;
}
