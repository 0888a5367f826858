// Checks a list of layers, and lowers it to a program. Each operation's `lower` drives a Builder.
#pragma once

#include <orderengine/orderengine.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/problem.h"

namespace oe {

// A program, and what it points to.
struct Lowered {
  std::vector<Op> ops;
  std::vector<Value> values;
  std::vector<Tensor> tensors;
  std::vector<std::string> tensor_names;
  std::vector<std::string> op_places;  // such as "layers[2].layers[0] (layer_norm)"
  std::vector<Layer> dense_layers;
  Program program{};
  Network network{};
};

class Builder {
 public:
  // Fills all of `out` but the loss.
  Builder(std::span<const oe_layer> layers, Lowered& out);

  // Names the place of the layer in hand.
  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    oe::refuse(place_, ": ", pieces...);
  }

  [[nodiscard]] bool is(std::string_view kind) const { return kind == kind_name_; }

  // These check one of the layer's numbers, and return it.
  int size(int64_t value, const char* name) const;  // NOLINT(modernize-use-nodiscard)
  int activation(const char* name);
  double probability(double p, const char* name);
  int read(int64_t width, const char* name);  // which the value in hand must have
  int read_tokens(int64_t vocabulary);
  int fix_context(int64_t context);

  // Of the value in hand. It is 0 until a layer states the features' width.
  [[nodiscard]] int width() const { return out_.values.back().width; }
  void require_sequence() const;

  int tensor(const std::string& name, Role role, int rows, int columns);
  Tensor tie_table();

  // Each appends an operation that reads the value in hand, and makes a new one.
  void append(Op op, int width);
  void append(Op op, int width, RowsOf rows);
  void linear(const std::string& prefix, int outputs, Role matrix, bool has_bias, Role bias);
  void flatten();
  void residual(int64_t count);

 private:
  void lower_layers(size_t end, const std::string& place, const std::string& path);
  void refuse_unread() const;
  void keep_scored_rows_only();
  void assign_error_buffers();
  void recognise_mlp();

  std::span<const oe_layer> layers_;
  Lowered& out_;
  Network& net_;
  size_t next_ = 0;  // layer
  size_t end_ = 0;   // of the innermost list
  int nesting_ = 0;
  int kind_ = 0;
  const char* kind_name_ = "";
  std::string list_place_;  // "layers[2]"
  std::string place_;
  std::string path_;  // "2.0"
  struct {
    bool activation, p, layers;
  } unread_{};               // fields that the layer in hand sets, and that its kind has yet to read
  int flattened_ = kAbsent;  // the first value whose width is that of one position, since the context is not yet known
  int tables_ = 0;
  int matrices_ = 0;
};

}  // namespace oe
