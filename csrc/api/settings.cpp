#include "api/settings.h"

#include <algorithm>
#include <cmath>

#include "core/array_types.h"

namespace oe {
namespace {

std::string listed(const std::vector<std::string_view>& names) {
  std::string text;
  for (const std::string_view name : names) text += join(text.empty() ? "'" : ", '", name, "'");
  return text;
}

}  // namespace

int index_of(const char* choice, const std::vector<std::string_view>& names, const char* what) {
  const auto found = std::ranges::find(names, std::string_view(&required(choice, what)));
  if (found != names.end()) return static_cast<int>(found - names.begin());
  refuse(what, " is '", choice, "', but must be one of ", listed(names));
}

PerRun<double> checked_values(oe_values values, std::string_view name, const Limits& limits, RunCount& runs) {
  if (!is_given(values)) return {};
  if (limits.is_whole && limits.highest == 1 && values.count != 1)
    refuse(name, " has ", values.count, " values, but one must serve all runs");
  const PerRun<double> result = runs.include(values.data, values.count, 1, name);
  if (values.data == nullptr) refuse(name, " is NULL");
  for (int64_t run = 0; run < values.count; ++run) {
    const double value = values.data[run];
    if (value >= limits.lowest && value <= limits.highest && (!limits.is_whole || is_whole(value))) continue;
    refuse(name, values.count == 1 ? "" : join("[", run, "]"), " is ", value, ", but must be ", limits.in_words);
  }
  return result;
}

GivenSettings::GivenSettings(oe_settings given, const char* what) {
  require_between(given.count, 0, INT32_MAX, join("the count of ", what));
  if (given.count == 0) return;
  items_ = {&required(given.items, what), static_cast<size_t>(given.count)};
  for (const oe_setting& item : items_) {
    if (item.name == nullptr) refuse("a name in ", what, " is NULL");
    if (!is_given(item.values)) refuse("'", item.name, "' in ", what, " has no values");
  }
}

oe_values GivenSettings::take(const Setting& setting, oe_values unnamed) {
  known_.emplace_back(setting.name);
  oe_values values = unnamed;
  for (const oe_setting& item : items_) values = known_.back() == item.name ? item.values : values;
  return is_given(values) || std::isnan(setting.default_value) ? values : oe_values{&setting.default_value, 1};
}

void GivenSettings::refuse_others(std::string_view owner) const {
  for (const oe_setting& item : items_) {
    if (std::ranges::find(known_, item.name) != known_.end()) continue;
    refuse(owner, " has no setting '", item.name, "'", known_.empty() ? "" : "; it has ", listed(known_));
  }
}

}  // namespace oe
