// Descriptions for the device are built field by field, so that none can keep a pointer to the host by mistake.
#include "cuda/transfer.h"

#include "core/expand.h"

namespace oe::cuda {

Data<float> Transfers::input(const Data<float>& data, const Network& net) {
  const PerRun<float> features = input(PerRun<float>{data.features, data.x_stride}, net.inputs, 0, data.count);
  const PerRun<int32_t> tokens = input(PerRun<int32_t>{data.tokens, data.x_stride}, net.context, 0, data.count);
  const PerRun<int32_t> labels =
      input(PerRun<int32_t>{data.labels, data.y_stride}, scored_positions(data, net), 0, data.count);
  const PerRun<float> targets =
      input(PerRun<float>{data.targets, data.y_stride}, scored_positions(data, net) * net.outputs, 0, data.count);
  return {data.count,
          features.data,
          tokens.data,
          features.stride + tokens.stride,
          labels.data,
          targets.data,
          labels.stride + targets.stride,
          data.position_stride,
          data.scored};
}

Orders Transfers::input(const Orders& orders, int64_t first_run, int64_t runs) {
  std::vector<OrderPart> parts;
  for (int64_t index = 0; index < orders.part_count; ++index) {
    const OrderPart& part = orders.parts[index];
    parts.push_back({.kind = part.kind,
                     .narrow_indices = input(part.narrow_indices, part.length, first_run, runs),
                     .wide_indices = input(part.wide_indices, part.length, first_run, runs),
                     .length = part.length,
                     .book_starts = input(part.book_starts, part.books + 1),
                     .books = part.books,
                     .sorted_starts = input(part.sorted_starts, part.books + 1),
                     .shelved_starts = input(part.shelved_starts, part.books + 1),
                     .visits = input(part.visits, part.visit_count, first_run, runs),
                     .visit_count = part.visit_count,
                     .block_length = part.block_length,
                     .epochs = part.epochs,
                     .first_epoch = part.first_epoch,
                     .shuffle = part.shuffle,
                     .draws = part.draws,
                     .seeds = input(part.seeds, 1, first_run, runs),
                     .left_out = input(part.left_out, part.left_out_count, first_run, runs),
                     .left_out_count = part.left_out_count,
                     .left_out_ranks = input(part.left_out_ranks, 2, first_run, runs),
                     .rank_seeds = input(part.rank_seeds, 1, first_run, runs),
                     .first_step = part.first_step,
                     .steps = part.steps,
                     .marks = input(part.marks, mark_count(part), first_run, runs)});
  }
  return {input(parts.data(), orders.part_count), orders.part_count, orders.batch_size, orders.steps};
}

Objective<float> Transfers::input(const Objective<float>& objective, int64_t examples, int64_t first_run,
                                  int64_t runs) {
  return {input(objective.example_weights, examples, first_run, runs),
          input(objective.label_smoothing, 1, first_run, runs)};
}

StartRuns Transfers::start_of(const TrainJob<float>& job, int64_t first_run, int64_t runs) {
  const auto move = [&](auto rows, int64_t columns) { return input(rows, columns, first_run, runs); };
  StartRuns start{};
  start.runs = runs;
  start.params = job.net.params;
  start.optimizer = with_arrays_moved(job.optimizer, job.net, move);
  for (int section = 0; section <= moments_of(job.optimizer.rule); ++section)
    start.given[section] = move(section == 0 ? job.in.weights : job.in.moments[section - 1], start.params);
  start.steps_taken = move(job.in.steps_taken, 1);
  start.diverged_at = move(job.in.diverged_at, 1);
  return start;
}

void Footprint::input(const Orders& orders) {
  for (int64_t index = 0; index < orders.part_count; ++index) {
    const OrderPart& part = orders.parts[index];
    input(part.narrow_indices, part.length);
    input(part.wide_indices, part.length);
    input(part.visits, part.visit_count);
    input(part.marks, mark_count(part));
    input(part.seeds, 1);
    input(part.left_out, part.left_out_count);
    input(part.left_out_ranks, 2);
    input(part.rank_seeds, 1);
  }
}

}  // namespace oe::cuda
