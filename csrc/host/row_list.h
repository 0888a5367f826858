// Which example and position each row of a block's values stands for. Only rows that can affect the loss exist.
#pragma once

#include "core/loss.h"
#include "host/buffer.h"

namespace oe {

struct Place {
  int example;  // in the block
  int position;
};

class RowList {
 public:
  RowList(const Network& net, int capacity);

  // Lists the rows for so many examples of `data`. Data without targets, as for predictions, has every position scored.
  template <class T>
  void list(const Data<T>& data, const int64_t* examples, int count);

  [[nodiscard]] OE_INLINE int count(RowsOf rows) const { return counts_[static_cast<int>(rows)]; }
  [[nodiscard]] OE_INLINE const Place* places(RowsOf rows) const { return places_[static_cast<int>(rows)]; }
  // Each example's first row, and one more entry for the end.
  [[nodiscard]] OE_INLINE const int* first_rows(RowsOf rows) const { return first_rows_[static_cast<int>(rows)]; }
  // For each row, the first kPositions row of its example. Like rows_in(), it may be read a vector past its end.
  [[nodiscard]] OE_INLINE const int* sequence_starts(RowsOf rows) const {
    return sequence_starts_[static_cast<int>(rows)];
  }
  // For each row of `of`, the row of `in` that has the same place.
  [[nodiscard]] OE_INLINE const int* rows_in(RowsOf in, RowsOf of) const { return in == of ? counting_ : scored_rows_; }

  // `data`, such that its "example" target_indices()[r] has the target of the outputs' row r.
  template <class T>
  [[nodiscard]] static OE_INLINE Data<T> by_row(Data<T> data) {
    if (data.position_stride != 0) data.y_stride = 1;
    return data;
  }
  [[nodiscard]] OE_INLINE const int64_t* target_indices() const { return target_indices_; }

 private:
  static constexpr int kKinds = 3;

  const Program& program_;
  int context_;
  bool outputs_are_scored_;
  Buffer memory_;
  int counts_[kKinds]{};
  Place* places_[kKinds]{};
  int* first_rows_[kKinds]{};
  int* sequence_starts_[kKinds]{};
  int* counting_ = nullptr;
  int* scored_rows_ = nullptr;
  int64_t* indices_ = nullptr;
  const int64_t* target_indices_ = nullptr;
};

}  // namespace oe
