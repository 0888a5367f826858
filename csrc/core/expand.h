// Expands any stretch of a run's order into example numbers.
#pragma once

#include "core/permutation.h"
#include "core/problem.h"

namespace oe::inline OE_TARGET {

constexpr int64_t kEmptySlot = -1;

OE_INLINE int64_t book_size(const OrderPart& part, int book) {
  return part.book_starts[book + 1] - part.book_starts[book];
}

// The examples in one pass over a book.
OE_INLINE int64_t pass_length(const OrderPart& part, int book) {
  return part.draws != 0 ? part.draws : book_size(part, book);
}

OE_INLINE int64_t mark_count(const OrderPart& part) { return part.visit_count / kVisitsPerMark; }

namespace expansion {

// The number of indices below `count` for which holds(index), given that those come first.
template <class Holds>
OE_INLINE int64_t count_while(int64_t count, Holds holds) {
  int64_t known = 0;
  while (known < count) {
    const int64_t middle = known + (count - known) / 2;
    holds(middle) ? known = middle + 1 : count = middle;
  }
  return known;
}

// Calls use(read), where read(first, count, out) writes a stretch of one pass over a book.
template <class Use>
OE_SHARED void with_pass(const OrderPart& part, int64_t run, int book, int64_t epoch, Use use) {
  const int64_t start = part.book_starts[book];
  if (part.shuffle == Shuffle::kNone) {
    use([&](int64_t first, int64_t count, int64_t* out) {
      for (int64_t k = 0; k < count; ++k) out[k] = start + first + k;
    });
    return;
  }
  Stream stream{value_of(part.seeds, run), Purpose::kShuffle, static_cast<uint64_t>(part.first_epoch + epoch),
                static_cast<uint64_t>(book)};
  if (part.shuffle == Shuffle::kOnce) stream.epoch = 0;
  if (part.shuffle == Shuffle::kWithReplacement) {
    stream.purpose = Purpose::kReplacement;
    const auto size = static_cast<uint64_t>(book_size(part, book));
    use([&](int64_t first, int64_t count, int64_t* out) {
      RandomBlock block{};
      for (int64_t k = 0; k < count; ++k) {
        const auto position = static_cast<uint64_t>(first + k);
        if (k == 0 || position % 4 == 0) block = random_block(stream, position / 4);
        out[k] = start + static_cast<int64_t>(multiply_high(block.words[position % 4], size));
      }
    });
    return;
  }
  const Permutation permutation(stream, book_size(part, book));
  use([&](int64_t first, int64_t count, int64_t* out) { permutation.read(first, count, start, out); });
}

// The slots still wanted: `count` of them, after skipping `skip`.
struct Window {
  int64_t skip;
  int64_t count;
  int64_t* out;

  // Passes over `repeats` stretches of `length` entries, each padded to whole steps. fill(repeat, first, count, out)
  // writes the entries that fall in the window.
  template <class Fill>
  OE_INLINE void take(int64_t repeats, int64_t length, int64_t batch_size, Fill fill) {
    const int64_t padded = round_up(length, batch_size);
    if (skip >= repeats * padded) {
      skip -= repeats * padded;
      return;
    }
    int64_t first = skip % padded;
    for (int64_t repeat = skip / padded; repeat < repeats && count > 0; ++repeat, first = 0) {
      const int64_t slots = lesser(count, padded - first);
      const int64_t entries = greater<int64_t>(0, lesser(slots, length - first));
      if (entries > 0) fill(repeat, first, entries, out);
      for (int64_t k = entries; k < slots; ++k) out[k] = kEmptySlot;
      out += slots;
      count -= slots;
    }
    skip = 0;
  }
};

// The sum of min(size, each) over books that are sorted by size.
OE_SHARED int64_t taken_from(const int64_t* starts, int books, int64_t each) {
  const int64_t shorter = count_while(books, [&](int64_t book) { return starts[book + 1] - starts[book] < each; });
  return starts[shorter] - starts[0] + (books - shorter) * each;
}

// Writes the entries [first, end) of one epoch of alternation, in which a round takes a block from each book.
class Alternation {
 public:
  OE_SHARED Alternation(const OrderPart& part, int64_t run, int64_t epoch, int64_t first, int64_t end, int64_t* out)
      : part_(part), run_(run), epoch_(epoch), first_(first), end_(end), out_(out) {}

