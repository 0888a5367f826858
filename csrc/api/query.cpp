// Passes over the data with fixed weights.
#include "api/boundary.h"
#include "api/dataset.h"
#include "api/execution.h"
#include "api/net.h"
#include "api/runs.h"

namespace oe {
namespace {

struct Request {
  Query query;
  const oe_net* net;
  const oe_array* weights;
  const oe_dataset* data;
  const oe_execution* execution;
  double* loss;
  double* accuracy;
  void* values;
};

template <class T>
void run_typed(const Request& request) {
  const oe_dataset& data = required(request.data, "data");
  const Network net = data.fit(request.net->network);
  Phases phases(Phase::kValidation, request.weights->rows);
  const QueryJob<T> job{request.query,
                        net,
                        request.query == Query::kPredict ? data.inputs_for<T>(net, "") : data.examples_for<T>(net, ""),
                        request.weights->rows,
                        {static_cast<const T*>(request.weights->data), request.weights->row_stride},
                        request.loss,
                        request.accuracy,
                        static_cast<T*>(request.values)};
  if (job.query == Query::kPredict) {
    require_addressable(static_cast<double>(job.runs) * static_cast<double>(job.data.count) *
                            static_cast<double>(outputs_per_example(net)),
                        "the predictions");
  }
  Needs needs(net, job.runs, 1, job.data.count, sizeof(T));
  needs.include(*request.weights, "weights");
  data.include_in(needs);
  const Placement placement = place(request.execution, needs);
  phases.leave();
  placement.backend.query(job, placement.execution);
}

oe_status run(const Request& request) {
  return guarded([&] {
    check_weights(required(request.net, "net").network, required(request.weights, "weights"), "weights");
    if (request.loss == nullptr && request.values == nullptr) refuse("the output buffer is NULL");
    request.weights->type == OE_FLOAT32 ? run_typed<float>(request) : run_typed<double>(request);
  });
}

}  // namespace
}  // namespace oe

oe_status oe_query_check(const oe_net* net, const oe_array* weights, const oe_dataset* data, int32_t needs_targets) {
  return oe::guarded([&] {
    oe::check_weights(oe::required(net, "net").network, oe::required(weights, "weights"), "weights");
    const oe_dataset& examples = oe::required(data, "data");
    const oe::Network network = examples.fit(net->network);
    const auto check = [&]<class T>(T) {
      std::ignore = needs_targets != 0 ? examples.examples_for<T>(network, "") : examples.inputs_for<T>(network, "");
    };
    weights->type == OE_FLOAT32 ? check(float{}) : check(double{});
  });
}

oe_status oe_evaluate(const oe_net* net, const oe_array* weights, const oe_dataset* data, const oe_execution* execution,
                      double* loss, double* accuracy) {
  return oe::run({oe::Query::kEvaluate, net, weights, data, execution, loss, accuracy, nullptr});
}

oe_status oe_evaluate_each(const oe_net* net, const oe_array* weights, const oe_dataset* data,
                           const oe_execution* execution, double* losses) {
  return oe::run({oe::Query::kEachLoss, net, weights, data, execution, losses, nullptr, nullptr});
}

oe_status oe_predict(const oe_net* net, const oe_array* weights, const oe_dataset* data, const oe_execution* execution,
                     void* outputs) {
  return oe::run({oe::Query::kPredict, net, weights, data, execution, nullptr, nullptr, outputs});
}

oe_status oe_gradient(const oe_net* net, const oe_array* weights, const oe_dataset* data, const oe_execution* execution,
                      void* gradients) {
  return oe::run({oe::Query::kGradient, net, weights, data, execution, nullptr, nullptr, gradients});
}

oe_status oe_hvp(const oe_net* net, const oe_array* weights, const oe_dataset* data, const oe_array* vectors,
                 const oe_execution* execution, void* products) {
  using namespace oe;
  return guarded([&] {
    required(net, "net");
    const Network network = required(data, "data").fit(net->network);
    check_weights(network, required(weights, "weights"), "weights");
    check_weights(network, required(vectors, "vectors"), "vectors");
    if (vectors->type != weights->type) refuse("vectors must have the type of weights");
    Needs needs;
    needs.include(*weights, "weights");
    needs.include(*vectors, "vectors");
    data->include_in(needs);
    const auto run = [&]<class T>(T* out) {
      RunCount runs;
      const PerRun<T> at =
          runs.include(static_cast<const T*>(weights->data), weights->rows, weights->row_stride, "weights");
      const PerRun<T> along =
          runs.include(static_cast<const T*>(vectors->data), vectors->rows, vectors->row_stride, "vectors");
      const HvpJob<T> job{network, data->examples_for<T>(network, ""), runs.value(), at,
                          along,   &required(out, "products")};
      const Placement placement = place(execution, needs);
      placement.backend.hvp(job, placement.execution);
    };
    weights->type == OE_FLOAT32 ? run(static_cast<float*>(products)) : run(static_cast<double*>(products));
  });
}
