// Cuts a product's columns into panels as wide as a tile, choosing the width from a model of a core.
#pragma once

#include "core/update.h"
#include "cpu/product.h"

namespace oe::inline OE_TARGET {

// Panels whose widths differ by at most one vector, the wider ones first.
struct Panels {
  int count;
  int narrow_width;
  int wide_count;

  [[nodiscard]] OE_INLINE int width(int panel) const { return narrow_width + (panel < wide_count ? 1 : 0); }
  [[nodiscard]] OE_INLINE int start(int panel) const { return panel * narrow_width + lesser(panel, wide_count); }

  // Of the columns, when `members` take the panels in turns.
  [[nodiscard]] double busiest_share(int members) const {
    return static_cast<double>(divide_up(count, members) * narrow_width + divide_up(wide_count, members)) /
           start(count);
  }
};

constexpr double kFirstCacheBytes = 32 << 10;

// The model: two multiply-adds and two loads a cycle, and four cycles from one link of a chain to the next.
inline double product_cycles(int rows, int columns, int depth) {
  constexpr double kLatency = 4;
  constexpr double kCyclesPerTile = 8;
  constexpr double kCyclesPerCall = 15;
  const double tiles = divide_up(rows, most_rows(columns));
  const double sums = static_cast<double>(rows) * columns;
  const double loads = rows + tiles * columns;
  // Among shapes that keep the multiply-adders busy, the one that loads least leaves most slack.
  const double each_term = greater(greater(sums, loads) / 2, tiles * kLatency) + loads / 16;
  return each_term * depth + sums + tiles * kCyclesPerTile + kCyclesPerCall;
}

inline double gradient_cycles(int rows, int columns, int examples, Rule rule) {
  constexpr double kCyclesPerUpdate[1 + kMostMoments] = {0, 1.5, 8, 10};  // by the number of moments, beyond one store
  const double weights = static_cast<double>(rows) * columns;
  const double sums = examples == 1 ? weights + rows : product_cycles(rows, columns, examples);
  // Every tile reads the same errors, and a line of inputs for each, which should stay in the first-level cache.
  const double bytes = examples * (columns * kVectorBytes + kCacheLineBytes);
  const double overflow = greater(0.0, lesser(bytes / kFirstCacheBytes - 1, 1.0));
  return sums * (1 + overflow / 16) + weights * kCyclesPerUpdate[moments_of(rule)];
}

struct CostedPanels {
  Panels panels;
  double cycles;
};

// The panels for which the sum of cycles(width) is least, and that a crew of `members` can share evenly.
template <class Cycles>
CostedPanels cheapest_panels(int columns, int members, Cycles cycles) {
  CostedPanels best{{}, infinity<double>()};
  for (int widest = lesser(columns, kMostColumns); widest >= 1; --widest) {
    const int count = lesser(round_up(divide_up(columns, widest), members), columns);
    const Panels panels{count, columns / count, columns % count};
    double total = (count - panels.wide_count) * cycles(panels.narrow_width);
    if (panels.wide_count > 0) total += panels.wide_count * cycles(panels.narrow_width + 1);
    if (total < best.cycles) best = {panels, total};
  }
  return best;
}

}  // namespace oe::inline OE_TARGET