  // Goes through many rounds book by book, so that a book's permutation is seldom set up however short the blocks are.
  OE_SHARED void fill() {
    round_ = count_while(divide_up(part_.book_starts[part_.books], part_.block_length),
                         [&](int64_t round) { return start_of(round + 1) <= first_; });
    for (; start_of(round_) < end_; round_ += rounds_) {
      for (rounds_ = 0; rounds_ < kMostRounds; ++rounds_) {
        places_[rounds_] = start_of(round_ + rounds_);
        if (places_[rounds_] >= end_) break;
      }
      for (int64_t shelf = 0; shelf < part_.books; shelf += kBooksPerShelf) fill_from_shelf(static_cast<int>(shelf));
    }
  }

 private:
  static constexpr int kMostRounds = 64;

  [[nodiscard]] OE_INLINE int64_t start_of(int64_t round) const {
    return taken_from(part_.sorted_starts, part_.books, round * part_.block_length);
  }

  // Moves past some books, unless they have entries to write. taken(each) is their sum of min(size, each).
  template <class Taken>
  OE_INLINE bool pass_over(int64_t longest, Taken taken) {
    const int64_t block = part_.block_length;
    const auto length = [&](int k) { return taken((round_ + k + 1) * block) - taken((round_ + k) * block); };
    int rounds = 0;
    for (; rounds < rounds_ && (round_ + rounds) * block < longest; ++rounds) {
      if (places_[rounds] < end_ && places_[rounds] + length(rounds) > first_) return false;
    }
    for (int k = 0; k < rounds; ++k) places_[k] += length(k);
    return true;
  }

  OE_INLINE void fill_from_shelf(int first_book) {
    const int books = lesser(kBooksPerShelf, part_.books - first_book);
    const int64_t* starts = part_.shelved_starts + first_book;
    if (pass_over(starts[books] - starts[books - 1], [&](int64_t each) { return taken_from(starts, books, each); }))
      return;
    for (int book = first_book; book < first_book + books; ++book) {
      const int64_t size = book_size(part_, book);
      if (pass_over(size, [&](int64_t each) { return lesser(size, each); })) continue;
      with_pass(part_, run_, book, epoch_, [&](auto read) {
        int64_t begin = round_ * part_.block_length;
        for (int k = 0; k < rounds_ && begin < size; ++k, begin += part_.block_length) {
          const int64_t place = places_[k];
          places_[k] += lesser(part_.block_length, size - begin);
          const int64_t from = greater(place, first_);
          const int64_t to = lesser(places_[k], end_);
          if (from < to) read(begin + from - place, to - from, out_ + from - first_);
        }
      });
    }
  }

