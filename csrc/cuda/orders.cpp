// Expands orders on a GPU, for a caller's own kernels.
#include "cuda/backend.h"
#include "cuda/launch.h"
#include "cuda/transfer.h"

namespace oe::cuda {

void expand_orders(const Orders& orders, const RunsAndSteps& wanted, const Execution& execution, int64_t* indices) {
  Call call(execution, wanted.runs);
  Transfers transfers(call);
  Window window{};
  window.orders = transfers.input(orders, wanted.first_run, wanted.runs);
  window.runs = wanted.runs;
  window.first_step = wanted.start_step;
  window.steps = wanted.stop_step - wanted.start_step;
  window.examples = transfers.output(indices, window.steps * orders.batch_size, 0, wanted.runs);
  launch_expand_orders(window, call.stream());
  call.finish_kernels();
  transfers.download();
}

}  // namespace oe::cuda
