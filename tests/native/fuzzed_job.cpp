#include "fuzzed_job.h"

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string_view>

#include "hostile.h"

#define CALL(function, ...) accepted(#function, function(__VA_ARGS__))

namespace oe::test {
namespace {

template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

class FuzzedJob : Hostile {
 public:
  FuzzedJob(uint64_t seed, const std::string& file, std::map<std::string, Answers>& answers)
      : Hostile(seed), file_(file), answers_(answers) {}

  void run() {
    if (!make_net()) return;
    make_data();
    make_orders();
    if (orders_) expand_orders();
    if (orders_ && data_) train();
    if (data_) query();
    drive_ensemble();
    save_and_load();
  }

 private:
  bool accepted(const char* function, oe_status status) {
    const bool is_fine = status == OE_OK || status == OE_CANCELLED;
    ++(is_fine ? answers_[function].accepted : answers_[function].refused);
    const std::string message = is_fine ? "" : oe_last_error();
    const bool is_vague = message.empty() || message.find("refused an allocation") != std::string::npos;
    if (status == OE_INTERNAL_ERROR || (!is_fine && is_vague)) throw std::logic_error(function + (": " + message));
    return status == OE_OK;
  }

  int64_t runs_or_one() { return draws.one_in(3) ? 1 : runs_; }
  oe_array weights(int64_t rows) { return array(type_, rows, params_, -1, 1); }
  const int64_t* integers(int64_t count, int lowest, int highest) {
    return values<int64_t>(count, [&](int64_t) { return integer(draws.between(lowest, highest)); });
  }
  const uint64_t* seeds(int64_t count) {
    return values<uint64_t>(count, [&](int64_t) { return draws.bits(); });
  }