  const OrderPart& part_;
  int64_t run_;
  int64_t epoch_;
  int64_t first_;
  int64_t end_;
  int64_t* out_;
  int64_t round_ = 0;  // the first of the `rounds_` in hand
  int rounds_ = 0;
  int64_t places_[kMostRounds]{};  // where the next book's block goes, in each of those
};

OE_SHARED void take_part(const OrderPart& part, int64_t run, int64_t batch_size, Window& window) {
  if (part.kind == OrderKind::kArray) {
    window.take(1, part.length, batch_size, [&](int64_t, int64_t first, int64_t count, int64_t* out) {
      const auto copy = [&](const auto* indices) {
        for (int64_t k = 0; k < count; ++k) out[k] = indices[first + k];
      };
      part.wide_indices.data != nullptr ? copy(row_of(part.wide_indices, run)) : copy(row_of(part.narrow_indices, run));
    });
  } else if (part.kind == OrderKind::kAlternating) {
    window.take(part.epochs, part.book_starts[part.books], batch_size,
                [&](int64_t epoch, int64_t first, int64_t count, int64_t* out) {
                  Alternation(part, run, epoch, first, first + count, out).fill();
                });
  } else {
    const int64_t* marks = row_of(part.marks, run);
    const int64_t passed =
        count_while(mark_count(part), [&](int64_t mark) { return marks[mark] * batch_size <= window.skip; });
    if (passed > 0) window.skip -= marks[passed - 1] * batch_size;
    for (int64_t index = passed * kVisitsPerMark; index < part.visit_count && window.count > 0; ++index) {
      const Visit visit = row_of(part.visits, run)[index];
      window.take(part.epochs, pass_length(part, visit.book), batch_size,
                  [&](int64_t epoch, int64_t first, int64_t count, int64_t* out) {
                    with_pass(part, run, visit.book, visit.earlier * part.epochs + epoch,
                              [&](auto read) { read(first, count, out); });
                  });
    }
  }
}

OE_SHARED void leave_out_listed(const OrderPart& part, int64_t run, int64_t count, int64_t* slots) {
  const int64_t* listed = row_of(part.left_out, run);
  for (int64_t k = 0; k < count; ++k) {
    const int64_t place = count_while(part.left_out_count - 1, [&](int64_t index) { return listed[index] < slots[k]; });
    if (listed[place] == slots[k]) slots[k] = kEmptySlot;
  }
}

OE_SHARED void leave_out_ranked(const OrderPart& part, int64_t run, int64_t count, int64_t* slots) {
  constexpr int64_t kStretch = 32;
  const int64_t* range = row_of(part.left_out_ranks, run);
  const bool is_shuffled = part.rank_seeds.data != nullptr;
  const Permutation ranking({value_or(part.rank_seeds, run, uint64_t{0}), Purpose::kRank, 0, 0},
                            is_shuffled ? part.book_starts[part.books] : 0);
  for (; count > 0; count -= kStretch, slots += kStretch) {
    const int64_t size = lesser(count, kStretch);
    int64_t ranks[kStretch];
    for (int64_t k = 0; k < size; ++k) ranks[k] = greater<int64_t>(slots[k], 0);
    if (is_shuffled) ranking.map(ranks, size);
    for (int64_t k = 0; k < size; ++k) slots[k] = ranks[k] >= range[0] && ranks[k] < range[1] ? kEmptySlot : slots[k];
    if (size == count) break;
  }
}

}  // namespace expansion

// Writes slots [first, first + count) of a run's order. Step s has the slots from s * batch_size on.
OE_SHARED void expand_slots(const Orders& orders, int64_t run, int64_t first, int64_t count, int64_t* out) {
  const auto starts_earlier = [&](int64_t index) {
    return orders.parts[index + 1].first_step * orders.batch_size <= first;
  };
  int64_t index = expansion::count_while(orders.part_count - 1, starts_earlier);
  first -= orders.parts[index].first_step * orders.batch_size;
  for (; index < orders.part_count && count > 0; ++index) {
    const OrderPart& part = orders.parts[index];
    const int64_t taken = lesser(count, part.steps * orders.batch_size - first);
    if (taken == 0) continue;
    expansion::Window window{first, taken, out};
    expansion::take_part(part, run, orders.batch_size, window);
    for (int64_t k = 0; k < window.count; ++k) window.out[k] = kEmptySlot;  // this run's books are the shorter ones
    if (part.left_out_count != 0) expansion::leave_out_listed(part, run, taken, out);
    if (part.left_out_ranks.data != nullptr) expansion::leave_out_ranked(part, run, taken, out);
    out += taken;
    count -= taken;
    first = 0;
  }
}

// Moves a step's examples to the front, in order, and counts them. Anything that is no example is an empty slot, so
// even an array changed by another thread can't lead outside the data.
OE_INLINE int64_t compact_step(int64_t* slots, int64_t batch_size, int64_t examples) {
  int64_t count = 0;
  for (int64_t k = 0; k < batch_size; ++k) {
    const int64_t example = slots[k];
    slots[count] = example;
    count += static_cast<uint64_t>(example) < static_cast<uint64_t>(examples) ? 1 : 0;
  }
  return count;
}

}  // namespace oe::inline OE_TARGET
