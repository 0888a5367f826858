// A recipe made real, through the C API. Every array is a heap block of the exact size, so that ASan sees overruns.
#pragma once

#include <orderengine/orderengine.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "draws.h"
#include "recipe.h"

namespace oe::test {

using Bytes = std::vector<unsigned char>;

// Every output of a job, by name.
struct Outcome {
  std::map<std::string, Bytes> arrays;
  oe_report report{};

  [[nodiscard]] int diverged_runs() const;
};

// The names of the arrays whose bits differ; empty if none do.
std::string differences(const Outcome& expected, const Outcome& actual);

std::vector<const char*> instruction_sets();
oe_execution on_reference();
oe_execution on_cpu(const char* isa, const char* kernel, int threads);

// Throws the engine's message unless `status` is OE_OK.
void require_ok(oe_status status);

class Job {
 public:
  explicit Job(Recipe recipe);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // Trains in two calls, the second from the state of the first, and runs every query.
  [[nodiscard]] Outcome run(const oe_execution& execution) const;
  [[nodiscard]] const oe_train_options& options() const { return options_; }

 private:
  template <class Handle>
  using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

  template <class Value>
  oe_array keep(oe_type type, int64_t rows, int64_t columns, Value value);
  template <class Value>
  oe_values each_run(Value value);
  [[nodiscard]] std::vector<oe_layer> transformer_layers() const;
  [[nodiscard]] int64_t output_positions() const;
  void make_network();
  oe_dataset* make_data(int count);
  void make_orders();
  void make_optimizer();
  void train(const oe_train_options& options, const oe_execution& execution, const std::string& prefix,
             Outcome& outcome) const;
  void query(const oe_execution& execution, Outcome& outcome) const;

  Recipe recipe_;
  Draws draws_;
  std::vector<Bytes> inputs_;
  Owned<oe_net> net_{nullptr, oe_net_destroy};
  Owned<oe_dataset> data_{nullptr, oe_dataset_destroy};
  Owned<oe_dataset> held_out_{nullptr, oe_dataset_destroy};
  Owned<oe_orders> orders_{nullptr, oe_orders_destroy};
  oe_optimizer optimizer_{};
  oe_train_options options_ = oe_default_train_options();
  int64_t steps_ = 0;
};

}  // namespace oe::test
