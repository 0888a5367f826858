// The end of a step whose gradient has been gathered whole, as in cpu/whole_step.h: clipping, each group's own
// coefficients, every rule, and Muon.
#include "cuda/device/block_products.cuh"
#include "cuda/device/run_memory.cuh"

namespace oe::cuda {
namespace {

struct Mover {
  OE_DEVICE Mover(const MovePass& job, int64_t own_run)
      : runs(job.ends.runs),
        optimizer(job.optimizer),
        tensors(runs.net.program->tensors),
        run(job.ends.pass.first_run + own_run),
        row(own_run * runs.net.params),
        own(runs.workspace(own_run)) {}

  [[nodiscard]] OE_DEVICE TensorGroup group(int tensor) const {
    return group_at(optimizer, group_of(optimizer, tensor));
  }
  [[nodiscard]] OE_DEVICE bool learns(int tensor) const { return !is_frozen(group(tensor), run); }
  [[nodiscard]] OE_DEVICE float* unit_squares() const { return own + runs.offsets.unit_squares; }
  [[nodiscard]] OE_DEVICE float& clipping() const { return own[runs.offsets.clipping]; }
  [[nodiscard]] OE_DEVICE Update<float>* updates() const {
    return reinterpret_cast<Update<float>*>(own + runs.offsets.updates);
  }

