// A layout of one run's weights that is the same on every instruction set, and that products can read in place. Each
// tensor is a sheet whose rows are padded with zeros, and a linear operation's matrix is transposed: (inputs, outputs).
#pragma once

#include <vector>

#include "core/problem.h"

namespace oe {

struct Sheet {
  int64_t offset;
  int rows;
  int columns;
  int stride;  // a multiple of every vector's lanes

  [[nodiscard]] OE_INLINE int64_t size() const { return int64_t{rows} * stride; }
};

// What kernels see of a SheetLayout.
struct Sheets {
  List<Tensor> tensors;
  List<Sheet> each;
  int64_t size;
};

class SheetLayout {
 public:
  explicit SheetLayout(const Network& net);
  SheetLayout(const SheetLayout&) = delete;
  SheetLayout& operator=(const SheetLayout&) = delete;

  [[nodiscard]] const Sheets& view() const { return view_; }

 private:
  std::vector<Sheet> sheets_;
  Sheets view_{};
};

// It leaves the padding as it is.
template <class T>
void to_sheets(const Sheets& layout, const T* flat, T* sheets);
template <class T>
void to_flat(const Sheets& layout, const T* sheets, T* flat);

}  // namespace oe
