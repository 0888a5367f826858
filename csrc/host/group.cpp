#include "host/group.h"

#include "core/error.h"
#include "host/derivatives.h"

namespace oe {

// Out of line, so that no copy of them is compiled for a wider instruction set.
template <class T>
Group<T>::Group() = default;

template <class T>
Group<T>::~Group() = default;

template <class T>
void Group<T>::store_sheets(Section /*section*/, const Sheets& /*layout*/, T* /*sheets*/) {
  throw Error(OE_INTERNAL_ERROR, "a kernel of several runs was asked for the sheets of one");
}

template <class T>
Hessian<T>::Hessian() = default;

template <class T>
Hessian<T>::~Hessian() = default;

template <class T>
PullBack<T>::PullBack() = default;

template <class T>
PullBack<T>::~PullBack() = default;

template class Hessian<float>;
template class Hessian<double>;
template class PullBack<float>;
template class PullBack<double>;
template class Group<float>;
template class Group<double>;

}  // namespace oe
