#include "job.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace oe::test {
namespace {

int64_t size_of(oe_type type) { return type == OE_FLOAT32 || type == OE_INT32 ? 4 : 8; }

void store(oe_type type, double value, unsigned char* to) {
  const auto put = [&](auto typed) { std::memcpy(to, &typed, sizeof(typed)); };
  switch (type) {
    case OE_FLOAT32: return put(static_cast<float>(value));
    case OE_FLOAT64: return put(value);
    case OE_INT32: return put(static_cast<int32_t>(value));
    default: return put(static_cast<int64_t>(value));
  }
}

// The two back ends start from different filling, so an entry that neither writes counts as a difference.
template <class T = void>
T* add_output(Outcome& outcome, const oe_execution& execution, const std::string& name, int64_t bytes) {
  const unsigned char filling = std::string_view(execution.backend) == "reference" ? 0xAA : 0x55;
  Bytes& array = outcome.arrays[name] = Bytes(static_cast<size_t>(bytes), filling);
  return reinterpret_cast<T*>(array.data());
}

const int64_t* as_counts(const Bytes& array) { return reinterpret_cast<const int64_t*>(array.data()); }

}  // namespace

int Outcome::diverged_runs() const {
  const Bytes& array = arrays.at("resumed diverged_at");
  const int64_t* steps = as_counts(array);
  return static_cast<int>(std::count_if(steps, steps + array.size() / 8, [](int64_t step) { return step >= 0; }));
}

std::string differences(const Outcome& expected, const Outcome& actual) {
  std::string names;
  for (const auto& [name, array] : expected.arrays) {
    if (array != actual.arrays.at(name)) names.append(name).append("; ");
  }
  return names;
}

std::vector<const char*> instruction_sets() {
  std::vector<const char*> names;
  for (int index = 0; oe_instruction_set(index) != nullptr; ++index) names.push_back(oe_instruction_set(index));
  return names;
}

oe_execution on_reference() {
  oe_execution execution = oe_default_execution();
  execution.backend = "reference";
  execution.threads = 1;
  return execution;
}

oe_execution on_cpu(const char* isa, const char* kernel, int threads) {
  return {sizeof(oe_execution), "cpu", isa, kernel, threads, nullptr, nullptr, -1, nullptr};
}

void require_ok(oe_status status) {
  if (status != OE_OK) throw std::runtime_error(oe_last_error());
}

template <class Value>
oe_array Job::keep(oe_type type, int64_t rows, int64_t columns, Value value) {
  Bytes& array = inputs_.emplace_back(static_cast<size_t>(rows * columns * size_of(type)));
  for (int64_t index = 0; index < rows * columns; ++index) {
    store(type, static_cast<double>(value(index)), array.data() + index * size_of(type));
  }
  return oe_matrix(array.data(), type, rows, columns);
}

template <class Value>
oe_values Job::each_run(Value value) {
  return {static_cast<const double*>(keep(OE_FLOAT64, recipe_.runs, 1, value).data), recipe_.runs};
}

Job::Job(Recipe recipe) : recipe_(std::move(recipe)), draws_(recipe_.seed) {
  make_network();
  data_.reset(make_data(recipe_.examples));
  if (recipe_.held_out) held_out_.reset(make_data(recipe_.examples / 2 + 1));
  make_orders();
  make_optimizer();
  options_.net = net_.get();
  options_.data = data_.get();
  options_.held_out = held_out_.get();
  options_.orders = orders_.get();
  options_.optimizer = &optimizer_;
  options_.batch_size = recipe_.batch_size;
}

std::vector<oe_layer> Job::transformer_layers() const {
  std::vector<oe_layer> layers;
  const int64_t dim = recipe_.embedding_dim;
  const auto add = [&](const char* kind, int64_t inputs = 0, int64_t outputs = 0, int64_t inner = 0) {
    const std::string_view name = kind;
    const bool drops = recipe_.seed % 3 == 0 && (name == "dropout" || name == "attention");
    layers.push_back({sizeof(oe_layer), kind, inputs, outputs, output_positions(), recipe_.heads, inner,
                      name == "activation" ? recipe_.activation : nullptr, 1e-3, drops ? 0.2 : 0, recipe_.bias ? 1 : 0,
                      recipe_.seed % 4 != 1 ? 1 : 0});
  };
  add("embedding", recipe_.vocabulary, dim);
  add("positions", dim);
  for (int block = 0; block < 2; ++block) {
    add("residual", 0, 0, 3);
    add(block == 0 ? "layer_norm" : "rms_norm", dim);
    add("attention", dim);
    add("dropout");
  }
  add("residual", 0, 0, 4);
  add("linear", dim, recipe_.widths[1]);
  add("activation");
  add("dropout");
  add("linear", recipe_.widths[1], dim);
  add(recipe_.seed % 2 == 0 ? "tied_head" : "linear", dim, recipe_.vocabulary);
  return layers;
}

int64_t Job::output_positions() const { return recipe_.heads != 0 ? recipe_.widths[0] / recipe_.embedding_dim : 1; }

