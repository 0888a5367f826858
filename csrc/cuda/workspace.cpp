#include "cuda/workspace.h"

#include <utility>

#include "core/demands.h"
#include "core/row_list.h"

namespace oe::cuda {
namespace {

constexpr int kSectorFloats = 8;  // the unit in which caches move memory

class WorkspacePlanner {
 public:
  WorkspacePlanner(const Shape& shape, int capacity, int crew_size)
      : shape_(shape), net_(shape.net), program_(*net_.program), planes_(is_dual(shape.task) ? 2 : 1) {
    at_.capacity = capacity;
    at_.crew_size = crew_size;
  }

  WorkspacePlan plan() && {
    place_values();
    if (learns(shape_.task)) place_errors();
    place_tables();
    place_what_operations_keep();
    place_lists();
    if (shape_.task == Task::kTrain && accumulates(shape_)) place_update();
    plan_.offsets = at_;
    return std::move(plan_);
  }

 private:
  // A vector may be read or written past an array's end.
  int64_t take(int64_t floats) {
    return std::exchange(at_.floats, at_.floats + round_up<int64_t>(floats + kMostLanes, kSectorFloats));
  }

  int64_t take_bytes(int64_t bytes) { return take(divide_up<int64_t>(bytes, sizeof(float))); }

  [[nodiscard]] int stride_of(int value) const {
    return round_up(width_of(net_, value) + kMostLanes, kSectorFloats) * planes_;
  }

  [[nodiscard]] int64_t floats_of(int value) const {
    return int64_t{most_rows_of(net_, value, at_.capacity)} * stride_of(value);
  }

  void place_values() {
    for (int index = 0; index < program_.values.count; ++index) {
      const Value& value = program_.values[index];
      const bool has_slopes =
          value.activation != kAbsent && (planes_ == 2 || (learns(shape_.task) && value.activation != kReluIndex));
      plan_.signals.push_back({take(floats_of(index)), has_slopes ? take(floats_of(index)) : kAbsent, kAbsent,
                               stride_of(index), value.activation, value.rows});
    }
  }

  void place_errors() {
    std::vector<int64_t> buffers(program_.error_buffers);  // first their sizes, and then their places
    for (int index = 0; index < program_.values.count; ++index) {
      if (const int buffer = program_.values[index].errors; buffer != kAbsent)
        buffers[buffer] = greater(buffers[buffer], floats_of(index));
    }
    for (int index = 1; index < program_.error_buffers; ++index) buffers[index] = take(buffers[index]);
    buffers[0] = plan_.signals.back().values;
    for (int index = 0; index < program_.values.count; ++index) {
      if (program_.values[index].errors != kAbsent)
        plan_.signals[index].errors = buffers[program_.values[index].errors];
    }
  }

  void place_tables() {
    for (const Tensor& tensor : program_.tensors) {
      if (planes_ == 2 ? is_matrix(tensor) : tensor.in_product) {
        plan_.tables.push_back({kAbsent, kAbsent, 0});
        continue;
      }
      const int stride = padded(tensor.columns) * planes_;
      const int64_t floats = int64_t{tensor.rows} * stride;
      plan_.tables.push_back({take(floats), learns(shape_.task) ? take(floats) : kAbsent, stride});
      plan_.largest_table = greater(plan_.largest_table, size_of(tensor));
    }
  }

  void place_what_operations_keep() {
    for (const Op& op : program_.ops) {
      const Demands demands = demands_of(net_, op, at_.capacity);
      plan_.kept.push_back(demands.kept != 0 ? take(demands.kept * planes_) : kAbsent);
      at_.scratch_each = greater(at_.scratch_each, demands.scratch * planes_);
    }
    at_.scratch = take(at_.scratch_each * at_.crew_size);
  }

  void place_lists() {
    const int rows = most_rows_of(net_, program_.values.count - 1, at_.capacity);
    at_.row_list = take_bytes(RowList::bytes(net_, at_.capacity));
    at_.examples = take_bytes(at_.capacity * int64_t{sizeof(int64_t)});
    at_.tokens = take(int64_t{at_.capacity} * net_.context);
    at_.losses = take(rows);
    at_.rights = take(rows);
  }

  void place_update() {
    int64_t units = 0;
    for (const Tensor& tensor : program_.tensors) units += units_of(tensor);
    const int groups = shape_.optimizer != nullptr ? count_groups(*shape_.optimizer) : 1;
    at_.unit_squares = take(units);
    at_.clipping = take(1);
    at_.updates = take_bytes(groups * int64_t{sizeof(Update<float>)});
    at_.matrix_room = room_for_hidden_matrices(shape_.optimizer);
    at_.hidden_matrix = take(at_.matrix_room.numbers());
  }

  const Shape& shape_;
  const Network& net_;
  const Program& program_;
  int planes_;
  Offsets at_{};
  WorkspacePlan plan_{};
};

}  // namespace

WorkspacePlan lay_out_workspace(const Shape& shape, int capacity, int crew_size) {
  return WorkspacePlanner(shape, capacity, crew_size).plan();
}

}  // namespace oe::cuda
