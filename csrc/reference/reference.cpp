// The back end that defines the answer. reference/operations.h has the order of each sum but a loss's, which is the
// outputs in rising order, and then, in double, the rows in order.
#include "reference/reference.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/expand.h"
#include "core/loss.h"
#include "host/dual_machine.h"
#include "host/host_backend.h"
#include "host/step_adjoint.h"
#include "reference/operations.h"
#include "reference/update.h"

namespace oe {
namespace {

template <class T>
class ReferenceGroup final : public Group<T> {
 public:
  ReferenceGroup(const GroupShape& shape, Worker& worker)
      : net_(shape.net),
        sections_((2 + kMostMoments) * net_.params),
        pass_(net_, shape.capacity, worker, at(Section::kWeights), at(Section::kGradient)),
        mover_(net_, shape.rule, shape.optimizer != nullptr ? count_groups(*shape.optimizer) : 1, worker,
               at(Section::kWeights), at(Section::kGradient)) {}

  void load(Section section, const T* const* flats) override {
    if (flats[0] != nullptr) std::copy_n(flats[0], net_.params, at(section));
  }

  void store(Section section, T* const* flats) override {
    if (flats[0] != nullptr) std::copy_n(at(section), net_.params, flats[0]);
  }

  void store_sheets(Section section, const Sheets& layout, T* sheets) override {
    to_sheets(layout, at(section), sheets);
  }

  void clear(Section section) override { std::fill_n(at(section), net_.params, T{0}); }

  void set_loss(Loss loss) override { net_.loss = loss; }

  void set_update(int /*lane*/, int group, const Update<T>& update) override { mover_.set_update(group, update); }

  void restrain(int /*lane*/, const Optimizer& optimizer, int64_t run) override { mover_.restrain(optimizer, run); }

  void step(const Data<T>& data, const Block<T>& block, Totals& totals) override {
    accumulate(data, block, totals);
    apply_accumulated();
  }

  void accumulate(const Data<T>& data, const Block<T>& block, Totals& totals) override {
    pass_.forward(data, block.examples, block.most, block.masks);
    take_loss(data, block, totals);
    pass_.backward();
  }

  void apply_accumulated() override { mover_.move(); }

  void score(const Data<T>& data, const Block<T>& block, bool count_right, Totals& totals) override {
    pass_.forward(data, block.examples, block.most, {});
    for (int r = 0; r < pass_.output_rows() && count_right; ++r) {
      totals.right[0] += right_answers<T>(net_, pass_.outputs()[r], target(data, r));
    }
    take_loss(data, block, totals);
  }

  void predict(const Data<T>& data, const Block<T>& block, T* const* outputs) override {
    pass_.forward(data, block.examples, block.most, {});
    std::ranges::copy(pass_.outputs().numbers, outputs[0]);
  }

 private:
  T* at(Section section) { return sections_.data() + static_cast<int64_t>(section) * net_.params; }

  [[nodiscard]] ExampleTarget<T> target(const Data<T>& data, int row) const {
    return {RowList::by_row(data), pass_.target_indices()[row]};
  }

  // A weight in a product that is not finite spoils the loss by itself, but a row of a table may go unread.
  void take_loss(const Data<T>& data, const Block<T>& block, Totals& totals) {
    for (const Tensor& tensor : net_.program->tensors) {
      const T* first = at(Section::kWeights) + tensor.offset;
      if (tensor.in_product || std::all_of(first, first + int64_t{tensor.rows} * tensor.columns, is_finite<T>))
        continue;
      totals.loss[0] = canonical_nan<double>();
    }
    pass_.output_errors() = pass_.outputs();
    for (int r = 0; r < pass_.output_rows(); ++r) {
      const int example = pass_.example_of(r);
      const T weight = block.example_weights[0] != nullptr ? block.example_weights[0][block.examples[example]] : 1;
      const Smoothing<T> smoothed = smoothing_in(block);
      const auto wanted = [&, plain = target(data, r)](int output) { return smoothed(plain(output)); };
      const T loss = weight * loss_and_errors(net_, pass_.output_errors()[r], wanted, block.error_scale[0] * weight);
      totals.loss[0] += loss;
      if (block.each_loss[0] != nullptr) block.each_loss[0][example] += loss;
    }
  }

  Network net_;
  std::vector<T> sections_;
  reference::Pass<T> pass_;
  reference::Mover<T> mover_;
};

struct PlainProducts {
  template <class T>
  static void set(int rows, int columns, int depth, Grid<T> left, Grid<T> right, Grid<T> out) {
    multiply(rows, columns, depth, left.along(), right, out);
  }

  template <class T>
  static void add_transposed(int rows, int columns, int depth, Grid<T> left, Grid<T> right, Grid<T> out) {
    for (int r = 0; r < rows; ++r) {
      for (int c = 0; c < columns; ++c) {
        T sum = 0;
        for (int k = 0; k < depth; ++k) sum = fma(*left.at(k, r), *right.at(k, c), sum);
        *out.at(r, c) += sum;
      }
    }
  }
};

class ReferenceBackend final : public HostBackend {
 public:
  [[nodiscard]] oe_report check(const Execution& execution) const override {
    const std::string_view kernel = execution.kernel;
    if (kernel != "auto" && kernel != "reference") {
      refuse("kernel is '", kernel, "', but the reference back end has only 'auto' and 'reference'");
    }
    return {"reference", "scalar", "reference", execution.threads, -1};
  }

  void choose(const Demand& /*demand*/, const Execution& execution, Plan<float>& plan) const override {
    plan = {kernel<float>(), 1, check(execution)};
  }

  void choose(const Demand& /*demand*/, const Execution& execution, Plan<double>& plan) const override {
    plan = {kernel<double>(), 1, check(execution)};
  }

  oe_report choose(const Execution& execution, Kernel<float>& one_run, Derivatives<float>& derivatives) const override {
    return choose_for_one_run(execution, one_run, derivatives);
  }

  oe_report choose(const Execution& execution, Kernel<double>& one_run,
                   Derivatives<double>& derivatives) const override {
    return choose_for_one_run(execution, one_run, derivatives);
  }

 private:
  template <class T>
  oe_report choose_for_one_run(const Execution& execution, Kernel<T>& one_run, Derivatives<T>& derivatives) const {
    one_run = kernel<T>();
    derivatives = {DualMachine<T, PlainProducts>::make, StepAdjoint<T>::make};
    return check(execution);
  }

  template <class T>
  static Kernel<T> kernel() {
    return {1,
            [](const GroupShape& shape, Worker& worker) -> Group<T>* { return new ReferenceGroup<T>(shape, worker); },
            expand_slots};
  }
};

constinit const ReferenceBackend kReference;

}  // namespace

const Backend& reference_backend() { return kReference; }

}  // namespace oe
