// A group's weights, moments and gradient, and the gradient product that updates them as it goes.
#pragma once

#include "cpu/product.h"
#include "host/buffer.h"
#include "host/group.h"

namespace oe::inline OE_TARGET {

// One array for each section, all in the same layout and a fixed distance apart.
template <class V>
class Parameters {
 public:
  Parameters(const GroupShape& shape, int64_t vectors, bool has_gradient)
      : rule_(shape.rule),
        vectors_(vectors),
        spacing_(staggered(vectors)),
        gradient_(spacing_ * (1 + moments_of(rule_))),
        memory_(static_cast<size_t>(gradient_ + (has_gradient ? vectors : 0)) * sizeof(V)) {}

  [[nodiscard]] OE_INLINE Rule rule() const { return rule_; }
  [[nodiscard]] OE_INLINE int64_t spacing() const { return spacing_; }
  [[nodiscard]] OE_INLINE V* weights() const { return memory_.as<V>(); }
  [[nodiscard]] OE_INLINE V* gradient_of(V* weight) const { return weight + gradient_; }

  [[nodiscard]] OE_INLINE V* at(Section section) const {
    return weights() + (section == Section::kGradient ? gradient_ : static_cast<int>(section) * spacing_);
  }

  void clear(Section section) const { memset(at(section), 0, static_cast<size_t>(vectors_) * sizeof(V)); }

  // Updates `count` weights from their gradient times `factor`, and clears it.
  __attribute__((noinline)) void update_from(const Update<V>& given, V factor, V* gradient, V* weights,
                                             int64_t count) const {
    const Update<V> local = given;
    const int64_t spacing = spacing_;
    visit_rule(rule_, [&]<class Formula>(Formula) OE_INLINE_LAMBDA {
      for (int64_t k = 0; k < count; ++k) {
        Formula::move(local, gradient[k] * factor, weights + k, spacing);
        gradient[k] = V{};
      }
    });
  }

  // Updates rows x columns weights from one example, whose gradient is inputs[row] * errors[column].
  template <class Input>
  __attribute__((noinline)) void update_from_one(const Update<V>& given, const Input* inputs, int rows, const V* errors,
                                                 int columns, Rows<V> weights) const {
    const Update<V> local = given;
    const int64_t spacing = spacing_;
    visit_rule(rule_, [&]<class Formula>(Formula) OE_INLINE_LAMBDA {
      for (int r = 0; r < rows; ++r) {
        const Input input = inputs[r];
        for (int c = 0; c < columns; ++c) Formula::move(local, input * errors[c], weights[r] + c, spacing);
      }
    });
  }

  Update<V> update{};  // of a step that doesn't accumulate

 private:
  // A weight and its moments would otherwise compete for one set of the cache.
  static int64_t staggered(int64_t vectors) {
    constexpr int64_t kPage = 4096 / kVectorBytes;
    return round_up(vectors, kPage) + kPage / 4;
  }

  Rule rule_;
  int64_t vectors_;
  int64_t spacing_;
  int64_t gradient_;
  Buffer memory_;
};

namespace finishing {

template <class Vec>
struct AtWeights {
  using V = Vec;
  const Parameters<V>* parameters;
  Rows<V> weights;

  OE_INLINE void skip(int rows) { weights = weights.from_row(rows); }
};

template <class V, class Formula>
struct UpdateFromRegisters : AtWeights<V> {
  template <class Sums>
  OE_INLINE void operator()(const Sums& tile) const {
    const Update<V> update = this->parameters->update;
    const int64_t spacing = this->parameters->spacing();
    tile.for_each([&](int r, int c, V sum)
                      OE_INLINE_LAMBDA { Formula::move(update, sum, this->weights[r] + c, spacing); });
  }
};

// The longer rules have more constants than a tile leaves registers for, and are too long to unroll for each shape.
template <class V>
struct UpdateFromStack : AtWeights<V> {
  // A wide network's weights and moments come from beyond the second-level cache.
  OE_INLINE void prefetch(int64_t bytes) const {
    OE_UNROLL
    for (int section = 0; section < 3; ++section) {
      __builtin_prefetch(
          reinterpret_cast<const char*>(this->weights.data + section * this->parameters->spacing()) + bytes, 0, 2);
    }
  }

  template <int kRows, int kColumns>
  OE_INLINE void operator()(const Tile<V, kRows, kColumns>& tile) const {
    V gradient[kRows * kColumns];
    tiling::Spill<V>{gradient}(tile);
    (*this)(gradient, kRows, kColumns);
  }

  OE_INLINE void operator()(V* gradient, int rows, int columns) const {
    const int stretch = this->weights.stride == columns ? rows : 1;
    for (int r = 0; r < rows; r += stretch) {
      this->parameters->update_from(this->parameters->update, constant<V>(1), gradient + r * columns, this->weights[r],
                                    stretch * columns);
    }
  }
};

template <class V>
struct AddToGradient : AtWeights<V> {
  // A step of several blocks has pushed its gradient out of the second-level cache.
  OE_INLINE void prefetch(int64_t bytes) const {
    __builtin_prefetch(reinterpret_cast<const char*>(this->parameters->gradient_of(this->weights.data)) + bytes);
  }

  template <class Sums>
  OE_INLINE void operator()(const Sums& tile) const {
    const Rows<V> gradient{this->parameters->gradient_of(this->weights.data), this->weights.stride};
    tile.for_each([&](int r, int c, V sum) OE_INLINE_LAMBDA { gradient[r][c] += sum; });
  }
};

}  // namespace finishing

// Only the shortest rules gain from being unrolled for each shape, so a new rule adds little to the build.
template <class Unrolled, class Other>
OE_INLINE void by_length_of(Rule rule, Unrolled unrolled, Other other) {
  if (rule == kRuleOf<PlainDescent>) return unrolled(PlainDescent{});
  if (rule == kRuleOf<PlainMomentum>) return unrolled(PlainMomentum{});
  other();
}

enum class Learn { kNow, kLater };

// Computes the gradient of rows x columns weights, and either updates them or adds it to the gradient section.
template <class V, class Left, class Right>
OE_INLINE void gradient_product(Learn learn, int rows, int columns, int examples, Left inputs, Right errors,
                                const Parameters<V>& parameters, Rows<V> weights) {
  using namespace finishing;
  const AtWeights<V> at{&parameters, weights};
  if (learn == Learn::kLater) return product(rows, columns, examples, inputs, errors, AddToGradient<V>{at});
  by_length_of(
      parameters.rule(),
      [&]<class Formula>(Formula) OE_INLINE_LAMBDA {
        const UpdateFromRegisters<V, Formula> finish{at};
        examples == 1 ? outer_product(rows, columns, inputs, errors, finish)
                      : product(rows, columns, examples, inputs, errors, finish);
      },
      [&]() OE_INLINE_LAMBDA {
        examples == 1 ? parameters.update_from_one(parameters.update, inputs.data, rows, errors.data, columns, weights)
                      : product(rows, columns, examples, inputs, errors, UpdateFromStack<V>{at});
      });
}

}  // namespace oe::inline OE_TARGET