  // An endless job is cancelled at its first report of progress.
  const oe_execution* execution() {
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

  // Layers that mostly fit together.
  bool make_layered_net() {
    int64_t width = int64_t{2} * draws.between(1, 5);
    const int context = draws.between(1, 5);
    const bool embeds = !draws.one_in(3);
    const int64_t count = integer(draws.between(2, 7));
    const oe_layer* layers = values<oe_layer>(count, [&](int64_t index) {
      const char* kind = embeds && draws.one_in(2)
                             ? name({"attention", "attention", "positions", "flatten", "tied_head"})
                             : name({"linear", "activation", "layer_norm", "rms_norm", "residual", "dropout", "gated"});
      oe_layer layer = oe_default_layer(embeds && index == 0 ? "embedding" : kind);
      if (layer.kind != nullptr && std::string_view(layer.kind) == "flatten") width *= context;
      layer.inputs = integer(width);
      layer.outputs = integer(width);
      layer.context = integer(context);
      layer.heads = integer(draws.between(1, 2));
      layer.layers = integer(draws.between(1, 2));
      layer.activation = name({"relu", "gelu", "silu", "leaky_relu"});
      layer.eps = real(1e-5);
      layer.p = real(0.25 * draws.between(0, 1));
      layer.bias = narrow(draws.between(0, 1));
      layer.causal = narrow(draws.between(0, 1));
      return layer;
    });
    oe_net* net = nullptr;
    if (!CALL(oe_net_create_from_layers, layers, count, name({"cross_entropy", "mse"}), pointer(&net))) return false;
    net_.reset(net);
    oe_net_shape shape = oe_default_net_shape();
    if (!CALL(oe_net_describe, pointer(net), sized(shape))) return false;
    CALL(oe_net_tensor, pointer(net), integer(0), room<oe_tensor>({1}));
    params_ = oe_net_params(net);
    vocabulary_ = shape.vocabulary;
    columns_ = vocabulary_ == 0 ? shape.features : (shape.context != 0 ? shape.context : context);
    outputs_ = shape.outputs;
    outputs_sequence_ = shape.outputs_sequence != 0;
    has_labels_ = draws.one_in(2);
    CALL(oe_net_init_by, net, name({"pytorch", "he", "xavier", "gpt2"}), seeds(1), 1, execution(),
         room<float>({params_}));
    return true;
  }

  bool make_net() {
    if (draws.one_in(3)) return make_layered_net();
    oe_net_options options = oe_default_net_options();
    const int dim = draws.one_in(3) ? draws.between(1, 5) : 0;
    options.vocabulary = vocabulary_ = integer(dim != 0 ? draws.between(1, 9) : 0);
    options.embedding_dim = integer(dim);
    options.width_count = integer(draws.between(2, 4));
    options.widths = values<int64_t>(options.width_count, [&](int64_t index) {
      return integer(int64_t{draws.between(1, 9)} * (index == 0 ? std::max(dim, 1) : 1));
    });
    options.activation = name({"relu", "tanh", "gelu_tanh", "sigmoid", "square", "identity"});
    options.loss = name({"cross_entropy", "mse", "binary_cross_entropy"});
    options.bias = narrow(draws.between(0, 1));
    oe_net* net = nullptr;
    if (!CALL(oe_net_create, sized(options), pointer(&net))) return false;
    net_.reset(net);
    params_ = oe_net_params(net);
    columns_ = options.widths[0] / std::max<int64_t>(options.embedding_dim, 1);
    outputs_ = options.widths[options.width_count - 1];
    has_labels_ = std::string_view(options.loss) != "binary_cross_entropy" && draws.one_in(2);
    const int64_t count = integer(runs_);
    CALL(oe_net_init, pointer(net), seeds(count), count, execution(), room<float>({count, params_}));
    return true;
  }

  oe_array inputs(int64_t rows) {
    const auto last_token = static_cast<double>(vocabulary_ - 1);
    return array(any_type(), rows, columns_, 0, vocabulary_ != 0 ? last_token : 2, vocabulary_ != 0);
  }

  [[nodiscard]] int64_t positions(const oe_array& x) const { return outputs_sequence_ ? x.columns : 1; }

  oe_array targets(int64_t rows) {
    if (outputs_sequence_ && has_labels_ && draws.one_in(2)) {
      return array(OE_INT16, rows, columns_, -1, static_cast<double>(outputs_ - 1), true);
    }
    return has_labels_ ? array(any_type(), rows, kVector, 0, static_cast<double>(outputs_ - 1), true)
                       : array(any_type(), rows, outputs_, 0, 1);
  }

  void make_data() {
    const oe_array x = inputs(draws.one_in(20) ? 300 : draws.between(12, 20));
    const oe_array y = targets(examples_ = x.rows);
    positions_ = positions(x);
    oe_dataset* data = nullptr;
    CALL(oe_dataset_create, pointer(&x), pointer(&y), pointer(&data));
    data_.reset(data);
  }

  oe_order_part order_part() {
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
    static_cast<void>(sized(part));
    return part;
  }

  void make_orders() {
    const int64_t count = integer(draws.between(1, 2));
    const auto* parts = values<oe_order_part>(count, [&](int64_t) { return order_part(); });
    oe_orders* orders = nullptr;
    CALL(oe_orders_create, parts, count, pointer(&orders));
    orders_.reset(orders);
  }

  void expand_orders() {
    const int64_t size = integer(batch_size_);
    const int64_t runs = oe_orders_runs(orders_.get());
    int64_t steps = 0;
    if (!CALL(oe_orders_steps, pointer(orders_.get()), size, pointer(&steps))) return;
    CALL(oe_orders_expand, orders_.get(), size, execution(), room<int64_t>({runs, steps, size}));
    const int64_t start = integer(std::max<int64_t>(steps - 3, 0));
    const int64_t stop = integer(steps);
    const int64_t rows = integer(1);
    int64_t* indices = start >= 0 && stop >= start ? room<int64_t>({rows, stop - start, size}) : nullptr;
    CALL(oe_orders_window, orders_.get(), size, integer(runs - 1), rows, start, stop, execution(), indices);
  }

  const oe_optimizer* optimizer() {
    optimizer_ = oe_default_optimizer(narrow(is_adam_ ? draws.between(OE_ADAM, OE_ADAMW) : OE_SGD));
    optimizer_.nesterov = narrow(draws.between(0, 1));
    for (oe_values* field : {&optimizer_.lr, &optimizer_.momentum, &optimizer_.beta1, &optimizer_.beta2,
                             &optimizer_.eps, &optimizer_.weight_decay}) {
      if (draws.one_in(2)) continue;
      field->count = integer(runs_or_one());
      field->data = values<double>(field->count, [&](int64_t) { return real(draws.uniform(0, 1)); });
    }
    if (draws.one_in(3)) optimizer_.schedule = array(OE_FLOAT64, runs_or_one(), draws.between(1, 40), 0, 1);
    return sized(optimizer_);
  }

  const oe_state* state(int64_t runs) {
    state_ = oe_default_state();
    state_.family = narrow(is_adam_ ? OE_FAMILY_ADAM : OE_FAMILY_SGD);
    state_.arithmetic_version = narrow(state_.arithmetic_version);
    state_.weights = weights(runs);
    if (is_adam_ || draws.one_in(2)) state_.first_moment = weights(state_.weights.rows);
    if (is_adam_ != strikes()) state_.second_moment = array(type_, state_.weights.rows, params_, 0, 1);
    state_.steps_taken = integers(state_.weights.rows, 0, 3);
    state_.diverged_at = integers(state_.weights.rows, -1, draws.between(-1, 0));
    return sized(state_);
  }

  // Returns the type of the arithmetic.
  template <class Options>
  oe_type fill_in_start(Options& options) {
    options.net = pointer(net_.get());
    options.optimizer = optimizer();
    options.batch_size = integer(batch_size_);
    options.dropout_seed_count = integer(runs_or_one());
    options.dropout_seeds = seeds(options.dropout_seed_count);
    if (draws.one_in(2)) options.state = state(runs_or_one());
    if (options.state == nullptr || strikes()) options.init = weights(runs_or_one());
    return options.state != nullptr ? options.state->weights.type : options.init.type;
  }

  oe_train_outputs* outputs(oe_type type, int64_t runs, int64_t records, int64_t snapshots) {
    out_ = oe_default_train_outputs();
    const auto maybe = [&](auto* memory) { return draws.one_in(4) ? nullptr : memory; };
    for (void** field : {&out_.weights, &out_.deltas, &out_.first_moment, &out_.second_moment}) {
      *field = maybe(numbers(type, {runs, params_}));
    }
    for (int64_t** field : {&out_.steps_taken, &out_.diverged_at}) *field = maybe(room<int64_t>({runs}));
    for (double** field : {&out_.loss, &out_.held_out_loss, &out_.held_out_accuracy}) {
      *field = maybe(room<double>({runs, records}));
    }
    out_.snapshots = maybe(numbers(type, {runs, snapshots, params_}));
    return sized(out_);
  }

  void train() {
    oe_train_options options = oe_default_train_options();
    const oe_type type = fill_in_start(options);
    options.data = pointer(data_.get());
    options.held_out = draws.one_in(2) ? data_.get() : nullptr;
    options.orders = pointer(orders_.get());
    options.start_step = integer(draws.one_in(4) ? 1 : 0);
    options.stop_step = integer(-1);
    const auto rising = [&](int64_t index) { return integer(index + 1); };
    options.record_count = integer(draws.between(0, 2));
    options.record_steps = values<int64_t>(options.record_count, rising);
    options.snapshot_count = integer(draws.between(0, 2));
    options.snapshot_steps = values<int64_t>(options.snapshot_count, rising);
    oe_train_shape shape{};
    if (!CALL(oe_train_check, sized(options), pointer(&shape))) return;
    CALL(oe_train, &options, execution(), outputs(type, shape.runs, options.record_count, options.snapshot_count));
  }

  void query() {
    const oe_net* net = pointer(net_.get());
    const oe_dataset* data = pointer(data_.get());
    const oe_array at = weights(runs_or_one());
    const oe_array along = weights(runs_or_one());
    CALL(oe_has_accuracy, net, data, room<int32_t>({1}));
    CALL(oe_query_check, net, pointer(&at), data, narrow(1));
    CALL(oe_evaluate, net, pointer(&at), data, execution(), room<double>({at.rows}), room<double>({at.rows}));
    CALL(oe_predict, net, pointer(&at), data, execution(),
         numbers(at.type, {at.rows, examples_, positions_, outputs_}));
    CALL(oe_gradient, net, pointer(&at), data, execution(), numbers(at.type, {at.rows, params_}));
    CALL(oe_hvp, net, pointer(&at), data, pointer(&along), execution(),
         numbers(at.type, {std::max(at.rows, along.rows), params_}));
  }

  void step(oe_ensemble* ensemble, const oe_train_shape& shape) {
    const int64_t each = draws.one_in(2) ? shape.batch_size : 1;
    oe_batch batch = oe_default_batch();
    batch.x = inputs(shape.runs * each);
    const bool has_gradient = draws.one_in(3);
    if (has_gradient) batch.output_gradient = array(any_type(), batch.x.rows, outputs_, -1, 1);
    if (has_gradient == strikes()) batch.y = targets(batch.x.rows);
    if (draws.one_in(2)) batch.mask = array(OE_UINT8, shape.runs, draws.one_in(2) ? each : kVector, 0, 2, true);
    CALL(oe_ensemble_step, ensemble, sized(batch), room<double>({shape.runs}));
  }

  void act_on(oe_ensemble* ensemble, const oe_train_shape& shape, oe_type type) {
    const int64_t count = integer(draws.between(0, 3));
    const int last = static_cast<int>(shape.runs - 1);
    const int64_t* runs = integers(count, 0, last);
    const int32_t per_run = narrow(draws.between(0, 1));
    const oe_array x = inputs(shape.runs * draws.between(1, 6));
    const oe_array fresh = weights(draws.one_in(2) ? 1 : count);
    switch (draws.between(0, 9)) {
      case 0: CALL(oe_ensemble_reset, ensemble, runs, count); break;
      case 1: CALL(oe_ensemble_clone, ensemble, runs, integers(count, 0, last), count); break;
      case 2: CALL(oe_ensemble_overwrite, ensemble, runs, count, pointer(&fresh), nullptr); break;
      case 3: CALL(oe_ensemble_overwrite, ensemble, runs, count, nullptr, state(fresh.rows)); break;
      case 4: CALL(oe_ensemble_set_optimizer, ensemble, optimizer()); break;
      case 5: CALL(oe_ensemble_read, ensemble, outputs(type, shape.runs, 0, 0)); break;
      case 6:
        CALL(oe_ensemble_predict, ensemble, pointer(&x), per_run,
             numbers(type, {per_run != 0 ? 1 : shape.runs, x.rows, positions(x), outputs_}));
        break;
      default: step(ensemble, shape);
    }
  }

  void drive_ensemble() {
    oe_ensemble_options options = oe_default_ensemble_options();
    const oe_type type = fill_in_start(options);
    options.runs = integer(draws.between(0, 1) * runs_);
    oe_ensemble* made = nullptr;
    if (!CALL(oe_ensemble_create, sized(options), execution(), pointer(&made))) return;
    const Owned<oe_ensemble> ensemble(made, oe_ensemble_destroy);
    oe_train_shape shape{};
    if (!CALL(oe_ensemble_describe, pointer(made), &shape, room<oe_report>({1}))) return;
    for (int turn = 0; turn < 6; ++turn) act_on(pointer(made), shape, type);
    oe_state* copy = nullptr;
    CALL(oe_ensemble_state, made, pointer(&copy));
    oe_state_destroy(copy);
  }

  // Saving waits for the disk, so few trials do.
  void save_and_load() {
    if (!draws.one_in(8) || !CALL(oe_state_save, state(runs_), pointer(file_.c_str()))) return;
    oe_state* loaded = nullptr;
    if (oe_state_load(file_.c_str(), &loaded) != OE_OK) throw std::logic_error(oe_last_error());
    oe_state_destroy(loaded);
  }

  const std::string& file_;
  std::map<std::string, Answers>& answers_;
  int64_t runs_ = draws.between(1, draws.one_in(8) ? 20 : 3);
  int64_t batch_size_ = draws.one_in(20) ? 260 : draws.between(1, 5);
  oe_type type_ = draws.between(OE_FLOAT32, OE_FLOAT64);
  bool is_adam_ = draws.one_in(2);
  bool has_labels_ = false;
  bool outputs_sequence_ = false;
  int64_t positions_ = 1;
  int64_t params_ = 0;
  int64_t vocabulary_ = 0;
  int64_t columns_ = 0;
  int64_t outputs_ = 0;
  int64_t examples_ = 0;
  Owned<oe_net> net_{nullptr, oe_net_destroy};
  Owned<oe_dataset> data_{nullptr, oe_dataset_destroy};
  Owned<oe_orders> orders_{nullptr, oe_orders_destroy};
  oe_execution execution_{};
  oe_optimizer optimizer_{};
  oe_state state_{};
  oe_train_outputs out_{};
};

}  // namespace

void run_fuzzed_job(uint64_t seed, const std::string& scratch_file, std::map<std::string, Answers>& answers) {
  FuzzedJob(seed, scratch_file, answers).run();
}

}  // namespace oe::test
