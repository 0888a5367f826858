#include "host/row_list.h"

#include <algorithm>
#include <numeric>

#include "core/grid.h"

namespace oe {
namespace {

size_t row_capacity(const Network& net, int capacity) {
  return static_cast<size_t>(capacity) * static_cast<size_t>(net.program->has_sequence ? net.context : 1) + kMostLanes;
}

}  // namespace

RowList::RowList(const Network& net, int capacity)
    : program_(*net.program),
      context_(net.context),
      outputs_are_scored_(outputs_sequence(net)),
      memory_(row_capacity(net, capacity) *
              (sizeof(int64_t) + kKinds * sizeof(Place) + (2 * kKinds + 2) * sizeof(int))) {
  const size_t rows = row_capacity(net, capacity);
  indices_ = memory_.as<int64_t>();
  auto* places = reinterpret_cast<Place*>(indices_ + rows);
  counting_ = reinterpret_cast<int*>(places + kKinds * rows);
  scored_rows_ = counting_ + rows;
  for (size_t kind = 0; kind < kKinds; ++kind) {
    places_[kind] = places + kind * rows;
    first_rows_[kind] = counting_ + (2 + kind) * rows;
    sequence_starts_[kind] = counting_ + (2 + kKinds + kind) * rows;
  }
  std::iota(counting_, counting_ + rows, 0);
  constexpr int kExamples = static_cast<int>(RowsOf::kExamples);
  first_rows_[kExamples] = counting_;
  for (int e = 0; e < capacity; ++e) places_[kExamples][e] = {e, 0};
}

template <class T>
void RowList::list(const Data<T>& data, const int64_t* examples, int count) {
  constexpr int kPositions = static_cast<int>(RowsOf::kPositions);
  constexpr int kScored = static_cast<int>(RowsOf::kScored);
  counts_[static_cast<int>(RowsOf::kExamples)] = count;
  target_indices_ = data.position_stride != 0 ? indices_ : examples;
  if (!program_.has_sequence) return;
  const bool scores_only_last = data.position_stride == 0 && (data.labels != nullptr || data.targets != nullptr);
  int live = 0;
  int scored = 0;
  for (int e = 0; e < count; ++e) {
    int length = outputs_are_scored_ ? 0 : context_;
    for (int position = scores_only_last ? context_ - 1 : 0; position < context_ && outputs_are_scored_; ++position) {
      if (!is_scored(data, examples[e], position)) continue;
      length = program_.reads_ahead ? context_ : position + 1;
      indices_[scored] = examples[e] * data.y_stride + position * data.position_stride;
      sequence_starts_[kScored][scored] = live;
      scored_rows_[scored] = live + position;
      places_[kScored][scored++] = {e, position};
    }
    std::fill_n(sequence_starts_[kPositions] + live, length, live);
    for (int position = 0; position < length; ++position) places_[kPositions][live++] = {e, position};
    first_rows_[kPositions][e + 1] = live;
    first_rows_[kScored][e + 1] = scored;
  }
  counts_[kPositions] = live;
  counts_[kScored] = scored;
}

template void RowList::list(const Data<float>&, const int64_t*, int);
template void RowList::list(const Data<double>&, const int64_t*, int);

}  // namespace oe
