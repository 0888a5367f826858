// What one trial of the fuzzer passes to the C API: a network, its data and its orders, recipes and states.
#pragma once

#include <memory>
#include <set>

#include "fuzzed_job.h"
#include "hostile.h"

#define CALL(function, ...) accepted(#function, function(__VA_ARGS__))

namespace oe::test {

class FuzzedInputs : public Hostile {
 protected:
  template <class Handle>
  using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

  FuzzedInputs(uint64_t seed, Coverage& coverage) : Hostile(seed), coverage_(coverage) {}

  // Throws if the call failed in a way that no argument should cause.
  bool accepted(const char* function, oe_status status);

  bool make_net();
  void make_data();
  void make_orders();

  // Each lasts until the next of its kind.
  const oe_execution* execution();
  const oe_optimizer* optimizer();
  const oe_state* state(int64_t runs);

  int64_t runs_or_one() { return draws.one_in(3) ? 1 : runs_; }
  oe_array weights(int64_t rows) { return array(type_, rows, params_, -1, 1); }
  oe_array inputs(int64_t rows);
  oe_array targets(int64_t rows);
  [[nodiscard]] int64_t positions(const oe_array& x) const { return outputs_sequence_ ? x.columns : 1; }
  const int64_t* integers(int64_t count, int lowest, int highest);
  const uint64_t* seeds(int64_t count);
  oe_values each_run(double lowest, double highest, bool whole = false);
  // Says whether to use a feature, which then counts if the job trains.
  bool uses(const char* feature, int one_in);

  Coverage& coverage_;
  std::set<std::string> features_;
  int64_t runs_ = draws.between(1, draws.one_in(8) ? 20 : 3);
  int64_t batch_size_ = draws.one_in(20) ? 260 : draws.between(1, 5);
  oe_type type_ = draws.between(OE_FLOAT32, OE_FLOAT64);
  bool is_cross_entropy_ = false;
  int64_t positions_ = 1;
  int64_t params_ = 0;
  int64_t outputs_ = 0;
  int64_t examples_ = 0;
  Owned<oe_net> net_{nullptr, oe_net_destroy};
  Owned<oe_dataset> data_{nullptr, oe_dataset_destroy};
  Owned<oe_orders> orders_{nullptr, oe_orders_destroy};

 private:
  bool make_mlp(const char* loss);
  bool make_layered_net(const char* loss);
  void add_layers(int count, int nesting);
  oe_layer& add_layer(const char* kind);
  oe_order_part order_part();
  oe_settings listed(const std::vector<oe_setting>& settings);
  oe_settings own_settings();
  oe_settings scales(const char* feature);
  void add_schedule_shape();

  std::string kind_ =
      draws.one_in(2) ? draws.among({"sgd", "adam", "adamw"}) : draws.among({"rmsprop", "lion", "muon"});
  bool has_labels_ = false;
  bool outputs_sequence_ = false;
  int64_t vocabulary_ = 0;
  int64_t columns_ = 0;
  int64_t width_ = 0;  // after the layers so far
  std::vector<oe_layer> layers_;
  oe_execution execution_{};
  oe_optimizer optimizer_{};
  oe_state state_{};
};

}  // namespace oe::test
