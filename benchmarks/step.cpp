// Prints microseconds a step: of one 1-2 network, and then of each given number of 2-16-16-2 networks.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <orderengine/orderengine.hpp>

namespace {

double microseconds(const std::vector<int64_t>& widths, size_t runs) {
  constexpr int kSteps = 500;
  const orderengine::Net net(widths);
  const std::vector<float> init = net.init({0});
  const oe_optimizer optimizer = oe_default_optimizer(OE_SGD);
  orderengine::Ensemble ensemble({sizeof(oe_ensemble_options), net.get(), &optimizer, 1, static_cast<int64_t>(runs),
                                  orderengine::matrix(init, net.params()), nullptr, nullptr, 0});
  std::vector<float> x(runs * static_cast<size_t>(widths[0]));
  for (size_t k = 0; k < x.size(); ++k) x[k] = std::sin(static_cast<float>(k + 1));
  const std::vector<int32_t> y(runs);
  std::vector<double> losses(runs);
  double best = INFINITY;
  for (int round = 0; round < 20; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int step = 0; step < kSteps; ++step)
      ensemble.step(orderengine::matrix(x, widths[0]), orderengine::vector(y), losses.data());
    best = std::min(best, std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  return best / kSteps;
}

}  // namespace

int main(int count, char** arguments) {
  std::printf("%f\n", microseconds({1, 2}, 1));
  for (int index = 1; index < count; ++index)
    std::printf("%f\n", microseconds({2, 16, 16, 2}, std::stoul(arguments[index])));
}
