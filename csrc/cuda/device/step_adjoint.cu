// Goes back through one step of an optimizer, with its clipping. A block takes a run, whose arrays are flat, and every
// sum keeps the order of host/step_adjoint.h.
#include "cuda/device/block_products.cuh"
#include "cuda/device/launch.cuh"

namespace oe::cuda {
namespace {

class BlockAdjoint {
 public:
  OE_DEVICE BlockAdjoint(const AdjointStep& job, int64_t run)
      : job_(job),
        optimizer_(job.optimizer),
        tensors_(job.net.program->tensors),
        run_(run),
        spacing_(job.section_floats),
        state_(job.state + run * job.net.params),
        gradient_(job.gradient + run * job.net.params),
        adjoint_(job.adjoint + run * job.net.params),
        by_gradient_(job.by_gradient + run * job.net.params),
        scratch_(job.scratch + run * job.scratch_floats) {}

  // Returns the derivative by the schedule's factor.
  [[nodiscard]] OE_DEVICE double through(int64_t steps_taken) const {
    const bool clips = optimizer_.clip_norm.data != nullptr;
    const double squares = clips ? dot(gradient_, gradient_) : 0;
    const double factor = clips ? clipping_factor(value_of(optimizer_.clip_norm, run_), squares) : 1;
    const double scheduled = schedule_factor(optimizer_.schedule, run_, steps_taken);
    BiasCorrections corrections;
    double by_rate = 0;
    for (int index = 0; index < tensors_.count; ++index) {
      const Tensor& tensor = tensors_[index];
      if (!learns(index)) {
        for_each_weight(tensor, [&](int64_t k) { by_gradient_[k] = 0; });
        continue;
      }
      const int group = group_of(optimizer_, index);
      const auto update = group_update<float>(optimizer_, group, run_, steps_taken, scheduled, corrections);
      const auto unit = group_update<double>(optimizer_, group, run_, steps_taken, 1, corrections);
      if (unit.shrink != 1) by_rate += (unit.shrink - 1) * dot(tensor, adjoint_, state_);
      const auto clipping = static_cast<float>(factor);
      by_rate += unit.rate * (group_at(optimizer_, group).rows != 0 ? through_muon(tensor, update, clipping)
                                                                    : through_formula(tensor, update, clipping));
    }
    if (factor != 1) through_clipping(squares, factor);
    return by_rate;
  }

 private:
  [[nodiscard]] OE_DEVICE bool learns(int tensor) const {
    return !is_frozen(group_at(optimizer_, group_of(optimizer_, tensor)), run_);
  }

  template <class Use>
  static OE_DEVICE void for_each_weight(const Tensor& tensor, Use use) {
    for_each_index(BlockTeam{}, size_of(tensor), [&](int64_t k) { use(tensor.offset + k); });
  }

  // Sixteen chains, each of every 16th column of the tensor's sheet.
  static OE_DEVICE double dot(const Tensor& tensor, const float* left, const float* right) {
    float* chains = shared_memory() + 2;
    const int rows = is_matrix(tensor) ? tensor.columns : tensor.rows;
    const int64_t down = is_matrix(tensor) ? 1 : tensor.columns;
    const int64_t along = is_matrix(tensor) ? tensor.columns : 1;
    __syncthreads();
    if (const int chain = thread_in_block(); chain < kMostLanes) {
      float sum = 0;
      for (int r = 0; r < rows; ++r) {
        for (int c = chain; c < units_of(tensor); c += kMostLanes) {
          const int64_t k = tensor.offset + r * down + c * along;
          sum = fma(left[k], right[k], sum);
        }
      }
      chains[chain] = sum;
    }
    __syncthreads();
    double total = 0;
    for (int chain = 0; chain < kMostLanes; ++chain) total += chains[chain];
    return total;
  }

  [[nodiscard]] OE_DEVICE double dot(const float* left, const float* right) const {
    double total = 0;
    for (int index = 0; index < tensors_.count; ++index) total += learns(index) ? dot(tensors_[index], left, right) : 0;
    return total;
  }

  // Both return the weights' adjoint times the direction of their step.
  [[nodiscard]] OE_DEVICE double through_formula(const Tensor& tensor, const Update<float>& update,
                                                 float clipping) const {
    float* later = scratch_;
    float* directions = scratch_ + job_.net.params;
    visit_rule(optimizer_.rule, [&]<class Formula>(Formula) {
      if constexpr (kHasDerivative<Formula>) {
        for_each_weight(tensor, [&](int64_t k) {
          float taped[1 + Formula::kMoments];
          float adjoint[1 + Formula::kMoments];
          OE_UNROLL
          for (int section = 0; section <= Formula::kMoments; ++section) {
            taped[section] = state_[section * spacing_ + k];
            adjoint[section] = adjoint_[section * spacing_ + k];
          }
          later[k] = adjoint[0];
          by_gradient_[k] = Formula::pull_back(update, gradient_[k] * clipping, taped, adjoint, directions[k]);
          OE_UNROLL
          for (int section = 0; section <= Formula::kMoments; ++section)
            adjoint_[section * spacing_ + k] = adjoint[section];
        });
      }
    });
    return dot(tensor, later, directions);
  }

