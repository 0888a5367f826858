// y = x m and dx = dy m, where m is 0 with probability p and otherwise 1 / (1 - p). Outside training m is 1.
// A unit's number is position x width + column. The mask is drawn again on the way back, not kept.
#pragma once

#include "core/masks.h"
#include "core/ops/operation.h"

namespace oe::inline OE_TARGET {

struct Dropout : Operation {
  static constexpr const char* kLayers[] = {"dropout"};

  template <class Builder>
  static void lower(const oe_layer& layer, Builder& builder) {
    builder.append({.dropout = builder.probability(layer.p, "p")}, builder.width());
  }

  template <class Machine>
  static OE_SHARED void forward(Machine& machine, const Op& op) {
    apply(machine, op, machine.values(op.input), machine.values(op.output));
  }

  template <class Machine>
  static OE_SHARED void backward(Machine& machine, const Op& op) {
    apply(machine, op, machine.errors(op.output), machine.errors(op.input));
  }

 private:
  template <class Machine, class V>
  static OE_SHARED void apply(Machine& machine, const Op& op, Grid<V> from, Grid<V> to) {
    using L = Lanes<PlainOf<V>>;
    if (machine.masks().slots == nullptr) {
      return for_each_vector(machine, op.output, 4, [=](int64_t r, int c) { to.store(r, c, from.load(r, c)); });
    }
    const auto width = static_cast<uint32_t>(width_of(machine.net(), op.output));
    share_rows(machine, op.output, 20, [&](int first, int end) {
      const Masks<PlainOf<V>> masks(op.dropout);
      MaskKey key{};
      for (int r = first, keyed = kAbsent; r < end; ++r) {
        const auto [example, position] = machine.place(op.output, r);
        if (example != keyed) key = mask_key(machine.masks(), op.layer, keyed = example);
        const auto counter = L::word_numbers() + (key.offset + static_cast<uint32_t>(position) * width);
        for (uint32_t c = 0; c < width; c += L::kCount) {
          to.store(r, c, from.load(r, c) * masks.factors(counter + c, typename L::Words{} + key.salt));
        }
      }
    });
  }
};

}  // namespace oe::inline OE_TARGET