void Job::make_network() {
  oe_net_options options = oe_default_net_options();
  options.widths = recipe_.widths.data();
  options.width_count = std::ssize(recipe_.widths);
  options.activation = recipe_.activation;
  options.loss = recipe_.loss;
  options.bias = recipe_.bias ? 1 : 0;
  options.vocabulary = recipe_.vocabulary;
  options.embedding_dim = recipe_.embedding_dim;
  oe_net* net = nullptr;
  if (recipe_.heads == 0) {
    require_ok(oe_net_create(&options, &net));
  } else {
    const std::vector<oe_layer> layers = transformer_layers();
    require_ok(oe_net_create_from_layers(layers.data(), std::ssize(layers), recipe_.loss, &net));
    options_.dropout_seeds =
        static_cast<const uint64_t*>(keep(OE_INT64, recipe_.runs, 1, [](int64_t run) { return run; }).data);
    options_.dropout_seed_count = recipe_.runs;
  }
  net_.reset(net);

  std::vector<uint64_t> seeds(static_cast<size_t>(recipe_.runs));
  for (uint64_t& seed : seeds) seed = draws_.bits();
  std::vector<float> weights(seeds.size() * static_cast<size_t>(oe_net_params(net)));
  require_ok(oe_net_init(net, seeds.data(), recipe_.runs, nullptr, weights.data()));
  options_.init = keep(recipe_.type, recipe_.runs, oe_net_params(net),
                       [&](int64_t at) { return weights[static_cast<size_t>(at)]; });
}

oe_dataset* Job::make_data(int count) {
  const oe_type other_type = recipe_.type == OE_FLOAT32 ? OE_FLOAT64 : OE_FLOAT32;
  const auto feature = [&](int64_t) { return draws_.one_in(8) ? 0 : draws_.uniform(-2, 2) * recipe_.input_scale; };
  const auto token = [&](int64_t) { return draws_.between(0, recipe_.vocabulary - 1); };
  const int64_t inputs = recipe_.widths.front();
  const oe_array x = recipe_.vocabulary == 0
                         ? keep(recipe_.converted ? other_type : recipe_.type, count, inputs, feature)
                         : keep(recipe_.converted ? OE_INT64 : OE_INT32, count, inputs / recipe_.embedding_dim, token);

  const auto outputs = static_cast<int>(recipe_.widths.back());
  oe_array y{};
  if (recipe_.labels && std::string_view(recipe_.loss) != "binary_cross_entropy") {
    const bool each = recipe_.heads != 0 && recipe_.seed % 8 != 7;
    const auto label = [&](int64_t at) {
      return each && at != 0 && draws_.one_in(3) ? -1 : draws_.between(0, outputs - 1);
    };
    y = keep(OE_INT32, count, each ? output_positions() : 1, label);
    y.ndim = each ? 2 : 1;
  } else {
    y = keep(recipe_.type, count, outputs * (recipe_.seed % 2 == 0 ? output_positions() : 1),
             [&](int64_t) { return draws_.uniform(0, 1); });
  }
  oe_dataset* data = nullptr;
  require_ok(oe_dataset_create(&x, &y, &data));
  return data;
}

void Job::make_orders() {
  oe_order_part part = oe_default_order_part();
  const int64_t batch_size = recipe_.batch_size;
  if (recipe_.epochs != 0) {
    part.book_sizes = static_cast<const int64_t*>(keep(OE_INT64, 1, 1, [&](int64_t) { return recipe_.examples; }).data);
    part.book_count = 1;
    part.epochs = recipe_.epochs;
    part.shuffle = OE_SHUFFLE_EACH_EPOCH;
    part.seeds = static_cast<const uint64_t*>(keep(OE_INT64, recipe_.runs, 1, [](int64_t run) { return run; }).data);
    part.seed_count = recipe_.runs;
  } else {
    const int64_t length = recipe_.steps * batch_size - draws_.between(0, recipe_.batch_size - 1);
    bool empty_step = false;
    part.kind = OE_ORDER_ARRAY;
    part.indices = keep(draws_.one_in(2) ? OE_INT32 : OE_INT64, recipe_.runs, length, [&](int64_t at) {
      if (at % length % batch_size == 0) empty_step = draws_.one_in(6);
      return recipe_.gaps && (empty_step || draws_.one_in(5)) ? -1 : draws_.between(0, recipe_.examples - 1);
    });
  }
  oe_orders* orders = nullptr;
  require_ok(oe_orders_create(&part, 1, &orders));
  orders_.reset(orders);
  require_ok(oe_orders_steps(orders, batch_size, &steps_));
}

