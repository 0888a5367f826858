// How many runs a call has.
#pragma once

#include "api/boundary.h"
#include "core/problem.h"

namespace oe {

constexpr int64_t kMostRuns = INT32_MAX;

// Works out the number of runs from inputs that each hold one value a run, or one for all.
class RunCount {
 public:
  void include(int64_t count, std::string_view name) {
    if (count < 1) refuse(name, " has ", count, " runs, but needs at least 1");
    if (count > kMostRuns) refuse(name, " has ", count, " runs, but a call takes at most ", kMostRuns);
    if (count == 1 || count == runs_) return;
    if (runs_ != 1) {
      refuse(name, " has ", count, " runs, but ", source_, " has ", runs_, "; give each the same number of runs, or 1");
    }
    runs_ = count;
    source_ = name;
  }

  template <class T>
  PerRun<T> include(const T* data, int64_t count, int64_t stride, std::string_view name) {
    include(count, name);
    return {data, count == 1 ? 0 : stride};
  }

  // Refuses unless what has been included has so many runs, or 1.
  void require(int64_t runs, const char* what, const char* other) const {
    if (runs_ != 1 && runs_ != runs) refuse(what, " has ", runs_, " runs, but ", other, " has ", runs);
  }

  [[nodiscard]] int64_t value() const { return runs_; }

 private:
  int64_t runs_ = 1;
  std::string source_;
};

}  // namespace oe
