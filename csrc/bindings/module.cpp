// The module orderengine._native.
#include "bindings/support.h"

PYBIND11_MODULE(_native, module) {
  module.doc() = "The C API, for the thin Python layer. Not for direct use.";
  oe::bindings::bind_support(module);
  oe::bindings::bind_gpu(module);
  oe::bindings::bind_inputs(module);
  oe::bindings::bind_state(module);
  oe::bindings::bind_ensemble(module);
  oe::bindings::bind_training(module);
  oe::bindings::bind_queries(module);
  oe::bindings::bind_influence(module);
}
