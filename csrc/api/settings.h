// Checks choices by name, and numbers that may differ by run.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "api/runs.h"
#include "core/setting.h"

namespace oe {

// The place of `choice` among the names.
int index_of(const char* choice, const std::vector<std::string_view>& names, const char* what);

inline bool is_given(oe_values values) { return values.data != nullptr || values.count != 0; }

// Null if they are not given.
PerRun<double> checked_values(oe_values values, std::string_view name, const Limits& limits, RunCount& runs);

// The caller's named numbers. A later one replaces an earlier one of the same name.
class GivenSettings {
 public:
  GivenSettings(oe_settings given, const char* what);

  [[nodiscard]] std::span<const oe_setting> items() const { return items_; }

  // The values that are named so, or else `unnamed`, or else the default.
  oe_values take(const Setting& setting, oe_values unnamed = {});
  // Of those that nothing has taken.
  void refuse_others(std::string_view owner) const;

 private:
  std::span<const oe_setting> items_;
  std::vector<std::string_view> known_;
};

}  // namespace oe
