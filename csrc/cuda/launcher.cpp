#include "cuda/launcher.h"

namespace oe::cuda {

Launcher::Launcher(Call& call, Transfers& shared, const Shape& shape, const Data<float>& data, int64_t runs,
                   const char* kernel)
    : call_(call),
      data_(shared.input(data, shape.net)),
      kernels_(shape, runs, call.limits(), kernel, call.memory(), call.stream()) {
  if (shape.task == Task::kTrain) return;
  const Step whole_data = whole_step(shape.net, data);
  only_step_ = shared.input(&whole_data, 1);
}

Pass Launcher::pass(int64_t runs) const {
  Pass pass = kernels_.pass();
  pass.data = data_;
  pass.runs = runs;
  pass.plans = {only_step_, 0};
  pass.steps = 1;
  return pass;
}

int64_t Launcher::blocks_per_launch(int64_t runs) const {
  return greater<int64_t>(1, plan().most_blocks / divide_up(runs, plan().teams));
}

int64_t Launcher::steps_per_launch(int64_t runs) const {
  return blocks_per_launch(runs) / divide_up<int64_t>(kernels_.pass().batch_size, plan().capacity);
}

void Launcher::run(Pass pass, double from, double to, const Window& window) const {
  const int64_t examples = pass.steps > 1 ? pass.batch_size : blocks_per_launch(pass.runs) * plan().capacity;
  for (; pass.end_example < pass.batch_size; pass.first_example = pass.end_example) {
    pass.end_example = lesser(pass.first_example + examples, pass.batch_size);
    kernels_.launch(pass, window);
    call_.pace(from + (to - from) * static_cast<double>(pass.first_example) / static_cast<double>(pass.batch_size));
  }
}

}  // namespace oe::cuda
