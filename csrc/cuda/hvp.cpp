// Hessian-vector products on a GPU.
#include "cuda/jobs.h"
#include "cuda/kernels.h"
#include "cuda/transfer.h"

namespace oe::cuda {

void run_hvp(const HvpJob<float>& job, const Execution& execution) {
  const int64_t params = job.net.params;
  Call call(execution, job.runs);
  Transfers shared(call);
  const Data<float> data = shared.input(job.data, job.net);
  const Step whole_data = whole_step(job.net, data);
  const Step* plan = shared.input(&whole_data, 1);
  const Shape shape{job.net, Task::kHessian, kRuleOf<PlainDescent>, hvp_block(job.net)};
  const Kernels kernels(shape, job.runs, call.limits(), execution.kernel, call.memory(), call.stream());

  Footprint footprint(call);
  footprint.input(job.weights, params);
  footprint.input(job.vectors, params);
  footprint.output(job.products, params);
  const int64_t teams = kernels.plan().teams;
  const int64_t size = plan_chunk(kernels.plan(), teams, footprint.bytes, kUsableMemory * free_bytes() / 2, 0);
  auto* spoiled = shared.scratch<uint32_t>(size);
  Transfers transfers[2] = {Transfers(call), Transfers(call)};
  Pass passes[2] = {kernels.pass(), kernels.pass()};

  const auto upload = [&](int set, int64_t first, int64_t runs) {
    Pass& pass = passes[set];
    transfers[set].rewind();
    pass.data = data;
    pass.runs = runs;
    pass.weights = transfers[set].input(job.weights, params, first, runs);
    pass.direction = transfers[set].input(job.vectors, params, first, runs);
    pass.gradient = transfers[set].output(job.products, params, first, runs);
    pass.plans = {plan, 0};
    pass.steps = 1;
    pass.batch_size = pass.end_example = data.count;
  };
  const auto compute = [&](int set) {
    const Pass& pass = passes[set];
    call.phases().enter(Phase::kEvaluation, pass.runs);
    clear(pass.gradient, pass.runs * params, call.stream());
    kernels.tiled().take_step(
        pass, {}, 0, [&](int64_t done) { call.pace(static_cast<double>(done) / static_cast<double>(data.count)); });
    const Export products{.runs = pass.runs,
                          .params = params,
                          .from = {pass.gradient, params},
                          .to = pass.gradient,
                          .to_stride = params,
                          .spoiled = spoiled,
                          .start = pass.weights};
    launch_find_spoiled(products, call.stream());
    launch(products, call.stream());
  };
  call.in_chunks(job.runs, size, {upload, compute, [&](int set) { transfers[set].download(); }});
}

}  // namespace oe::cuda