void Job::make_optimizer() {
  const Method method = recipe_.method;
  const auto from = [&](double lowest, double highest) {
    return each_run([&](int64_t) { return draws_.uniform(lowest, highest); });
  };
  const int32_t adam = method == Method::kAdamW ? OE_ADAMW : OE_ADAM;
  optimizer_ = oe_default_optimizer(method < Method::kAdam ? OE_SGD : adam);
  const double ruinous = recipe_.type == OE_FLOAT32 ? 1e37 : 1e307;
  optimizer_.lr = each_run(
      [&](int64_t run) { return run == 0 && recipe_.first_run_diverges ? ruinous : draws_.uniform(0.001, 0.05); });
  if (method == Method::kMomentum || method == Method::kNesterovDecay) optimizer_.momentum = from(0.1, 0.95);
  optimizer_.nesterov = method == Method::kNesterovDecay ? 1 : 0;
  if (method != Method::kSgd && method != Method::kMomentum && method != Method::kAdam) {
    optimizer_.weight_decay = from(0.001, 0.1);
  }
  optimizer_.beta1 = from(0.5, 0.95);
  optimizer_.beta2 = from(0.9, 0.999);
  optimizer_.eps = from(1e-8, 1e-6);
  if (recipe_.scheduled) {
    optimizer_.schedule = keep(OE_FLOAT64, recipe_.runs, steps_, [&](int64_t) { return draws_.uniform(0, 1); });
  }
}

Outcome Job::run(const oe_execution& execution) const {
  Outcome outcome;
  oe_train_options options = options_;
  options.stop_step = steps_ / 3;
  train(options, execution, "", outcome);

  const auto state = [&](const char* name) {
    if (!outcome.arrays.contains(name)) return oe_array{};
    return oe_matrix(outcome.arrays.at(name).data(), recipe_.type, recipe_.runs, options_.init.columns);
  };
  oe_state reached = oe_default_state();
  reached.family = optimizer_.kind == OE_SGD ? OE_FAMILY_SGD : OE_FAMILY_ADAM;
  reached.weights = state("weights");
  reached.first_moment = state("first_moment");
  reached.second_moment = state("second_moment");
  reached.steps_taken = as_counts(outcome.arrays.at("steps_taken"));
  reached.diverged_at = as_counts(outcome.arrays.at("diverged_at"));
  options.init = {};
  options.state = &reached;
  options.start_step = options.stop_step;
  options.stop_step = steps_;
  const std::vector<int64_t> marks{steps_ - 1, steps_};
  const bool both_fit = marks[0] > options.start_step;
  options.record_steps = options.snapshot_steps = marks.data() + (both_fit ? 0 : 1);
  options.record_count = options.snapshot_count = both_fit ? 2 : 1;
  train(options, execution, "resumed ", outcome);

  query(execution, outcome);
  return outcome;
}

void Job::train(const oe_train_options& options, const oe_execution& execution, const std::string& prefix,
                Outcome& outcome) const {
  oe_train_shape shape{};
  require_ok(oe_train_check(&options, &shape));
  const int64_t weight_bytes = shape.runs * options_.init.columns * size_of(recipe_.type);
  const auto weights = [&](const char* name, int64_t copies = 1) {
    return add_output(outcome, execution, prefix + name, weight_bytes * copies);
  };
  const auto counts = [&](const char* name) {
    return add_output<int64_t>(outcome, execution, prefix + name, shape.runs * 8);
  };
  const auto curve = [&](const char* name) {
    return add_output<double>(outcome, execution, prefix + name, shape.runs * options.record_count * 8);
  };
  oe_train_outputs outputs = oe_default_train_outputs();
  outputs.weights = weights("weights");
  outputs.deltas = weights("deltas");
  if (shape.moments > 0) outputs.first_moment = weights("first_moment");
  if (shape.moments > 1) outputs.second_moment = weights("second_moment");
  outputs.snapshots = weights("snapshots", options.snapshot_count);
  outputs.steps_taken = counts("steps_taken");
  outputs.diverged_at = counts("diverged_at");
  outputs.loss = curve("loss");
  if (recipe_.held_out) outputs.held_out_loss = curve("held_out_loss");
  if (shape.has_held_out_accuracy != 0) outputs.held_out_accuracy = curve("held_out_accuracy");
  require_ok(oe_train(&options, &execution, &outputs));
  outcome.report = outputs.report;
}

void Job::query(const oe_execution& execution, Outcome& outcome) const {
  const int64_t runs = recipe_.runs;
  const Bytes& trained = outcome.arrays.at("resumed weights");
  const oe_array weights = oe_matrix(trained.data(), recipe_.type, runs, options_.init.columns);
  int32_t has_accuracy = 0;
  require_ok(oe_has_accuracy(net_.get(), data_.get(), &has_accuracy));
  auto* loss = add_output<double>(outcome, execution, "evaluated loss", runs * 8);
  auto* accuracy = has_accuracy != 0 ? add_output<double>(outcome, execution, "accuracy", runs * 8) : nullptr;
  require_ok(oe_evaluate(net_.get(), &weights, data_.get(), &execution, loss, accuracy));

  const int64_t predicted =
      runs * recipe_.examples * output_positions() * recipe_.widths.back() * size_of(recipe_.type);
  require_ok(oe_predict(net_.get(), &weights, data_.get(), &execution,
                        add_output(outcome, execution, "predictions", predicted)));
  require_ok(oe_gradient(net_.get(), &weights, data_.get(), &execution,
                         add_output(outcome, execution, "gradients", std::ssize(trained))));
}

}  // namespace oe::test
