#include "api/orders.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "api/execution.h"
#include "core/expand.h"
#include "cuda/backend.h"
#include "host/machine.h"
#include "host/parallel.h"

namespace oe {
namespace {

constexpr int64_t kLargestBook = int64_t{1} << 48;

void require_countable(double slots) {
  if (slots > static_cast<double>(kLargestCount))
    refuse("orders have ", slots, " slots a run, but at most 2^60 will do");
}

// Where the books would start, were each `shelf` of them sorted by size.
std::vector<int64_t> starts_by_size(std::vector<int64_t> starts, int64_t shelf) {
  std::adjacent_difference(starts.begin(), starts.end(), starts.begin());
  for (int64_t first = 1; first < std::ssize(starts); first += shelf) {
    std::sort(starts.begin() + first, starts.begin() + std::min<int64_t>(first + shelf, std::ssize(starts)));
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

// Contiguous rows of whole numbers.
std::vector<int64_t> copied_rows(const oe_array& given, const char* name, int64_t lowest, int64_t highest) {
  const InputArray array(given, name);
  require_on_host(given, name);
  if (given.ndim != 2) refuse(name, " has shape ", shape_of(given), ", but must have a row for each run");
  array.require_finite();
  if (!array.is_within(static_cast<double>(lowest), static_cast<double>(highest), true)) {
    array.refuse_outside(static_cast<double>(lowest), static_cast<double>(highest), true, "",
                         join("must be a whole number from ", lowest, " to ", highest));
  }
  require_memory(static_cast<double>(given.rows) * static_cast<double>(given.columns) * sizeof(int64_t), name);
  std::vector<int64_t> copy;
  const PerRun<int64_t> rows = array.rows<int64_t>();
  for (int64_t row = 0; row < given.rows; ++row)
    copy.insert(copy.end(), row_of(rows, row), row_of(rows, row) + given.columns);
  return copy;
}

// The steps [first, end) in which slots_of(step) has an example.
template <class Slots>
int64_t count_filled(int64_t first, int64_t end, Slots slots_of) {
  int64_t count = 0;
  for (int64_t step = first; step < end; ++step)
    count += std::ranges::any_of(slots_of(step), [](auto slot) { return static_cast<double>(slot) >= 0; }) ? 1 : 0;
  return count;
}

int64_t count_filled_by_expanding(const Orders& orders, int64_t run, int64_t first, int64_t end) {
  const int64_t stretch = divide_up<int64_t>(4096, orders.batch_size);
  std::vector<int64_t> slots(static_cast<size_t>(stretch * orders.batch_size));
  return count_filled(first, end, [&](int64_t step) {
    const int64_t place = (step - first) % stretch;
    if (place == 0)
      expand_slots(orders, run, step * orders.batch_size, std::min(stretch, end - step) * orders.batch_size,
                   slots.data());
    return std::span(slots.data() + place * orders.batch_size, static_cast<size_t>(orders.batch_size));
  });
}

}  // namespace

OwnedPart::OwnedPart(const oe_order_part& options, RunCount& runs) {
  require_between(options.kind, OE_ORDER_ARRAY, OE_ORDER_ALTERNATING, "an order part's kind");
  part_.kind = static_cast<OrderKind>(options.kind);
  if (part_.kind == OrderKind::kArray) {
    if (options.left_out.ndim != 0 || options.left_out_ranks.ndim != 0)
      refuse("an array among the orders can't leave examples out; put -1 in their slots");
    take_indices(options.indices, runs);
    return;
  }
  take_books(options);
  take_left_out(options, runs);
  require_between(options.epochs, 0, kLargestCount, "epochs");
  require_between(options.first_epoch, 0, kLargestCount, "first_epoch");
  require_between(options.shuffle, OE_SHUFFLE_NONE, OE_SHUFFLE_WITH_REPLACEMENT, "shuffle");
  part_.epochs = options.epochs;
  part_.first_epoch = options.first_epoch;
  part_.shuffle = static_cast<Shuffle>(options.shuffle);
  if (part_.shuffle != Shuffle::kNone) {
    part_.seeds = runs.include(options.seeds, options.seed_count, 1, "seeds");
    required(options.seeds, "seeds");
  }
  if (part_.kind == OrderKind::kAlternating) {
    require_between(options.block_length, 1, kLargestCount, "block_length");
    part_.block_length = std::min(options.block_length, book_starts_.back());
    sorted_starts_ = starts_by_size(book_starts_, part_.books);
    shelved_starts_ = starts_by_size(book_starts_, kBooksPerShelf);
    part_.sorted_starts = sorted_starts_.data();
    part_.shelved_starts = shelved_starts_.data();
    return;
  }
  require_between(options.draws, 0, part_.shuffle == Shuffle::kWithReplacement ? kLargestCount : 0, "draws");
  part_.draws = options.draws;
  take_sequence(options, runs);
}

void OwnedPart::take_indices(const oe_array& indices, RunCount& runs) {
  const InputArray& array = indices_.emplace(indices, "orders");
  if (indices.ndim != 2) refuse("orders has shape ", shape_of(indices), ", but must be (runs, length)");
  array.require_finite();
  require_examples_below(kLargestCount);
  part_.length = indices.columns;
  if (indices.type == OE_INT64 || !array.is_within(-1, INT32_MAX, true)) {
    const PerRun<int64_t> rows = array.rows<int64_t>();
    part_.wide_indices = runs.include(rows.data, indices.rows, rows.stride, "orders");
  } else {
    const PerRun<int32_t> rows = array.rows<int32_t>();
    part_.narrow_indices = runs.include(rows.data, indices.rows, rows.stride, "orders");
  }
}

void OwnedPart::take_books(const oe_order_part& options) {
  require_between(options.book_count, 1, INT32_MAX, "the number of books");
  const int64_t* sizes = &required(options.book_sizes, "book_sizes");
  book_starts_.push_back(0);
  for (int64_t book = 0; book < options.book_count; ++book) {
    require_between(sizes[book], 1, kLargestBook - book_starts_.back(),
                    options.book_count == 1 ? "n" : join("sizes[", book, "]"));
    book_starts_.push_back(book_starts_.back() + sizes[book]);
  }
  part_.book_starts = book_starts_.data();
  part_.books = static_cast<int32_t>(options.book_count);
}

void OwnedPart::take_left_out(const oe_order_part& options, RunCount& runs) {
  const int64_t examples = book_starts_.back();
  if (const oe_array& listed = options.left_out; listed.ndim != 0) {
    left_out_ = copied_rows(listed, "left_out", -1, examples - 1);
    for (auto row = left_out_.begin(); row != left_out_.end(); row += listed.columns)
      std::sort(row, row + listed.columns);
    part_.left_out = runs.include(left_out_.data(), listed.rows, listed.columns, "left_out");
    part_.left_out_count = listed.columns;
  }
  const oe_array& ranks = options.left_out_ranks;
  if (ranks.ndim == 0) return;
  left_out_ranks_ = copied_rows(ranks, "left_out_ranks", 0, examples);
  if (ranks.columns != 2) refuse("left_out_ranks has shape ", shape_of(ranks), ", but must be (runs, 2)");
  part_.left_out_ranks = runs.include(left_out_ranks_.data(), ranks.rows, 2, "left_out_ranks");
  if (options.rank_seed_count == 0) return;
  part_.rank_seeds = runs.include(&required(options.rank_seeds, "rank_seeds"), options.rank_seed_count, 1, "seeds");
}

bool OwnedPart::may_empty_a_step(int64_t run, int64_t batch_size) const {
  int64_t lost = part_.left_out_count;
  if (const int64_t* range = part_.left_out_ranks.data != nullptr ? row_of(part_.left_out_ranks, run) : nullptr)
    lost += std::max<int64_t>(range[1] - range[0], 0);
  if (lost == 0) return false;
  if (part_.shuffle == Shuffle::kWithReplacement || part_.kind != OrderKind::kBlocks) return true;
  for (int book = 0; book < part_.books; ++book) {
    if ((book_size(part_, book) - 1) % batch_size < lost) return true;  // its last step is the shortest
  }
  return false;
}

void OwnedPart::take_sequence(const oe_order_part& options, RunCount& runs) {
  if (options.sequence.ndim == 0) {
    for (int32_t book = 0; book < part_.books; ++book) visits_.push_back({book, 0});
    part_.visit_count = part_.books;
    part_.visits = {visits_.data(), 0};
    return;
  }
  part_.visit_count = options.sequence.columns;
  add_visits(options.sequence, "sequence");
  if (options.padded_as.ndim != 0) add_visits(options.padded_as, "padded_as");
  part_.visits = runs.include(visits_.data(), options.sequence.rows, part_.visit_count, "sequence");
}

void OwnedPart::add_visits(const oe_array& sequence, const char* name) {
  const InputArray array(sequence, name);
  require_on_host(sequence, name);
  if (sequence.ndim != 2 || sequence.columns != part_.visit_count) {
    refuse(name, " has shape ", shape_of(sequence), ", but must be (runs, visits)");
  }
  require_between(sequence.columns, 1, INT32_MAX, "the length of sequence");
  array.require_finite();
  if (!array.is_within(0, part_.books - 1, true)) {
    array.refuse_outside(0, part_.books - 1, true, "", join("the books are numbered from 0 to ", part_.books - 1));
  }
  require_memory(static_cast<double>(sequence.rows * sequence.columns) * sizeof(Visit), name);
  const PerRun<int32_t> rows = array.rows<int32_t>();
  visits_.reserve(visits_.size() + static_cast<size_t>(sequence.rows * sequence.columns));
  std::vector<int32_t> seen(static_cast<size_t>(part_.books));
  for (int64_t row = 0; row < sequence.rows; ++row) {
    const int32_t* books = row_of(rows, row);
    for (int64_t index = 0; index < sequence.columns; ++index) visits_.push_back({books[index], seen[books[index]]++});
    for (int64_t index = 0; index < sequence.columns; ++index) seen[books[index]] = 0;
  }
}

void OwnedPart::require_examples_below(int64_t count) const {
  if (!indices_) {
    if (book_starts_.back() > count) refuse("orders cover ", book_starts_.back(), " examples, but data has ", count);
    return;
  }
  const auto last = static_cast<double>(count - 1);
  if (indices_->is_within(-1, last, true)) return;
  const std::string range = count == kLargestCount ? "" : join(" from 0 to ", count - 1);
  indices_->refuse_outside(-1, last, true, "", join("must be an example's number", range, ", or -1 for an empty slot"));
}

int64_t OwnedPart::longest_pass() const {
  if (part_.kind == OrderKind::kArray) return part_.length;
  if (part_.kind == OrderKind::kAlternating) return book_starts_.back();
  int64_t longest = 0;
  for (int book = 0; book < part_.books; ++book) longest = std::max(longest, pass_length(part_, book));
  return longest;
}

int64_t OwnedPart::steps_of_run(int64_t run, int64_t batch_size) const {
  return steps_of(part_.visit_count != 0 ? row_of(part_.visits, run) : nullptr, batch_size);
}

int64_t OwnedPart::steps_of(const Visit* visits, int64_t batch_size, std::vector<int64_t>* marks) const {
  if (part_.kind == OrderKind::kArray) return divide_up(part_.length, batch_size);
  int64_t steps = 0;
  const auto add_passes = [&](int64_t length) {
    const int64_t each = divide_up(length, batch_size);
    require_countable((static_cast<double>(steps) + static_cast<double>(each) * static_cast<double>(part_.epochs)) *
                      static_cast<double>(batch_size));
    steps += each * part_.epochs;
  };
  if (part_.kind == OrderKind::kAlternating) add_passes(book_starts_.back());
  for (int64_t index = 0; index < part_.visit_count; ++index) {
    add_passes(pass_length(part_, visits[index].book));
    if (marks != nullptr && (index + 1) % kVisitsPerMark == 0) marks->push_back(steps);
  }
  return steps;
}

OrderPart OwnedPart::at_batch_size(int64_t batch_size, std::vector<int64_t>& marks) const {
  OrderPart part = part_;
  part.steps = steps_of_run(0, batch_size);
  for (size_t first = 0; first < visits_.size(); first += static_cast<size_t>(part_.visit_count)) {
    part.steps = std::max(part.steps, steps_of(&visits_[first], batch_size, &marks));
  }
  part.marks = {marks.data(), part.visits.stride != 0 ? mark_count(part) : 0};
  return part;
}

}  // namespace oe

oe_orders::oe_orders(const oe_order_part* options, int64_t count) {
  oe::require_between(count, 1, INT32_MAX, "the number of order parts");
  for (const oe_order_part& part : oe::all_sized(&oe::required(options, "parts"), count, "part"))
    parts.emplace_back(part, runs);
}

oe::SteppedOrders oe_orders::in_steps(int64_t batch_size) const {
  oe::require_between(batch_size, 1, oe::kLargestCount, "batch_size");
  oe::SteppedOrders stepped{{}, {}, batch_size, 0};
  for (const oe::OwnedPart& part : parts) {
    stepped.parts.push_back(part.at_batch_size(batch_size, stepped.marks.emplace_back()));
    stepped.parts.back().first_step = stepped.steps;
    stepped.steps += stepped.parts.back().steps;
    oe::require_countable(static_cast<double>(stepped.steps) * static_cast<double>(batch_size));
  }
  return stepped;
}

oe::SteppedOrders oe_orders::in_tight_steps(int64_t batch_size) const {
  int64_t longest = 1;
  for (const oe::OwnedPart& part : parts) longest = std::max(longest, part.longest_pass());
  return in_steps(std::min(batch_size, longest));
}

int64_t oe_orders::non_empty_steps(const oe::SteppedOrders& stepped, int64_t run, int64_t start, int64_t stop) const {
  int64_t count = 0;
  for (size_t index = 0; index < parts.size(); ++index) {
    const oe::OrderPart& part = stepped.parts[index];
    const int64_t first = std::max<int64_t>(start - part.first_step, 0);
    const int64_t end = std::min(stop - part.first_step, parts[index].steps_of_run(run, stepped.batch_size));
    if (part.kind != oe::OrderKind::kArray) {
      count += parts[index].may_empty_a_step(run, stepped.batch_size)
                   ? oe::count_filled_by_expanding(stepped.view(), run, part.first_step + first, part.first_step + end)
                   : std::max<int64_t>(end - first, 0);
      continue;
    }
    const oe_array indices = parts[index].indices()->on_host();
    oe::visit_array(indices, [&](const auto* rows) {
      const auto* slots = rows + (indices.rows == 1 ? 0 : run * indices.row_stride);
      count += oe::count_filled(first, end, [&](int64_t step) {
        return std::span(slots + step * stepped.batch_size,
                         slots + std::min((step + 1) * stepped.batch_size, part.length));
      });
    });
  }
  return count;
}

oe_status oe_orders_create(const oe_order_part* parts, int64_t part_count, oe_orders** orders) {
  return oe::guarded([&] {
    oe_orders*& result = oe::required(orders, "orders");
    result = new oe_orders(parts, part_count);
  });
}

void oe_orders_destroy(oe_orders* orders) { delete orders; }

int64_t oe_orders_runs(const oe_orders* orders) { return orders != nullptr ? orders->runs.value() : 0; }

oe_status oe_orders_steps(const oe_orders* orders, int64_t batch_size, int64_t* steps) {
  return oe::guarded(
      [&] { oe::required(steps, "steps") = oe::required(orders, "orders").in_tight_steps(batch_size).steps; });
}

oe_status oe_orders_non_empty_steps(const oe_orders* orders, int64_t batch_size, int64_t* counts) {
  return oe::guarded([&] {
    const oe::SteppedOrders stepped = oe::required(orders, "orders").in_tight_steps(batch_size);
    int64_t* out = &oe::required(counts, "counts");
    for (int64_t run = 0; run < orders->runs.value(); ++run)
      out[run] = orders->non_empty_steps(stepped, run, 0, stepped.steps);
  });
}

oe_status oe_orders_expand(const oe_orders* orders, int64_t batch_size, const oe_execution* execution,
                           int64_t* indices) {
  int64_t steps = 0;
  if (const oe_status status = oe_orders_steps(orders, batch_size, &steps); status != OE_OK) return status;
  return oe_orders_window(orders, batch_size, 0, oe_orders_runs(orders), 0, steps, execution, indices);
}

namespace oe {
namespace {

// The slots of each run.
int64_t window_length(const oe_orders& orders, const Orders& stepped, const cuda::RunsAndSteps& wanted,
                      const int64_t* indices) {
  require_between(wanted.start_step, 0, stepped.steps, "start_step");
  require_between(wanted.stop_step, wanted.start_step, stepped.steps, "stop_step");
  const int64_t length = (wanted.stop_step - wanted.start_step) * stepped.batch_size;
  if (length == 0) return 0;
  required(indices, "indices");
  for (const OwnedPart& part : orders.parts) {
    if (part.indices() != nullptr) require_on_host(part.indices()->array(), "an array among the orders to expand");
  }
  require_between(wanted.first_run, 0, orders.runs.value() - 1, "first_run");
  require_between(wanted.runs, 1, std::min(orders.runs.value() - wanted.first_run, kLargestCount / length),
                  "the number of runs");
  return length;
}

}  // namespace
}  // namespace oe

oe_status oe_orders_window_on_gpu(const oe_orders* orders, int64_t batch_size, int64_t first_run, int64_t runs,
                                  int64_t start_step, int64_t stop_step, const oe_execution* execution,
                                  int64_t* indices) {
  return oe::guarded([&] {
    const oe::SteppedOrders stepped = oe::required(orders, "orders").in_steps(batch_size);
    const oe::cuda::RunsAndSteps wanted{first_run, runs, start_step, stop_step};
    if (oe::window_length(*orders, stepped.view(), wanted, indices) != 0)
      oe::cuda::expand_orders(stepped.view(), wanted, oe::execution_of(execution), indices);
  });
}

oe_status oe_orders_window(const oe_orders* orders, int64_t batch_size, int64_t first_run, int64_t runs,
                           int64_t start_step, int64_t stop_step, const oe_execution* execution, int64_t* indices) {
  return oe::guarded([&] {
    constexpr int64_t kSlotsPerTask = 1 << 14;
    constexpr int64_t kOperationsPerSlot = 300;
    const oe::SteppedOrders stepped = oe::required(orders, "orders").in_steps(batch_size);
    const int64_t length =
        oe::window_length(*orders, stepped.view(), {first_run, runs, start_step, stop_step}, indices);
    if (length == 0) return;
    const int64_t tasks_per_run = oe::divide_up(length, kSlotsPerTask);
    oe::for_each_task(runs * tasks_per_run, std::min(length, kSlotsPerTask) * kOperationsPerSlot,
                      oe::execution_of(execution), [&](int64_t task) {
                        const int64_t row = task / tasks_per_run;
                        const int64_t first = task % tasks_per_run * kSlotsPerTask;
                        oe::expand_slots(stepped.view(), first_run + row, start_step * batch_size + first,
                                         std::min(kSlotsPerTask, length - first), indices + row * length + first);
                      });
  });
}
