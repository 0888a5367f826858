// What the API asks of a back end. Jobs arrive validated.
#pragma once

#include <orderengine/orderengine.h>

#include <chrono>
#include <memory>

#include "core/ensemble.h"
#include "core/phases.h"
#include "core/problem.h"
#include "core/stopping.h"

namespace oe {

constexpr int kMostDevices = 256;
constexpr std::chrono::milliseconds kReportInterval{50};

struct Progress {
  oe_progress_callback callback;  // may be null
  void* context;
};

struct Execution {
  const char* isa;
  const char* kernel;
  int threads;
  Progress progress;
  int device = -1;
  void* stream = nullptr;
};

struct StepList {
  const int64_t* steps;
  int64_t count;
};

// Past the end it gives a step that is never reached.
inline int64_t step_at(StepList list, int64_t index) { return index < list.count ? list.steps[index] : INT64_MAX; }

// Optional inputs and outputs are null when absent. orderengine.h describes each.
template <class T>
struct TrainJob {
  Network net;
  Data<T> data;
  Orders orders;
  Optimizer optimizer;
  int64_t runs;
  int64_t start_step;
  int64_t stop_step;
  StepList records;
  StepList snapshots;
  List<Data<T>> held_out;
  Objective<T> objective;
  Stopping stopping;

  StateIn<T> in;
  PerRun<oe_watch> watch;
  PerRun<T> best_weights;
  PerRun<uint64_t> dropout_seeds;  // null unless the network has dropout

  struct {
    T* weights;
    T* deltas;
    T* moments[kMostMoments];
    int64_t* steps_taken;
    int64_t* diverged_at;
    double* loss;
    double* held_out_loss;
    double* held_out_accuracy;
    T* snapshots;
    oe_watch* watch;
    T* best_weights;
  } out;
};

enum class Query : int32_t { kEvaluate, kPredict, kGradient, kEachLoss };

// One pass over the data with fixed weights.
template <class T>
struct QueryJob {
  Query query;
  Network net;
  Data<T> data;
  int64_t runs;
  PerRun<T> weights;
  double* loss;      // kEvaluate: one a run. kEachLoss: one a run and example.
  double* accuracy;  // kEvaluate, optional
  T* values;         // the predictions or the gradients
};

template <class T>
struct HvpJob {
  Network net;
  Data<T> data;
  int64_t runs;
  PerRun<T> weights;
  PerRun<T> vectors;
  T* products;
};

template <class T>
struct InfluenceJob {
  const TrainJob<T>& training;
  List<Data<T>> targets;
  List<Data<T>> probes;
  double memory;  // in bytes, for all threads

  struct {
    double* value;
    double* by_example;
    double* by_slot;
    double* by_rate;
    T* by_init;
    double* by_probe;
  } out;
};

struct Trained {
  oe_report report;
  PhaseSeconds seconds;
  double examples;  // that all runs have read
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  // Throws if the back end can't run as asked; otherwise says what it would use.
  [[nodiscard]] virtual oe_report check(const Execution& execution) const = 0;
  [[nodiscard]] virtual Trained train(const TrainJob<float>& job, const Execution& execution) const = 0;
  [[nodiscard]] virtual Trained train(const TrainJob<double>& job, const Execution& execution) const = 0;
  virtual void query(const QueryJob<float>& job, const Execution& execution) const = 0;
  virtual void query(const QueryJob<double>& job, const Execution& execution) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Ensemble<float>> ensemble(const EnsembleJob<float>& job,
                                                                  const Execution& execution) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Ensemble<double>> ensemble(const EnsembleJob<double>& job,
                                                                   const Execution& execution) const = 0;
  virtual void hvp(const HvpJob<float>& job, const Execution& execution) const = 0;
  virtual void hvp(const HvpJob<double>& job, const Execution& execution) const = 0;
  [[nodiscard]] virtual oe_report influence(const InfluenceJob<float>& job, const Execution& execution) const = 0;
  [[nodiscard]] virtual oe_report influence(const InfluenceJob<double>& job, const Execution& execution) const = 0;

 protected:
  ~Backend() = default;  // back ends are constants that outlive every call, even one running at exit
};

}  // namespace oe