  [[nodiscard]] OE_DEVICE double through_muon(const Tensor& tensor, const Update<float>& update, float clipping) const {
    const auto place = [&](int o, int i) { return tensor.offset + int64_t{o} * tensor.columns + i; };
    const auto x = [&](int64_t k) {
      return fma(update.beta2, state_[spacing_ + k], update.gain2 * (gradient_[k] * clipping));
    };
    const auto sum_of = [&](auto term) {
      return from_first_thread([&] {
        double sum = 0;
        for (int i = 0; i < tensor.columns; ++i) {
          for (int o = 0; o < tensor.rows; ++o) sum += term(o, i, place(o, i));
        }
        return sum;
      });
    };
    NewtonSchulzMatrix<Dual<float>, BlockProducts> matrix({}, job_.matrix_room, scratch_ + 2 * job_.net.params);
    matrix.begin(tensor.rows, tensor.columns);
    for_each_cell(BlockTeam{}, tensor.rows, tensor.columns, [&](int o, int i) {
      matrix.entry(o, i) = x(place(o, i));
      matrix.entry(o, i, 1) = update.rate * adjoint_[place(o, i)];
    });
    const double squares = sum_of([&](int, int, int64_t k) { return x(k) * x(k); });
    const auto norm = static_cast<float>(sqrt(squares));
    const NewtonSchulz<float> iteration = Muon::iteration<float>(optimizer_, run_);
    matrix.run(iteration, greater(iteration.eps, norm));
    const double along_step = sum_of([&](int o, int i, int64_t k) { return adjoint_[k] * matrix.entry(o, i); });
    const double along_x = sum_of([&](int o, int i, int64_t k) { return x(k) * matrix.entry(o, i, 1); });
    const auto radial = static_cast<float>(norm > iteration.eps ? along_x / squares : 0);
    for_each_cell(BlockTeam{}, tensor.rows, tensor.columns, [&](int o, int i) {
      const int64_t k = place(o, i);
      by_gradient_[k] =
          Muon::pull_back(update, fma(-radial, x(k), matrix.entry(o, i, 1)), adjoint_[k], adjoint_[spacing_ + k]);
    });
    __syncthreads();  // the matrix is free
    return along_step;
  }

  OE_DEVICE void through_clipping(double squares, double factor) const {
    const auto radial = static_cast<float>(radial_clipping(squares, factor, dot(gradient_, by_gradient_)));
    for (int index = 0; index < tensors_.count; ++index) {
      if (!learns(index)) continue;
      for_each_weight(tensors_[index], [&](int64_t k) {
        by_gradient_[k] = fma(radial, gradient_[k], static_cast<float>(factor) * by_gradient_[k]);
      });
    }
  }

  const AdjointStep& job_;
  const Optimizer& optimizer_;
  List<Tensor> tensors_;
  int64_t run_;
  int64_t spacing_;
  const float* state_;
  const float* gradient_;
  float* adjoint_;
  float* by_gradient_;
  float* scratch_;
};

}  // namespace

__global__ __launch_bounds__(kMatrixThreads) void pull_back_step(const __grid_constant__ AdjointStep job) {
  const int64_t run = blockIdx.x;
  if (job.tallies[run].diverged_at >= 0 || row_of(job.plans, run)->examples == 0) return;
  const double by_rate = BlockAdjoint(job, run).through(row_of(job.plans, run)->steps_taken);
  if (job.by_rate != nullptr && thread_in_block() == 0) job.by_rate[run * job.by_rate_stride] = by_rate;
}

// A thread takes a run, since an example may come twice in a step.
__global__ void write_slopes(const StepSlopes job) {
  const Window& window = job.window;
  for_each_item(window.runs, [&](int64_t run) {
    const int64_t cell = run * window.steps + job.step;
    const int64_t count = window.tallies[run].diverged_at < 0 ? window.plans[cell].examples : 0;
    for (int64_t k = 0; k < count; ++k) {
      const double slope = job.slopes[run * window.orders.batch_size + k];
      const int64_t slot = cell * window.orders.batch_size + k;
      if (job.by_example != nullptr) job.by_example[run * job.by_example_stride + window.examples[slot]] += slope;
      if (job.by_slot != nullptr) job.by_slot[run * job.by_slot_stride + window.places[slot]] = slope;
    }
  });
}

// A probe is read only at the steps that aren't empty.
__global__ void plan_probe(const ProbeStep job) {
  for_each_item(job.runs, [&](int64_t run) {
    job.plans[run] = job.whole_probe;
    if (job.tallies[run].diverged_at >= 0 || row_of(job.training, run)->examples == 0) job.plans[run].examples = 0;
  });
}

void launch(const AdjointStep& job, int64_t runs, cudaStream_t stream) {
  start(pull_back_step, job, runs, kMatrixThreads, sizeof(double) + kMostLanes * sizeof(float), stream);
}

void launch(const StepSlopes& job, cudaStream_t stream) { start_loop(write_slopes, job, job.window.runs, stream); }

void launch(const ProbeStep& job, cudaStream_t stream) { start_loop(plan_probe, job, job.runs, stream); }

}  // namespace oe::cuda
