// Says what a thread is doing: to a profiler as NVTX ranges, and to the caller as timings.
#pragma once

#include <cstdint>

namespace oe {

enum class Phase : int32_t { kValidation, kPacking, kTraining, kEvaluation, kCopies, kNone };

class PhaseSeconds {
 public:
  double operator[](Phase phase) const { return seconds_[static_cast<int>(phase)]; }
  void add(Phase phase, double seconds) { seconds_[static_cast<int>(phase)] += seconds; }

  void add(const PhaseSeconds& other, double share) {
    for (int phase = 0; phase < kCount; ++phase) seconds_[phase] += share * other.seconds_[phase];
  }

 private:
  static constexpr int kCount = static_cast<int>(Phase::kNone);
  double seconds_[kCount] = {};
};

double seconds_now();
bool has_nvtx();

// A range alone, for work too short to read the clock around. `runs` is its payload, or 0 where not yet known.
class Range {
 public:
  Range(Phase phase, int64_t runs) { begin(phase, runs); }
  ~Range() { end(); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;

  static void begin(Phase phase, int64_t runs);
  static void end();
};

// It hides the ranges within it, so that those named "training" hold the caller's work alone.
class SelfTestRange {
 public:
  SelfTestRange();
  ~SelfTestRange();
  SelfTestRange(const SelfTestRange&) = delete;
  SelfTestRange& operator=(const SelfTestRange&) = delete;
};

// One phase after another, on the thread that made it.
class Phases {
 public:
  Phases(Phase first, int64_t runs) { enter(first, runs); }
  ~Phases() { leave(); }
  Phases(const Phases&) = delete;
  Phases& operator=(const Phases&) = delete;

  void enter(Phase phase, int64_t runs);
  void leave() { enter(Phase::kNone, 0); }

  // Interrupts the current phase.
  template <class Body>
  void within(Phase phase, int64_t runs, Body body) {
    const Phase interrupted = current_;
    const int64_t its_runs = runs_;
    enter(phase, runs);
    body();
    enter(interrupted, its_runs);
  }

  [[nodiscard]] const PhaseSeconds& seconds() const { return seconds_; }

 private:
  Phase current_ = Phase::kNone;
  int64_t runs_ = 0;
  double since_ = 0;
  PhaseSeconds seconds_;
};

}  // namespace oe
