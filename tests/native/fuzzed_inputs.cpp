#include "fuzzed_inputs.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string_view>

namespace oe::test {

bool FuzzedInputs::accepted(const char* function, oe_status status) {
  const bool is_fine = status == OE_OK || status == OE_CANCELLED;
  ++(is_fine ? coverage_.answers[function].accepted : coverage_.answers[function].refused);
  const std::string message = is_fine ? "" : oe_last_error();
  const bool is_vague = message.empty() || message.find("refused an allocation") != std::string::npos;
  if (status == OE_INTERNAL_ERROR || (!is_fine && is_vague)) throw std::logic_error(function + (": " + message));
  return status == OE_OK;
}

bool FuzzedInputs::uses(const char* feature, int one_in) {
  const bool is_used = draws.one_in(one_in);
  if (is_used) features_.insert(feature);
  return is_used;
}

const int64_t* FuzzedInputs::integers(int64_t count, int lowest, int highest) {
  return values<int64_t>(count, [&](int64_t) { return integer(draws.between(lowest, highest)); });
}
const uint64_t* FuzzedInputs::seeds(int64_t count) {
  return values<uint64_t>(count, [&](int64_t) { return draws.bits(); });
}

// An endless job is cancelled at its first report of progress.
const oe_execution* FuzzedInputs::execution() {
  execution_ = oe_default_execution();
  execution_.backend = name({"auto", "cpu", "reference"});
  execution_.isa = name({"auto", "scalar"});
  execution_.kernel = draws.one_in(2) ? "auto" : name({"lanes", "tiles", "crew"});
  const int32_t threads = narrow(draws.between(1, 3));
  execution_.threads = threads > 3 && threads <= 1 << 16 ? 3 : threads;  // a crew would really start them all
  execution_.device = narrow(-1);
  execution_.progress = [](void*, double) { return 1; };
  static_cast<void>(sized(execution_));
  return &execution_;
}

// ---- Networks ----

bool FuzzedInputs::make_net() {
  const char* loss = name({"cross_entropy", "cross_entropy", "mse", "binary_cross_entropy"});
  if (!(draws.one_in(2) ? make_layered_net(loss) : make_mlp(loss))) return false;
  params_ = oe_net_params(net_.get());
  is_cross_entropy_ = std::string_view(loss) == "cross_entropy";
  has_labels_ = std::string_view(loss) != "binary_cross_entropy" && draws.one_in(2);
  const int64_t count = integer(runs_);
  CALL(oe_net_init, pointer(net_.get()), seeds(count), count, execution(), room<float>({count, params_}));
  CALL(oe_net_init_by, net_.get(), name({"pytorch", "he", "xavier", "gpt2"}), seeds(1), 1, execution(),
       room<float>({params_}));
  CALL(oe_net_tensor, pointer(net_.get()), integer(0), room<oe_tensor>({1}));
  oe_operation operation = oe_default_operation();
  CALL(oe_net_operation, pointer(net_.get()), integer(columns_), integer(oe_net_operations(net_.get()) - 1),
       sized(operation));
  return true;
}

bool FuzzedInputs::make_mlp(const char* loss) {
  oe_net_options options = oe_default_net_options();
  const int dim = draws.one_in(3) ? draws.between(1, 5) : 0;
  options.vocabulary = vocabulary_ = integer(dim != 0 ? draws.between(1, 9) : 0);
  options.embedding_dim = integer(dim);
  options.width_count = integer(draws.between(2, 4));
  options.widths = values<int64_t>(options.width_count, [&](int64_t index) {
    return integer(int64_t{draws.between(1, 9)} * (index == 0 ? std::max(dim, 1) : 1));
  });
  options.activation = name({"relu", "tanh", "gelu_tanh", "sigmoid", "square", "identity"});
  options.loss = loss;
  options.bias = narrow(draws.between(0, 1));
  oe_net* net = nullptr;
  if (!CALL(oe_net_create, sized(options), pointer(&net))) return false;
  net_.reset(net);
  columns_ = options.widths[0] / std::max<int64_t>(options.embedding_dim, 1);
  outputs_ = options.widths[options.width_count - 1];
  return true;
}

oe_layer& FuzzedInputs::add_layer(const char* kind) {
  features_.insert(kind);
  oe_layer& layer = layers_.emplace_back(oe_default_layer(name({kind})));
  layer.inputs = integer(width_);
  layer.outputs = integer(width_);
  layer.context = integer(columns_);
  layer.heads = integer(width_ % 2 == 0 ? draws.between(1, 2) : 1);
  layer.layers = integer(0);
  layer.eps = real(layer.eps);
  layer.p = real(0);
  layer.bias = narrow(draws.between(0, 1));
  layer.causal = narrow(draws.between(0, 1));
  static_cast<void>(sized(layer));
  return layer;
}

// They fit together, and leave the width as they found it.
void FuzzedInputs::add_layers(int count, int nesting) {
  const auto activation = [&] { return name({"relu", "gelu", "silu", "leaky_relu", "tanh"}); };
  const auto probability = [&] { return real(0.25 * draws.between(0, 1)); };
  while (count-- > 0) {
    switch (draws.between(0, vocabulary_ != 0 ? 7 : 5)) {
      case 0: add_layer("linear"); break;
      case 1: add_layer("activation").activation = activation(); break;
      case 2: add_layer(draws.among({"layer_norm", "rms_norm"})); break;
      case 3: add_layer("dropout").p = probability(); break;
      case 4:
        add_layer("linear").outputs = integer(2 * width_);
        add_layer("gated").activation = activation();
        break;
      case 5: {
        if (nesting == 3) break;
        add_layer("residual");
        const size_t first = layers_.size();
        add_layers(draws.between(1, 2), nesting + 1);
        layers_[first - 1].layers = integer(static_cast<int64_t>(layers_.size() - first));
        break;
      }
      default: {
        oe_layer& attention = add_layer("attention");
        attention.p = probability();
        attention.bias = narrow(draws.between(0, OE_OUTPUT_BIAS_ONLY));
      }
    }
  }
}

bool FuzzedInputs::make_layered_net(const char* loss) {
  width_ = draws.between(1, draws.one_in(4) ? 18 : 6);
  columns_ = draws.between(1, draws.one_in(8) ? 20 : 4);
  vocabulary_ = draws.one_in(3) ? 0 : draws.between(2, 7);
  if (vocabulary_ != 0) add_layer("embedding").inputs = integer(vocabulary_);
  if (vocabulary_ != 0 && draws.one_in(2)) add_layer("positions");
  add_layers(draws.between(1, 3), 0);
  if (vocabulary_ != 0 && draws.one_in(4)) {
    add_layer("flatten");
    width_ *= columns_;
    add_layer("linear").outputs = integer(3);
  } else if (vocabulary_ != 0 && draws.one_in(2)) {
    add_layer("tied_head");
  } else {
    add_layer("linear").outputs = integer(draws.between(2, 5));
  }
  // Any layer in any place, which is nearly always refused.
  if (draws.one_in(8)) std::swap(layers_[draws.bits() % layers_.size()], layers_[draws.bits() % layers_.size()]);

  const int64_t count = integer(std::ssize(layers_));
  const auto* layers =
      values<oe_layer>(count, [&](int64_t index) { return layers_[static_cast<size_t>(index) % layers_.size()]; });
  oe_net* net = nullptr;
  if (!CALL(oe_net_create_from_layers, layers, count, loss, pointer(&net))) return false;
  net_.reset(net);
  oe_net_shape shape = oe_default_net_shape();
  if (!CALL(oe_net_describe, pointer(net), sized(shape))) return false;
  vocabulary_ = shape.vocabulary;
  columns_ = vocabulary_ == 0 ? shape.features : (shape.context != 0 ? shape.context : columns_);
  outputs_ = shape.outputs;
  outputs_sequence_ = shape.outputs_sequence != 0;
  return true;
}

// ---- Data and orders ----

oe_array FuzzedInputs::inputs(int64_t rows) {
  const auto last_token = static_cast<double>(vocabulary_ - 1);
  return array(any_type(), rows, columns_, 0, vocabulary_ != 0 ? last_token : 2, vocabulary_ != 0);
}

oe_array FuzzedInputs::targets(int64_t rows) {
  if (outputs_sequence_ && has_labels_ && draws.one_in(2)) {
    return array(OE_INT16, rows, columns_, -1, static_cast<double>(outputs_ - 1), true);
  }
  return has_labels_ ? array(any_type(), rows, kVector, 0, static_cast<double>(outputs_ - 1), true)
                     : array(any_type(), rows, outputs_, 0, 1);
}

void FuzzedInputs::make_data() {
  const oe_array x = inputs(draws.one_in(20) ? 300 : draws.between(12, 20));
  const oe_array y = targets(examples_ = x.rows);
  positions_ = positions(x);
  oe_dataset* data = nullptr;
  CALL(oe_dataset_create, pointer(&x), pointer(&y), pointer(&data));
  data_.reset(data);
}

oe_order_part FuzzedInputs::order_part() {
  oe_order_part part = oe_default_order_part();
  const int books = draws.between(1, 3);
  const int visits = draws.between(1, 3);
  part.kind = narrow(draws.between(OE_ORDER_ARRAY, OE_ORDER_ALTERNATING));
  part.indices = array(any_type(), runs_or_one(), draws.between(0, 9), -1, 11, true);
  part.book_count = integer(books);
  part.book_sizes = integers(part.book_count, 1, 4);
  if (draws.one_in(2)) part.sequence = array(any_type(), runs_or_one(), visits, 0, books - 1, true);
  if (draws.one_in(4)) part.padded_as = array(any_type(), 2, visits, 0, books - 1, true);
  part.block_length = integer(draws.between(1, 3));
  part.epochs = integer(draws.between(1, 2));
  part.first_epoch = integer(0);
  part.shuffle = narrow(draws.between(OE_SHUFFLE_NONE, OE_SHUFFLE_WITH_REPLACEMENT));
  part.draws = integer(part.shuffle == OE_SHUFFLE_WITH_REPLACEMENT ? draws.between(0, 1) * batch_size_ : 0);
  part.seed_count = integer(runs_or_one());
  part.seeds = seeds(part.seed_count);
  if (part.kind != OE_ORDER_ARRAY && uses("left_out", 5))
    part.left_out = array(any_type(), runs_or_one(), 2, -1, 0, true);
  if (part.kind != OE_ORDER_ARRAY && uses("left_out_ranks", 5)) {
    part.left_out_ranks = array(any_type(), runs_or_one(), 2, 0, 1, true);
    part.rank_seed_count = integer(draws.one_in(3) ? 0 : runs_or_one());
    part.rank_seeds = part.rank_seed_count != 0 ? seeds(part.rank_seed_count) : nullptr;
  }
  static_cast<void>(sized(part));
  return part;
}

void FuzzedInputs::make_orders() {
  const int64_t count = integer(draws.between(1, 2));
  const auto* parts = values<oe_order_part>(count, [&](int64_t) { return order_part(); });
  oe_orders* orders = nullptr;
  CALL(oe_orders_create, parts, count, pointer(&orders));
  orders_.reset(orders);
}

// ---- Recipes and states ----

oe_values FuzzedInputs::each_run(double lowest, double highest, bool whole) {
  const int64_t count = integer(runs_or_one());
  const auto value = [&](int64_t) {
    return real(whole ? draws.between(static_cast<int>(lowest), static_cast<int>(highest))
                      : draws.uniform(lowest, highest));
  };
  return {values<double>(count, value), count};
}

oe_settings FuzzedInputs::listed(const std::vector<oe_setting>& settings) {
  if (settings.empty()) return {nullptr, integer(0)};
  const int64_t count = integer(std::ssize(settings));
  return {
      values<oe_setting>(count, [&](int64_t index) { return settings[static_cast<size_t>(index) % settings.size()]; }),
      count};
}

oe_settings FuzzedInputs::own_settings() {
  std::vector<oe_setting> settings;
  const auto maybe = [&](const char* setting, double lowest, double highest, bool whole = false) {
    if (draws.one_in(2)) settings.push_back({name({setting}), each_run(lowest, highest, whole)});
  };
  if (uses("clip_norm", 3)) settings.push_back({name({"clip_norm"}), each_run(0.01, 2)});
  if (kind_ == "rmsprop") {
    maybe("alpha", 0, 1);
    maybe("centered", 1, 1);
  } else if (kind_ == "muon") {
    maybe("adamw_lr", 0, 0.1);
    maybe("ns_steps", 0, 3, true);
    maybe("ns_coefficients[1]", -5, 5);
    maybe("match_rms_adamw", 0, 1, true);
  }
  return listed(settings);
}

oe_settings FuzzedInputs::scales(const char* feature) {
  std::vector<oe_setting> patterns;
  for (const char* pattern : {"*", "*.weight", "*[02].*"}) {
    if (uses(feature, 8)) patterns.push_back({name({pattern}), each_run(0, 2, draws.one_in(2))});  // 0 freezes
  }
  return listed(patterns);
}

void FuzzedInputs::add_schedule_shape() {
  const std::string_view shape = draws.among({"constant", "linear", "cosine", "step"});
  optimizer_.schedule_shape = name({shape.data()});
  std::vector<oe_setting> settings{{name({"warmup"}), each_run(0, 3, true)}};
  if (!draws.one_in(3)) settings.push_back({"steps", each_run(1, 40, true)});
  if (shape == "step") settings.push_back({"step_size", each_run(1, 3, true)});
  if (shape != "constant") settings.push_back({shape == "step" ? "gamma" : "end", each_run(0, 1)});
  optimizer_.schedule_settings = listed(settings);
}

const oe_optimizer* FuzzedInputs::optimizer() {
  features_.insert(kind_);
  optimizer_ = oe_default_optimizer(narrow(oe_optimizer_kind(name({kind_.c_str()}))));
  optimizer_.nesterov = narrow(draws.between(0, 1));
  for (oe_values* field : {&optimizer_.lr, &optimizer_.momentum, &optimizer_.beta1, &optimizer_.beta2, &optimizer_.eps,
                           &optimizer_.weight_decay}) {
    if (draws.one_in(2)) *field = each_run(0, 1);
  }
  optimizer_.settings = own_settings();
  optimizer_.lr_scale = scales("lr_scale");
  optimizer_.decay_scale = scales("decay_scale");
  if (uses("schedule", 4)) optimizer_.schedule = array(OE_FLOAT64, runs_or_one(), draws.between(1, 40), 0, 1);
  if ((optimizer_.schedule.ndim == 0 || strikes()) && uses("schedule_shape", 3)) add_schedule_shape();
  return sized(optimizer_);
}

const oe_state* FuzzedInputs::state(int64_t runs) {
  state_ = oe_default_state();
  state_.family = narrow(kind_ == "adamw" ? OE_FAMILY_ADAM : oe_optimizer_kind(kind_.c_str()));
  state_.arithmetic_version = narrow(state_.arithmetic_version);
  state_.weights = weights(runs);
  const int64_t rows = state_.weights.rows;
  if (kind_ != "sgd" || draws.one_in(2)) state_.first_moment = weights(rows);
  if ((kind_ != "sgd" && kind_ != "lion") != strikes()) state_.second_moment = array(type_, rows, params_, 0, 1);
  if ((kind_ == "rmsprop" && draws.one_in(2)) != strikes()) state_.third_moment = weights(rows);
  state_.steps_taken = integers(rows, 0, draws.between(0, 3));
  state_.diverged_at = integers(rows, -1, draws.between(-1, 0));
  if (uses("watch", 3)) {
    const bool has_best = draws.one_in(2);
    if (has_best != strikes()) state_.best_weights = weights(rows);
    state_.watch = values<oe_watch>(rows, [&](int64_t) {
      return oe_watch{real(has_best ? draws.uniform(0, 3) : std::numeric_limits<double>::infinity()),
                      integer(has_best ? 1 : -1), integer(draws.between(0, 2)), integer(draws.one_in(6) ? 1 : -1)};
    });
  }
  return sized(state_);
}

}  // namespace oe::test
