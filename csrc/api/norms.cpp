// The Euclidean norm of each row: its squares in float64, with the second half added to the first until one is left.
#include <vector>

#include "api/boundary.h"
#include "api/input_array.h"

namespace oe {
namespace {

template <class T>
void write_norms(const oe_array& array, double* norms) {
  std::vector<double> scratch(static_cast<size_t>(array.columns) + 1);
  double* squares = scratch.data();
  for (int64_t row = 0; row < array.rows; ++row) {
    const T* values = static_cast<const T*>(array.data) + row * array.row_stride;
    for (int64_t k = 0; k < array.columns; ++k) squares[k] = static_cast<double>(values[k]) * values[k];
    for (int64_t length = array.columns; length > 1; length -= length / 2) {
      const double* upper = squares + (length - length / 2);
      for (int64_t k = 0; k < length / 2; ++k) squares[k] += upper[k];
    }
    norms[row] = __builtin_sqrt(squares[0]);
  }
}

}  // namespace
}  // namespace oe

oe_status oe_norms(const oe_array* rows, double* norms) {
  using namespace oe;
  return guarded([&] {
    check_layout(required(rows, "rows"), "rows");
    require_on_host(*rows, "rows");
    required(norms, "norms");
    if (rows->type != OE_FLOAT32 && rows->type != OE_FLOAT64) refuse("rows must be float32 or float64");
    rows->type == OE_FLOAT32 ? write_norms<float>(*rows, norms) : write_norms<double>(*rows, norms);
  });
}
