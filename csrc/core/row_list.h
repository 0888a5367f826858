// Which example and position each row of a block's values stands for. Only rows that can affect the loss exist.
#pragma once

#include "core/grid.h"
#include "core/loss.h"

namespace oe {

struct Place {
  int example;  // in the block
  int position;
};

constexpr int kKindsOfRows = 3;  // in RowsOf

}  // namespace oe

namespace oe::inline OE_TARGET {

// All that it knows is in the caller's memory, so one kernel can list the rows and others read them.
class RowList {
 public:
  static OE_INLINE int64_t bytes(const Network& net, int capacity) {
    return room_for(net, capacity) *
           static_cast<int64_t>(sizeof(int64_t) + kKindsOfRows * sizeof(Place) + (2 * kKindsOfRows + 2) * sizeof(int));
  }

  // The memory starts zeroed, and before the first list it needs number(row) for each row below room().
  OE_INLINE RowList(const Network& net, int capacity, void* memory)
      : room_(room_for(net, capacity)),
        indices_(static_cast<int64_t*>(memory)),
        places_(reinterpret_cast<Place*>(indices_ + room_)),
        first_rows_(reinterpret_cast<int*>(places_ + kKindsOfRows * room_)),
        sequence_starts_(first_rows_ + kKindsOfRows * room_),
        scored_rows_(sequence_starts_ + kKindsOfRows * room_),
        counts_(scored_rows_ + room_) {}

  [[nodiscard]] OE_INLINE int64_t room() const { return room_; }

  OE_INLINE void number(int row) const {
    first_rows_[row] = row;
    places_[row] = {row, 0};
  }

  // Lists the rows for so many examples of `data`. Data without targets, as for predictions, has every position scored.
  template <class T>
  OE_INLINE void list(const Network& net, const Data<T>& data, const int64_t* examples, int count) const {
    counts_[static_cast<int>(RowsOf::kExamples)] = count;
    if (net.program->has_sequence) list_positions(net, data, examples, count);
  }

  [[nodiscard]] OE_INLINE int count(RowsOf rows) const { return counts_[static_cast<int>(rows)]; }
  [[nodiscard]] OE_INLINE const Place* places(RowsOf rows) const { return places_ + start_of(rows); }
  // Each example's first row, and one more entry for the end.
  [[nodiscard]] OE_INLINE const int* first_rows(RowsOf rows) const { return first_rows_ + start_of(rows); }
  // For each row, the first kPositions row of its example. Like rows_in(), it may be read a vector past its end.
  [[nodiscard]] OE_INLINE const int* sequence_starts(RowsOf rows) const { return sequence_starts_ + start_of(rows); }
  // For each row of `of`, the row of `in` that has the same place.
  [[nodiscard]] OE_INLINE const int* rows_in(RowsOf in, RowsOf of) const {
    return in == of ? first_rows(RowsOf::kExamples) : scored_rows_;
  }

  // `data`, such that its "example" target_indices()[r] has the target of the outputs' row r.
  template <class T>
  [[nodiscard]] static OE_INLINE Data<T> by_row(Data<T> data) {
    if (data.position_stride != 0) data.y_stride = 1;
    return data;
  }
  template <class T>
  [[nodiscard]] OE_INLINE const int64_t* target_indices(const Data<T>& data, const int64_t* examples) const {
    return data.position_stride != 0 ? indices_ : examples;
  }

 private:
  static OE_INLINE int64_t room_for(const Network& net, int capacity) {
    return int64_t{capacity} * (net.program->has_sequence ? net.context : 1) + kMostLanes;
  }

  [[nodiscard]] OE_INLINE int64_t start_of(RowsOf rows) const { return static_cast<int>(rows) * room_; }

  template <class T>
  OE_OUT_OF_LINE void list_positions(const Network& net, const Data<T>& data, const int64_t* examples,
                                     int count) const {
    const int64_t positions = start_of(RowsOf::kPositions);
    const int64_t scored_positions = start_of(RowsOf::kScored);
    const int context = net.context;
    const bool outputs_are_scored = outputs_sequence(net);
    const bool scores_only_last = data.position_stride == 0 && (data.labels != nullptr || data.targets != nullptr);
    int live = 0;
    int scored = 0;
    for (int e = 0; e < count; ++e) {
      int length = outputs_are_scored ? 0 : context;
      for (int position = scores_only_last ? context - 1 : 0; position < context && outputs_are_scored; ++position) {
        if (!is_scored(data, examples[e], position)) continue;
        length = net.program->reads_ahead ? context : position + 1;
        indices_[scored] = examples[e] * data.y_stride + position * data.position_stride;
        sequence_starts_[scored_positions + scored] = live;
        scored_rows_[scored] = live + position;
        places_[scored_positions + scored++] = {e, position};
      }
      for (int position = 0; position < length; ++position) {
        sequence_starts_[positions + live + position] = live;
        places_[positions + live + position] = {e, position};
      }
      live += length;
      first_rows_[positions + e + 1] = live;
      first_rows_[scored_positions + e + 1] = scored;
    }
    counts_[static_cast<int>(RowsOf::kPositions)] = live;
    counts_[static_cast<int>(RowsOf::kScored)] = scored;
  }

  int64_t room_;  // for the rows of one kind
  int64_t* indices_;
  Place* places_;  // these three hold one kind after another
  int* first_rows_;
  int* sequence_starts_;
  int* scored_rows_;
  int* counts_;
};

// What operations ask of a machine about rows. `Machine` has net() and rows().
template <class Machine>
class RowQueries {
 public:
  [[nodiscard]] OE_INLINE int examples() const { return list().count(RowsOf::kExamples); }
  [[nodiscard]] OE_INLINE int count(int value) const { return list().count(rows_of(value)); }
  [[nodiscard]] OE_INLINE const Place* places(int value) const { return list().places(rows_of(value)); }
  [[nodiscard]] OE_INLINE Place place(int value, int row) const { return places(value)[row]; }
  [[nodiscard]] OE_INLINE const int* sequence_starts(int value) const { return list().sequence_starts(rows_of(value)); }
  [[nodiscard]] OE_INLINE int first_row(int value, int example) const {
    return list().first_rows(rows_of(value))[example];
  }
  [[nodiscard]] OE_INLINE const int* rows_in(int in, int of) const { return list().rows_in(rows_of(in), rows_of(of)); }

 private:
  friend Machine;
  RowQueries() = default;

  [[nodiscard]] OE_INLINE const Machine& machine() const { return static_cast<const Machine&>(*this); }
  [[nodiscard]] OE_INLINE const RowList& list() const { return machine().rows(); }
  [[nodiscard]] OE_INLINE RowsOf rows_of(int value) const { return machine().net().program->values[value].rows; }
};

}  // namespace oe::inline OE_TARGET
