#include "api/lowering.h"

#include <algorithm>
#include <utility>

#include "api/boundary.h"
#include "api/net.h"
#include "core/walk.h"

namespace oe {
namespace {

constexpr int kDeepestNesting = 16;

template <class Item>
List<Item> list_of(const std::vector<Item>& items) {
  return {items.data(), static_cast<int>(items.size())};
}

template <class Item>
int last_index(const std::vector<Item>& items) {
  return static_cast<int>(items.size()) - 1;
}

// Calls use(index of the operation, name) for each kind of layer.
template <class Use>
void for_each_layer_kind(Use use) {
  for (int index = 0; index < Operations::kCount; ++index) {
    Operations::visit(index, [&]<class Kind>(Kind) {
      for (const char* name : Kind::kLayers) use(index, name);
    });
  }
}

}  // namespace

Builder::Builder(std::span<const oe_layer> layers, Lowered& out) : layers_(layers), out_(out), net_(out.network) {
  out_.values.push_back({0, RowsOf::kExamples});
  lower_layers(layers.size(), "", "");
  if (out_.tensors.empty()) oe::refuse("the layers have no weights, but a network needs some");
  if (flattened_ != kAbsent) oe::refuse("the context is unknown: follow flatten with a layer that states its inputs");
  net_.outputs = width();
  net_.inputs = net_.vocabulary != 0 ? 0 : out_.values[0].width;
  keep_scored_rows_only();
  assign_error_buffers();
  Program& program = out_.program;
  program.ops = list_of(out_.ops);
  program.values = list_of(out_.values);
  program.tensors = list_of(out_.tensors);
  program.has_sequence = std::ranges::any_of(out_.values, [](Value value) { return value.rows != RowsOf::kExamples; });
  net_.program = &program;
  net_ = with_context(net_, net_.context);
  recognise_mlp();
}

void Builder::lower_layers(size_t end, const std::string& place, const std::string& path) {
  for (int index = 0; next_ < end; ++index) {
    const oe_layer& layer = layers_[next_++];
    end_ = end;
    place_ = list_place_ = join(place, "layers[", index, "]");
    path_ = join(path, index, ".");
    const char* wanted = layer.kind != nullptr ? layer.kind : "";
    kind_ = kAbsent;
    for_each_layer_kind([&](int kind, const char* name) { kind_ = std::string_view(wanted) == name ? kind : kind_; });
    if (kind_ == kAbsent) {
      std::string names;
      for_each_layer_kind(
          [&](int /*kind*/, const char* name) { names += join(names.empty() ? "'" : ", '", name, "'"); });
      refuse("kind is '", wanted, "', but must be one of ", names);
    }
    kind_name_ = wanted;
    place_ = join(list_place_, " (", kind_name_, ")");
    unread_ = {layer.activation != nullptr, layer.p != 0, layer.layers != 0};
    Operations::visit(kind_, [&]<class Kind>(Kind) { Kind::lower(layer, *this); });
    refuse_unread();
  }
}

// Passing over one of these would give the caller another network than the one meant.
void Builder::refuse_unread() const {
  if (unread_.activation) refuse("it takes no activation; follow it with an 'activation' layer");
  if (unread_.p) refuse("it takes no p; follow it with a 'dropout' layer");
  if (unread_.layers) refuse("it takes no layers; only a 'residual' has any inside it");
}

int Builder::size(int64_t value, const char* name) const {
  require_between(value, 1, kLargestWidth, join(place_, ": ", name));
  return static_cast<int>(value);
}

int Builder::activation(const char* name) {
  unread_.activation = false;
  return activation_named(name, join(place_, ": activation").c_str());
}

double Builder::probability(double p, const char* name) {
  if (!(p >= 0 && p < 1)) refuse(name, " is ", p, ", but must be from 0 to below 1");
  unread_.p = false;
  out_.program.has_dropout |= p > 0;
  return p;
}

int Builder::read(int64_t width, const char* name) {
  const int wanted = size(width, name);
  if (this->width() == 0) {  // nothing so far has changed the features' width
    for (Value& value : out_.values) value.width = wanted;
  } else if (flattened_ != kAbsent) {
    if (wanted % this->width() != 0)
      refuse(name, " is ", wanted, ", but must be the context times the flattened width, ", this->width());
    const int context = fix_context(wanted / this->width());
    for (int index = std::exchange(flattened_, kAbsent); index <= last_index(out_.values); ++index) {
      out_.values[index].width = size(int64_t{out_.values[index].width} * context, "the flattened width");
    }
  }
  if (wanted != this->width()) refuse(name, " is ", wanted, ", but the layer before gives ", this->width());
  return wanted;
}

int Builder::read_tokens(int64_t vocabulary) {
  if (next_ != 1) refuse("only the first layer can read token ids");
  require_between(vocabulary, 1, INT32_MAX, join(place_, ": vocabulary"));
  return net_.vocabulary = static_cast<int>(vocabulary);
}

int Builder::fix_context(int64_t context) {
  const bool has_sequence = out_.values[1].rows != RowsOf::kExamples;
  require_between(context, 1, has_sequence ? kLongestContext : kLargestWidth, join(place_, ": context"));
  if (net_.context != 0 && net_.context != context)
    refuse("context is ", context, ", but an earlier layer has ", net_.context);
  return net_.context = static_cast<int>(context);
}

void Builder::require_sequence() const {
  if (out_.values.back().rows == RowsOf::kExamples)
    refuse("it needs a sequence, which comes from an embedding and lasts until it is flattened");
}

int Builder::tensor(const std::string& name, Role role, int rows, int columns) {
  const bool is_matrix = role == Role::kMatrix || role == Role::kJointMatrix;
  const int stream = role == Role::kTable ? tables_++ : (is_matrix ? matrices_++ : 0);
  if (net_.vocabulary != 0 && out_.tensors.empty()) net_.embedding_dim = columns;
  out_.tensors.push_back({net_.params, rows, columns, role, stream, false, false});
  out_.tensor_names.push_back(join(path_, kind_name_, ".", name));
  net_.params += int64_t{rows} * columns;
  if (net_.params > kLargestCount) refuse("the network has over 2^60 weights");
  return last_index(out_.tensors);
}

Tensor Builder::tie_table() {
  if (net_.vocabulary == 0) refuse("it needs an embedding as the first layer");
  size(net_.vocabulary, "the embedding's vocabulary");
  out_.program.ties_table = true;
  return out_.tensors[0];
}

void Builder::append(Op op, int width) { append(op, width, out_.values.back().rows); }

void Builder::append(Op op, int width, RowsOf rows) {
  op.index = static_cast<int>(out_.ops.size());
  op.kind = kind_;
  op.layer = static_cast<int>(next_) - 1;
  op.input = last_index(out_.values);
  op.output = op.input + 1;
  op.passes_back = !out_.ops.empty() && out_.ops.back().needs_errors();
  out_.program.reads_ahead |= is_a<Attention>(op) && !op.causal;
  out_.values.push_back({width, rows});
  out_.ops.push_back(op);
  out_.op_places.push_back(place_);
}

void Builder::linear(const std::string& prefix, int outputs, Role matrix, bool has_bias, Role bias) {
  std::vector<Op>& ops = out_.ops;
  if (ops.size() >= 2 && is_a<Activate>(ops.back()) && is_a<Linear>(ops[ops.size() - 2])) {
    out_.values.pop_back();
    out_.values.back().activation = ops.back().activation;
    ops.pop_back();
    out_.op_places.pop_back();
  }
  Op op{.weight = tensor(prefix + "weight", matrix, outputs, width())};
  if (has_bias) op.bias = tensor(prefix + "bias", bias, 1, outputs);
  for (int index = op.weight; index <= last_index(out_.tensors); ++index) out_.tensors[index].in_product = true;
  const int kind = std::exchange(kind_, Operations::index_of<Linear>());
  append(op, outputs);
  kind_ = kind;
}

void Builder::flatten() {
  const int width = size(int64_t{this->width()} * std::max(net_.context, 1), "the flattened width");
  if (is_a<Embedding>(out_.ops.back())) {  // which can write each example's row itself
    out_.values.back() = {width, RowsOf::kExamples};
  } else {
    append({}, width, RowsOf::kExamples);
  }
  if (net_.context == 0) flattened_ = last_index(out_.values);
}

void Builder::residual(int64_t count) {
  require_between(count, 1, static_cast<int64_t>(end_ - next_), join(place_, ": the number of its layers"));
  if (nesting_ == kDeepestNesting) refuse("residuals nest at most ", kDeepestNesting, " deep");
  unread_.layers = false;
  refuse_unread();
  const std::string place = place_;
  const int skip = last_index(out_.values);
  append({}, width());
  out_.values.pop_back();
  const size_t opening = out_.ops.size() - 1;
  out_.ops[opening].output = skip;

  ++nesting_;
  const size_t tensors_before = out_.tensors.size();
  lower_layers(next_ + static_cast<size_t>(count), list_place_ + ".", std::string(path_));
  --nesting_;
  place_ = place;
  kind_ = Operations::index_of<Residual>();
  if (out_.values[skip].rows != out_.values.back().rows)
    refuse("its layers flatten the sequence, which can't be added to");
  if (out_.values[skip].width != width())
    refuse("it reads ", out_.values[skip].width, " numbers, but its layers give ", width());
  for (size_t index = out_.tensors.size(); index-- > tensors_before;) {
    if (out_.tensors[index].role != Role::kMatrix) continue;
    out_.tensors[index].ends_residual = true;
    break;
  }
  append({.skip = skip}, width());
  out_.ops[opening].skip = last_index(out_.values);
}

// Nothing after the last attention mixes positions.
void Builder::keep_scored_rows_only() {
  if (out_.values.back().rows == RowsOf::kExamples) return;
  int first = 1;
  for (const Op& op : out_.ops) first = is_a<Attention>(op) ? op.output : first;
  for (int index = first; index <= last_index(out_.values); ++index) out_.values[index].rows = RowsOf::kScored;
}

// Goes back as the errors will, and gives each value a buffer whose last errors have been used up.
void Builder::assign_error_buffers() {
  std::vector<int> readers{INT32_MAX / 2};  // that each buffer still has
  out_.values.back().errors = 0;
  for (int index = last_index(out_.ops); index >= 0 && out_.ops[index].needs_errors(); --index) {
    const Op& op = out_.ops[index];
    int& input = out_.values[op.input].errors;
    const int output = out_.values[op.output].errors;
    if (is_a<Residual>(op) && Residual::opens(op)) {
      --readers[out_.values[op.skip].errors];
    } else if (is_a<Residual>(op)) {
      ++readers[input = output];
    } else if (op.passes_back || !(is_a<Linear>(op) || is_a<Embedding>(op))) {
      input = static_cast<int>(std::ranges::find(readers, 0) - readers.begin());
      if (input == std::ssize(readers)) readers.push_back(0);
      ++readers[input];
      --readers[output];
    }
  }
  out_.program.error_buffers = static_cast<int>(readers.size());
}

// Some GPU kernels read a network as dense layers of one activation, after a flattened embedding or none.
void Builder::recognise_mlp() {
  const size_t first = net_.vocabulary != 0 ? 1 : 0;
  for (size_t index = first; index < out_.ops.size() && net_.beyond_mlp == nullptr; ++index) {
    const Op& op = out_.ops[index];
    const Value& input = out_.values[op.input];
    if (index == first) net_.has_bias = op.bias != kAbsent;
    if (index == first + 1) net_.activation = input.activation;
    const bool is_alike = (op.bias != kAbsent) == net_.has_bias &&
                          (index == first || (input.activation == net_.activation && input.activation != kAbsent));
    if (is_a<Linear>(op) && input.rows == RowsOf::kExamples && is_alike) {
      out_.dense_layers.push_back(layer_of(out_.program, op));
    } else {
      net_.beyond_mlp = out_.op_places[index].c_str();
    }
  }
  if (net_.beyond_mlp == nullptr && out_.dense_layers.empty()) net_.beyond_mlp = out_.op_places[0].c_str();
  if (net_.beyond_mlp != nullptr) return;
  net_.layers = out_.dense_layers.data();
  net_.depth = static_cast<int>(out_.dense_layers.size());
  net_.inputs = net_.layers[0].inputs;
}

}  // namespace oe