  const TiledRuns& runs;
  const Optimizer& optimizer;
  List<Tensor> tensors;
  int64_t run;  // as the optimizer counts
  int64_t row;  // in the flat arrays
  float* own;
};

}  // namespace

// A thread takes a unit.
__global__ void tiled_square_units(const __grid_constant__ MovePass job) {
  const auto [run, rank, size] = thread_of_run(job.ends.runs.count);
  if (!takes_step(job.ends, run)) return;
  const Mover mover(job, run);
  float* squares = mover.unit_squares();
  for (const Tensor& tensor : mover.tensors) {
    const int terms = is_matrix(tensor) ? tensor.columns : tensor.rows;
    const int64_t step = is_matrix(tensor) ? 1 : tensor.columns;
    for (int unit = rank; unit < units_of(tensor); unit += size) {
      const float* first =
          mover.runs.gradient + mover.row + tensor.offset + unit * int64_t{is_matrix(tensor) ? terms : 1};
      float sum = 0;
      for (int k = 0; k < terms; ++k) sum = fma(first[k * step], first[k * step], sum);
      squares[unit] = sum;
    }
    squares += units_of(tensor);
  }
}

// A warp takes a run, and finds its clipping and its groups' updates.
__global__ void tiled_plan_moves(const __grid_constant__ MovePass job) {
  const int64_t run = blockIdx.x;
  if (!takes_step(job.ends, run)) return;
  const Mover mover(job, run);
  const Optimizer& optimizer = job.optimizer;
  const int lane = thread_in_block();
  const int64_t steps_taken = row_of(job.ends.pass.plans, run)[job.ends.step].steps_taken;
  const double scheduled = schedule_factor(optimizer.schedule, mover.run, steps_taken);
  BiasCorrections corrections;
  for (int group = lane; group < count_groups(optimizer); group += kWarpSize)
    mover.updates()[group] = group_update<float>(optimizer, group, mover.run, steps_taken, scheduled, corrections);
  float factor = 1;
  if (optimizer.clip_norm.data != nullptr) {
    const float* squares = mover.unit_squares();
    float partial_sum = 0;
    for (int index = 0; index < mover.tensors.count; squares += units_of(mover.tensors[index++])) {
      const int units = mover.learns(index) && lane < kSumsOfSquares ? units_of(mover.tensors[index]) : 0;
      for (int unit = lane; unit < units; unit += kSumsOfSquares) partial_sum += squares[unit];
    }
    float total = 0;
    for (int k = 0; k < kSumsOfSquares; ++k) total += __shfl_sync(kWholeWarp, partial_sum, k, kWarpSize);
    factor = clipping_factor(static_cast<float>(value_of(optimizer.clip_norm, mover.run)), total);
  }
  if (lane == 0) mover.clipping() = factor;
}

__global__ void tiled_move(const __grid_constant__ MovePass job) {
  const RunThread thread = thread_of_run(job.ends.runs.count);
  if (!takes_step(job.ends, thread.run)) return;
  const Mover mover(job, thread.run);
  const float factor = mover.clipping();
  for (int index = 0; index < mover.tensors.count; ++index) {
    if (!mover.learns(index) || mover.group(index).rows != 0) continue;
    const Update<float> update = mover.updates()[group_of(job.optimizer, index)];
    const int64_t first = mover.row + mover.tensors[index].offset;
    const int64_t end = first + size_of(mover.tensors[index]);
    visit_rule(mover.runs.rule, [&](auto formula) {
      using Formula = decltype(formula);
      OE_DONT_UNROLL
      for (int64_t k = first + thread.rank; k < end; k += thread.size) {
        float values[1 + Formula::kMoments];
        OE_UNROLL
        for (int s = 0; s <= Formula::kMoments; ++s) values[s] = mover.runs.sections[s][k];
        Formula::move(update, mover.runs.gradient[k] * factor, values, 1);
        OE_UNROLL
        for (int s = 0; s <= Formula::kMoments; ++s) mover.runs.sections[s][k] = values[s];
      }
    });
  }
}

// A block takes a run.
__global__ __launch_bounds__(kMatrixThreads) void tiled_move_hidden_matrix(const __grid_constant__ MovePass job) {
  const int64_t run = blockIdx.x;
  const Mover mover(job, run);
  if (!takes_step(job.ends, run) || !mover.learns(job.tensor)) return;
  const Tensor tensor = mover.tensors[job.tensor];
  const Update<float> update = mover.updates()[group_of(job.optimizer, job.tensor)];
  const auto for_each_weight = [&](auto use) {
    for_each_cell(BlockTeam{}, tensor.rows, tensor.columns,
                  [&](int o, int i) { use(o, i, mover.row + tensor.offset + int64_t{o} * tensor.columns + i); });
  };
  NewtonSchulzMatrix<float, BlockProducts> matrix({}, mover.runs.offsets.matrix_room,
                                                  mover.own + mover.runs.offsets.hidden_matrix);
  matrix.begin(tensor.rows, tensor.columns);
  for_each_weight([&](int o, int i, int64_t k) {
    matrix.entry(o, i) = Muon::direction(update, mover.runs.gradient[k] * mover.clipping(), mover.runs.sections[1][k]);
  });
  const auto squares = static_cast<float>(from_first_thread([&] {
    float sum = 0;
    for (int o = 0; o < tensor.rows; ++o) {
      for (int i = 0; i < tensor.columns; ++i) sum = fma(matrix.entry(o, i), matrix.entry(o, i), sum);
    }
    return sum;
  }));
  const NewtonSchulz<float> iteration = Muon::iteration<float>(job.optimizer, mover.run);
  matrix.run(iteration, greater(iteration.eps, sqrt(squares)));
  for_each_weight([&](int o, int i, int64_t k) {
    mover.runs.sections[0][k] = Muon::moved(update, matrix.entry(o, i), mover.runs.sections[0][k]);
  });
}

void launch_moves(const MovePass& job, cudaStream_t stream) {
  constexpr int64_t kWeightsEach = 8;
  const TiledRuns& runs = job.ends.runs;
  const int64_t threads = divide_up(runs.net.params, kWeightsEach);
  if (job.optimizer.clip_norm.data != nullptr)
    start_by_run(tiled_square_units, job, runs, divide_up(threads, kWeightsEach), stream);
  start(tiled_plan_moves, job, runs.count, kWarpSize, 0, stream);
  start_by_run(tiled_move, job, runs, threads, stream);
}

void launch_move_hidden_matrix(const MovePass& job, cudaStream_t stream) {
  start(tiled_move_hidden_matrix, job, job.ends.runs.count, kMatrixThreads, sizeof(double), stream);
}

}  // namespace oe::cuda
