// host/dual_machine.h in vectors. Built once for each instruction set and type.
#include "cpu/vector_lanes.h"
#include "host/dual_machine.h"

namespace oe::inline OE_TARGET {

template <class T>
Hessian<T>* make_hessian(const Network& net, Worker& worker) {
  return DualMachine<Vector<T>>::make(net, worker);
}

template Hessian<OE_SCALAR>* make_hessian(const Network&, Worker&);

}  // namespace oe::inline OE_TARGET
