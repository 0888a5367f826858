// Hessian-vector products on the host: a worker takes one run after another.
#include <memory>

#include "host/buffer.h"
#include "host/passes.h"

namespace oe {
namespace {

template <class T>
void run_hvp(const HostBackend& backend, const HvpJob<T>& job, const Execution& execution) {
  const int capacity = hvp_block(job.net);
  Derivatives<T> kernels{};
  Kernel<T> unused{};
  backend.choose(execution, unused, kernels);
  const SheetLayout layout(job.net);
  const Sheets& sheets = layout.view();
  const double examples = static_cast<double>(job.runs) * static_cast<double>(job.data.count);
  const Workload workload{job.runs, 18 * examples * weight_uses(job.net), examples};
  const double numbers = 3 * static_cast<double>(sheets.size) + hessian_numbers(job.net, capacity);
  require_memory(numbers * sizeof(T) * worker_count(workload, execution.threads), "the threads' scratch");
  run_workers(workload, execution, [&](Worker& worker) {
    const std::unique_ptr<Hessian<T>> hessian(kernels.make_hessian(job.net, sheets, capacity, worker));
    const Buffer memory(static_cast<size_t>(3 * sheets.size) * sizeof(T));
    T* at = memory.as<T>();
    T* direction = at + sheets.size;
    T* sums = direction + sheets.size;
    const int64_t params = job.net.params;
    for (int64_t run = 0; worker.next_task(run);) {
      const Range range(Phase::kEvaluation, 1);
      const T* weights = row_of(job.weights, run);
      to_sheets(sheets, weights, at);
      to_sheets(sheets, row_of(job.vectors, run), direction);
      std::fill_n(sums, sheets.size, T{0});
      hessian->aim(at, direction);
      for_each_block(job.net, job.data, capacity, [&](const Block<T>& block, int64_t) {
        hessian->add_product(job.data, block, sums, nullptr);
        worker.advance(block.most);
      });
      hessian->finish(sums);
      T* product = job.products + run * params;
      to_flat(sheets, sums, product);
      if (!canonicalize(product, params) || !std::all_of(weights, weights + params, is_finite<T>)) {
        std::fill_n(product, params, canonical_nan<T>());
      }
    }
  });
}

}  // namespace

void HostBackend::hvp(const HvpJob<float>& job, const Execution& execution) const { run_hvp(*this, job, execution); }

void HostBackend::hvp(const HvpJob<double>& job, const Execution& execution) const { run_hvp(*this, job, execution); }

}  // namespace oe
