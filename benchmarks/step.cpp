// Prints microseconds a step: of one 1-2 network, and then for each given number of runs, of 2-16-16-2 networks and of
// the same with a norm and a skip.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <orderengine/orderengine.hpp>

namespace {

orderengine::Net with_norm_and_skip() {
  std::vector<oe_layer> layers;
  for (const char* kind : {"linear", "residual", "layer_norm", "activation", "linear", "activation", "linear"})
    layers.push_back(oe_default_layer(kind));
  layers[0].inputs = layers[6].outputs = 2;
  layers[0].outputs = layers[2].inputs = layers[4].inputs = layers[4].outputs = layers[6].inputs = 16;
  layers[1].layers = 3;
  layers[3].activation = layers[5].activation = "relu";
  return orderengine::Net::from_layers(layers);
}

double microseconds(const orderengine::Net& net, int64_t features, size_t runs) {
  constexpr int kSteps = 500;
  const std::vector<float> init = net.init({0});
  const oe_optimizer optimizer = oe_default_optimizer(OE_SGD);
  orderengine::Ensemble ensemble({sizeof(oe_ensemble_options), net.get(), &optimizer, 1, static_cast<int64_t>(runs),
                                  orderengine::matrix(init, net.params()), nullptr, nullptr, 0});
  std::vector<float> x(runs * static_cast<size_t>(features));
  for (size_t k = 0; k < x.size(); ++k) x[k] = std::sin(static_cast<float>(k + 1));
  const std::vector<int32_t> y(runs);
  std::vector<double> losses(runs);
  double best = INFINITY;
  for (int round = 0; round < 20; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int step = 0; step < kSteps; ++step)
      ensemble.step(orderengine::matrix(x, features), orderengine::vector(y), losses.data());
    best = std::min(best, std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  return best / kSteps;
}

}  // namespace

int main(int count, char** arguments) {
  std::printf("%f\n", microseconds(orderengine::Net({1, 2}), 1, 1));
  for (int index = 1; index < count; ++index) {
    const size_t runs = std::stoul(arguments[index]);
    std::printf("%f\n", microseconds(orderengine::Net({2, 16, 16, 2}), 2, runs));
    std::printf("%f\n", microseconds(with_norm_and_skip(), 2, runs));
  }
}
