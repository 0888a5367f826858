// Mistakes that only a caller in C can make.
#include <doctest/doctest.h>

#include <utility>

#include "job.h"

namespace oe::test {
namespace {

// Empty if the call was refused with a message that holds `words`; otherwise what happened instead.
std::string unless_refused(oe_status status, const char* words) {
  if (status != OE_INVALID_ARGUMENT) return "status " + std::to_string(status);
  const std::string message = oe_last_error();
  return message.find(words) != std::string::npos ? "" : message;
}

#define CHECK_REFUSED(call, words) CHECK(unless_refused(call, words) == "")

TEST_CASE("networks") {
  const int64_t widths[] = {2, 3};
  oe_net_options options = oe_default_net_options();
  oe_net* net = nullptr;
  options.width_count = 2;
  CHECK_REFUSED(oe_net_create(nullptr, &net), "options is NULL");
  CHECK_REFUSED(oe_net_create(&options, &net), "widths is NULL");
  options.widths = widths;
  CHECK_REFUSED(oe_net_create(&options, nullptr), "net is NULL");
  options.loss = nullptr;
  CHECK_REFUSED(oe_net_create(&options, &net), "loss is NULL");
  options.activation = nullptr;
  CHECK_REFUSED(oe_net_create(&options, &net), "activation is NULL");
  --options.size;
  CHECK_REFUSED(oe_net_create(&options, &net), "options.size");
  CHECK(net == nullptr);
  CHECK(oe_net_params(nullptr) == 0);
  oe_net_destroy(nullptr);

  const Job job({});
  const uint64_t seed = 0;
  float weight = 0;
  CHECK_REFUSED(oe_net_init(nullptr, &seed, 1, nullptr, &weight), "net is NULL");
  CHECK_REFUSED(oe_net_init(job.options().net, nullptr, 1, nullptr, &weight), "seeds is NULL");
  CHECK_REFUSED(oe_net_init(job.options().net, &seed, -1, nullptr, &weight), "seeds is -1");
  CHECK_REFUSED(oe_net_init(job.options().net, &seed, 1, nullptr, nullptr), "weights is NULL");
}

TEST_CASE("a layer refuses a field that would otherwise be passed over") {
  const auto create = [](const auto& change) {
    oe_layer layers[] = {oe_default_layer("residual"), oe_default_layer("linear")};
    layers[0].layers = layers[1].inputs = layers[1].outputs = 1;
    change(layers);
    oe_net* net = nullptr;
    const oe_status status = oe_net_create_from_layers(layers, 2, "mse", &net);
    oe_net_destroy(net);
    return status;
  };
  CHECK(create([](oe_layer*) {}) == OE_OK);
  CHECK_REFUSED(create([](oe_layer* layers) { layers[1].activation = "relu"; }), "(linear): it takes no activation");
  CHECK_REFUSED(create([](oe_layer* layers) { layers[1].layers = 1; }), "(linear): it takes no layers");
  CHECK_REFUSED(create([](oe_layer* layers) { layers[0].p = 0.5; }), "(residual): it takes no p");
  CHECK_REFUSED(create([](oe_layer* layers) { layers[1] = {}; }), "layers[1].size is 0");
  CHECK(oe_default_layer("layer_norm").eps == 1e-5);  // as nn.LayerNorm
  CHECK(oe_default_layer("rms_norm").eps == 1e-6);    // as nn.RMSNorm
}

TEST_CASE("arrays and data sets") {
  const double values[6] = {};
  const oe_array x = oe_matrix(values, OE_FLOAT64, 2, 2);
  oe_dataset* data = nullptr;
  const auto create = [&](oe_array array) { return oe_dataset_create(&array, nullptr, &data); };
  CHECK_REFUSED(oe_dataset_create(nullptr, nullptr, &data), "x is NULL");
  CHECK_REFUSED(oe_dataset_create(&x, nullptr, nullptr), "data is NULL");
  CHECK_REFUSED(create(oe_matrix(nullptr, OE_FLOAT64, 2, 2)), "NULL");
  CHECK_REFUSED(create(oe_matrix(values, 99, 2, 2)), "unknown type");
  CHECK_REFUSED(create(oe_matrix(values, OE_FLOAT64, -1, 2)), "negative");
  CHECK_REFUSED(create(oe_matrix(values, OE_FLOAT64, INT64_MAX, INT64_MAX)), "large");
  CHECK_REFUSED(create({values, OE_FLOAT64, 3, 2, 2, 2, OE_HOST, 0}), "3 dimensions");
  CHECK_REFUSED(create({values, OE_FLOAT64, 2, 2, 2, -2, OE_HOST, 0}), "negative");
  const oe_array y = oe_vector(values, OE_FLOAT64, 3);
  CHECK_REFUSED(oe_dataset_create(&x, &y, &data), "y has 3 examples");
  CHECK(data == nullptr);
  oe_dataset_destroy(nullptr);
}

TEST_CASE("orders") {
  const int64_t size = 4;
  oe_order_part part = oe_default_order_part();
  oe_orders* orders = nullptr;
  part.book_count = 1;
  CHECK_REFUSED(oe_orders_create(nullptr, 1, &orders), "parts is NULL");
  CHECK_REFUSED(oe_orders_create(&part, 0, &orders), "parts is 0");
  CHECK_REFUSED(oe_orders_create(&part, 1, &orders), "book_sizes is NULL");
  part.book_sizes = &size;
  CHECK_REFUSED(oe_orders_create(&part, 1, nullptr), "orders is NULL");
  part.shuffle = OE_SHUFFLE_ONCE;
  part.seed_count = 1;
  CHECK_REFUSED(oe_orders_create(&part, 1, &orders), "seeds is NULL");
  part.kind = 99;
  CHECK_REFUSED(oe_orders_create(&part, 1, &orders), "kind is 99");
  part.size = 0;
  CHECK_REFUSED(oe_orders_create(&part, 1, &orders), "part.size");
  CHECK(orders == nullptr);
  CHECK(oe_orders_runs(nullptr) == 0);
  oe_orders_destroy(nullptr);

  const Job job({});
  int64_t steps = 0;
  CHECK_REFUSED(oe_orders_steps(nullptr, 1, &steps), "orders is NULL");
  CHECK_REFUSED(oe_orders_steps(job.options().orders, 1, nullptr), "steps is NULL");
  CHECK_REFUSED(oe_orders_expand(nullptr, 1, nullptr, &steps), "orders is NULL");
  CHECK_REFUSED(oe_orders_expand(job.options().orders, 1, nullptr, nullptr), "indices is NULL");
}

TEST_CASE("optimizers and executions") {
  oe_optimizer optimizer = oe_default_optimizer(OE_ADAM);
  CHECK_REFUSED(oe_optimizer_check(nullptr), "optimizer is NULL");
  optimizer.eps.data = nullptr;
  CHECK_REFUSED(oe_optimizer_check(&optimizer), "eps is NULL");
  optimizer.kind = 99;
  CHECK_REFUSED(oe_optimizer_check(&optimizer), "kind is 99");
  ++optimizer.size;
  CHECK_REFUSED(oe_optimizer_check(&optimizer), "optimizer.size");

  oe_execution execution = oe_default_execution();
  oe_report report{};
  CHECK(oe_execution_check(nullptr, &report) == OE_OK);
  CHECK_REFUSED(oe_execution_check(&execution, nullptr), "report is NULL");
  execution.threads = -1;
  CHECK_REFUSED(oe_execution_check(&execution, &report), "threads is -1");
  execution.size = 0;
  CHECK_REFUSED(oe_execution_check(&execution, &report), "execution.size");
  CHECK_REFUSED(oe_memory_check(1, nullptr), "what is NULL");
  CHECK(oe_memory_check(1e18, "a job") == OE_OUT_OF_MEMORY);
}

TEST_CASE("training") {
  const Job job({});
  oe_train_outputs outputs = oe_default_train_outputs();
  const auto train_with = [&](const auto& change) {
    oe_train_options options = job.options();
    change(options);
    return oe_train(&options, nullptr, &outputs);
  };
  CHECK(oe_train(&job.options(), nullptr, &outputs) == OE_OK);  // every output may be NULL
  CHECK_REFUSED(train_with([](auto& options) { options.size = 0; }), "options.size");
  CHECK_REFUSED(train_with([](auto& options) { options.net = nullptr; }), "net is NULL");
  CHECK_REFUSED(train_with([](auto& options) { options.data = nullptr; }), "data is NULL");
  CHECK_REFUSED(train_with([](auto& options) { options.orders = nullptr; }), "orders is NULL");
  CHECK_REFUSED(train_with([](auto& options) { options.optimizer = nullptr; }), "optimizer is NULL");
  const oe_optimizer misspelt = oe_default_optimizer(oe_optimizer_kind("AdamW"));
  CHECK_REFUSED(train_with([&](auto& options) { options.optimizer = &misspelt; }), "one of 'sgd', 'adam', 'adamw'");
  CHECK_REFUSED(train_with([](auto& options) { options.init = {}; }), "neither init nor state");
  CHECK_REFUSED(train_with([](auto& options) { options.init.data = nullptr; }), "NULL");
  CHECK_REFUSED(train_with([](auto& options) { --options.init.columns; }), "init has shape");
  CHECK_REFUSED(train_with([](auto& options) { options.init.type = OE_INT32; }), "float32 or float64");
  CHECK_REFUSED(train_with([](auto& options) { options.record_count = 1; }), "record_steps is NULL");
  CHECK_REFUSED(train_with([](auto& options) { options.snapshot_count = 1; }), "snapshot_steps is NULL");
  oe_state state = oe_default_state();
  CHECK_REFUSED(train_with([&](auto& options) { options.state = &state; }), "init and state");
  const auto with_one_row_of_momentum = [&](auto& options) {
    state.weights = state.first_moment = std::exchange(options.init, {});
    state.first_moment.rows = 1;
    options.state = &state;
  };
  CHECK_REFUSED(train_with(with_one_row_of_momentum), "first_moment");
  CHECK_REFUSED(oe_train(nullptr, nullptr, &outputs), "options is NULL");
  CHECK_REFUSED(oe_train(&job.options(), nullptr, nullptr), "outputs is NULL");
  CHECK_REFUSED(oe_train_check(&job.options(), nullptr), "shape is NULL");
  outputs.size = 0;
  CHECK_REFUSED(oe_train(&job.options(), nullptr, &outputs), "outputs.size");
}

TEST_CASE("queries") {
  const Job job({});
  const oe_train_options& given = job.options();
  double value = 0;
  const auto evaluate = [](const oe_net* net, const oe_array* weights, const oe_dataset* data,
                           const oe_execution* execution, void* loss) {
    return oe_evaluate(net, weights, data, execution, static_cast<double*>(loss), nullptr);
  };
  oe_array narrow = given.init;
  --narrow.columns;
  for (const auto query : {+evaluate, &oe_predict, &oe_gradient}) {
    CHECK_REFUSED(query(nullptr, &given.init, given.data, nullptr, &value), "net is NULL");
    CHECK_REFUSED(query(given.net, nullptr, given.data, nullptr, &value), "weights is NULL");
    CHECK_REFUSED(query(given.net, &narrow, given.data, nullptr, &value), "weights has shape");
    CHECK_REFUSED(query(given.net, &given.init, nullptr, nullptr, &value), "data is NULL");
    CHECK_REFUSED(query(given.net, &given.init, given.data, nullptr, nullptr), "NULL");
  }
  int32_t answer = 0;
  CHECK_REFUSED(oe_has_accuracy(nullptr, given.data, &answer), "net is NULL");
  CHECK_REFUSED(oe_has_accuracy(given.net, nullptr, &answer), "data is NULL");
  CHECK_REFUSED(oe_has_accuracy(given.net, given.data, nullptr), "has_accuracy is NULL");
}

}  // namespace
}  // namespace oe::test
