// Reads the thin layer's Job into oe_train_options.
#pragma once

#include "bindings/state.h"

namespace oe::bindings {

// A view of an orderengine._job.Job, whose arrays already have the right types.
class Job {
 public:
  explicit Job(py::handle record) : start_(record.attr("init")), has_snapshots_(!record.attr("snapshots").is_none()) {
    const auto integer = [&](const char* name) { return record.attr(name).cast<int64_t>(); };
    const auto take_vector = [&]<class T>(const char* name, const T*& data, int64_t& count) {
      const oe_array array = view(record.attr(name));
      data = static_cast<const T*>(array.data);
      count = array.rows;
    };
    options_.net = handle_of<Net>(record.attr("net")).pointer.get();
    options_.data = handle_of<Dataset>(record.attr("data")).pointer.get();
    options_.orders = handle_of<Orders>(record.attr("orders")).pointer.get();
    options_.optimizer = &handle_of<Optimizer>(record.attr("optimizer")).options;
    options_.batch_size = integer("batch_size");
    options_.start_step = integer("start");
    options_.stop_step = integer("stop");
    options_.init = start_.init();
    options_.state = start_.state();
    take_vector("records", options_.record_steps, options_.record_count);
    take_vector("snapshots", options_.snapshot_steps, options_.snapshot_count);
    take_vector("dropout_seeds", options_.dropout_seeds, options_.dropout_seed_count);
    for (const py::handle set : record.attr("held_out")) held_out_.push_back(handle_of<Dataset>(set).pointer.get());
    options_.held_out = held_out_.size() == 1 ? held_out_[0] : nullptr;
    options_.held_out_sets = held_out_.data();
    options_.held_out_set_count = held_out_.size() > 1 ? std::ssize(held_out_) : 0;
    options_.label_smoothing = values_of(record.attr("label_smoothing"));
    options_.example_weights = view(record.attr("example_weights"));
    options_.patience = values_of(record.attr("patience"));
    options_.stop_at_loss = values_of(record.attr("stop_at_loss"));
    options_.unjudged_records = integer("unjudged_records");
    check(oe_train_check(&options_, &shape_));
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  [[nodiscard]] const oe_train_options& options() const { return options_; }
  [[nodiscard]] const oe_train_shape& shape() const { return shape_; }

  [[nodiscard]] const oe_array& weights() const { return start_.weights(); }
  [[nodiscard]] bool has_snapshots() const { return has_snapshots_; }
  [[nodiscard]] py::ssize_t held_out_sets() const { return std::ssize(held_out_); }

 private:
  // The thin layer's objects are immutable, so each keeps its handle alive.
  template <class Handle>
  static const Handle& handle_of(py::handle owner) {
    return owner.attr("_handle").cast<const Handle&>();
  }

  Start start_;
  bool has_snapshots_;
  std::vector<const oe_dataset*> held_out_;
  oe_train_options options_ = oe_default_train_options();
  oe_train_shape shape_{};
};

}  // namespace oe::bindings
