// A list of structs, each of which is one kind of activation or operation. Its index in the list names a kind.
#pragma once

#include "core/target.h"

namespace oe::inline OE_TARGET {

template <class... Kinds>
struct KindList {
  static constexpr int kCount = sizeof...(Kinds);

  // Calls body(Kind{}) for the kind at `index`.
  template <class Body>
  static OE_INLINE void visit(int index, Body body) {
    int position = 0;
    ((position++ == index ? body(Kinds{}) : void()), ...);
  }

  template <class Kind>
  static constexpr int index_of() {
    int position = 0;
    static_cast<void>(((__is_same(Kind, Kinds) || (++position, false)) || ...));
    return position;
  }
};

}  // namespace oe::inline OE_TARGET
