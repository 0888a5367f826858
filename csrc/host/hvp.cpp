// Hessian-vector products on the host: a worker takes one run after another.
#include <memory>

#include "host/passes.h"

namespace oe {
namespace {

template <class T>
void run_hvp(const HostBackend& backend, const HvpJob<T>& job, const Execution& execution) {
  MakeHessian<T> make = nullptr;
  backend.choose(execution, make);
  const double examples = static_cast<double>(job.runs) * static_cast<double>(job.data.count);
  const Workload workload{job.runs, 18 * examples * weight_uses(job.net), examples};
  const double numbers = 2 * (3 * padded_weights(job.net) + signal_numbers(job.net, hessian_block(job.net)));
  require_memory(numbers * sizeof(T) * worker_count(workload, execution.threads), "the threads' scratch");
  run_workers(workload, execution, [&](Worker& worker) {
    const std::unique_ptr<Hessian<T>> hessian(make(job.net, worker));
    const int64_t params = job.net.params;
    for (int64_t run = 0; worker.next_task(run);) {
      const Range range(Phase::kEvaluation, 1);
      const T* weights = row_of(job.weights, run);
      T* product = job.products + run * params;
      hessian->multiply(job.data, weights, row_of(job.vectors, run), product);
      if (!canonicalize(product, params) || !std::all_of(weights, weights + params, is_finite<T>)) {
        std::fill_n(product, params, canonical_nan<T>());
      }
    }
  });
}

}  // namespace

// Out of line, so that no copy of them is compiled for a wider instruction set.
template <class T>
Hessian<T>::Hessian() = default;

template <class T>
Hessian<T>::~Hessian() = default;

template class Hessian<float>;
template class Hessian<double>;

void HostBackend::hvp(const HvpJob<float>& job, const Execution& execution) const { run_hvp(*this, job, execution); }

void HostBackend::hvp(const HvpJob<double>& job, const Execution& execution) const { run_hvp(*this, job, execution); }

}  // namespace oe
