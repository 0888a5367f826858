#include "host/sheets.h"

#include "core/grid.h"

namespace oe {
namespace {

// Calls use(place in the flat layout, place in the sheets) for each weight.
template <class Use>
void for_each_weight(const Sheets& layout, Use use) {
  for (int index = 0; index < layout.tensors.count; ++index) {
    const Tensor& tensor = layout.tensors[index];
    const Sheet& sheet = layout.each[index];
    const int64_t down = is_matrix(tensor) ? 1 : sheet.stride;
    const int64_t along = is_matrix(tensor) ? sheet.stride : 1;
    for (int64_t first = 0; first < tensor.rows; first += kMostLanes) {  // so that both sides use whole cache lines
      for (int64_t c = 0; c < tensor.columns; ++c) {
        for (int64_t r = first; r < lesser<int64_t>(first + kMostLanes, tensor.rows); ++r)
          use(tensor.offset + r * tensor.columns + c, sheet.offset + r * down + c * along);
      }
    }
  }
}

}  // namespace

SheetLayout::SheetLayout(const Network& net) {
  int64_t size = 0;
  for (const Tensor& tensor : net.program->tensors) {
    const int columns = is_matrix(tensor) ? tensor.rows : tensor.columns;
    const int vectors = divide_up(columns, kMostLanes);
    const int stride =
        (vectors % 16 == 0 ? vectors + 1 : vectors) * kMostLanes;  // or a column has few sets of the cache
    size += sheets_.emplace_back(Sheet{size, is_matrix(tensor) ? tensor.columns : tensor.rows, columns, stride}).size();
  }
  view_ = {net.program->tensors, {sheets_.data(), static_cast<int>(sheets_.size())}, size};
}

template <class T>
void to_sheets(const Sheets& layout, const T* flat, T* sheets) {
  for_each_weight(layout, [&](int64_t from, int64_t to) { sheets[to] = flat[from]; });
}

template <class T>
void to_flat(const Sheets& layout, const T* sheets, T* flat) {
  for_each_weight(layout, [&](int64_t to, int64_t from) { flat[to] = sheets[from]; });
}

template void to_sheets(const Sheets&, const float*, float*);
template void to_sheets(const Sheets&, const double*, double*);
template void to_flat(const Sheets&, const float*, float*);
template void to_flat(const Sheets&, const double*, double*);

}  // namespace oe
