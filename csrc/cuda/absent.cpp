// Stands in for the CUDA back end in a build without nvcc.
#include "core/error.h"
#include "cuda/backend.h"

namespace oe::cuda {
namespace {

[[noreturn]] void absent() {
  throw Error(OE_BACKEND_UNAVAILABLE,
              "this build has no cuda back end; install the CUDA toolkit, put nvcc on the PATH and build again, or "
              "use backend 'cpu'");
}

}  // namespace

const Backend& backend() { absent(); }
void* allocate_on(int /*device*/, size_t /*bytes*/) { absent(); }
void free_on(int /*device*/, void* /*memory*/) noexcept {}
void copy_on(int /*device*/, void* /*to*/, const void* /*from*/, size_t /*bytes*/) { absent(); }
ArraySummary summarize(const oe_array& /*array*/) { absent(); }
void convert(const oe_array& /*from*/, const int64_t* /*rows*/, const oe_array& /*to*/) { absent(); }
void expand_orders(const Orders& /*orders*/, const RunsAndSteps& /*wanted*/, const Execution& /*execution*/,
                   int64_t* /*indices*/) {
  absent();
}
void queue_conversion(const oe_array& /*from*/, const oe_array& /*to*/, void* /*stream*/) { absent(); }

}  // namespace oe::cuda
