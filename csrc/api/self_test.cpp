#include "api/self_test.h"

#include <atomic>
#include <string_view>
#include <vector>

#include "api/net.h"
#include "api/optimizer.h"
#include "core/init.h"
#include "cpu/backend.h"

namespace oe {
namespace {

constexpr const char* kKernels[] = {"warp", "block", "tiled"};
constexpr int64_t kRuns = 2;
constexpr int64_t kExamples = 300;
constexpr int64_t kSteps = 2;

struct Case {
  int64_t widths[4];
  const char* activation;
  const char* loss;
  int64_t vocabulary;
  int32_t optimizer;
  double momentum;
  int64_t batch_size;
  bool is_transformer = false;  // in place of the widths, and with clipping
};

// Between them they reach every size of patch, exp, log, division and square root, a step of two blocks, the kernel
// that keeps a run in registers, and the operations on half warps.
constexpr Case kCases[] = {
    {{6, 9, 9, 5}, "tanh", "cross_entropy", 11, OE_ADAMW, 0, 5},
    {{9, 66, 66, 3}, "relu", "mse", 0, OE_SGD, 0.9, 34},
    {{3, 4, 2, 2}, "gelu_tanh", "cross_entropy", 0, OE_SGD, 0, 260},
    {{5, 14, 9, 3}, "relu", "cross_entropy", 0, OE_ADAMW, 0, 1},
    {{}, nullptr, "cross_entropy", 11, OE_ADAMW, 0, 2, true},
};

class Trial {
 public:
  explicit Trial(const Case& shape) : shape_(shape), net_(net_of(shape)), init_(net_.network.params) {
    init_weights(net_.network, Scheme::kPyTorch, 1, init_.data());
    for (int32_t k = 0; k < kExamples + net_.network.inputs + net_.network.context; ++k) {
      features_.push_back(static_cast<float>(k * k % 23 - 11) / 7);
      tokens_.push_back(k * k % 11);
      labels_.push_back(k % net_.network.outputs);
    }
  }

  // The weights, then the held-out losses as floats.
  [[nodiscard]] std::vector<float> run(const Backend& backend, const Execution& execution) const {
    static constexpr double kRate = 0.05;
    static constexpr double kBeta = 0.9;
    static constexpr int64_t kBookStarts[] = {0, kExamples};
    static constexpr Visit kVisit{0, 0};
    static constexpr uint64_t kSeeds[kRuns] = {1, 2};
    const bool embeds = shape_.vocabulary != 0;
    OrderPart part{};
    part.kind = OrderKind::kBlocks;
    part.book_starts = kBookStarts;
    part.books = 1;
    part.visits = {&kVisit, 0};
    part.visit_count = part.epochs = 1;
    part.shuffle = Shuffle::kEachEpoch;
    part.seeds = {kSeeds, 1};
    part.steps = divide_up(kExamples, shape_.batch_size);

    TrainJob<float> job{};
    job.net = net_.network;
    job.data = {
        kExamples, embeds ? nullptr : features_.data(), embeds ? tokens_.data() : nullptr, 1, labels_.data(), nullptr,
        1};
    job.orders = {&part, 1, shape_.batch_size, part.steps};
    oe_optimizer options = oe_default_optimizer(shape_.optimizer);
    options.lr = options.eps = options.weight_decay = {&kRate, 1};
    options.beta1 = options.beta2 = {&kBeta, 1};
    options.momentum = {&shape_.momentum, 1};
    const oe_setting clipping{"clip_norm", {&kRate, 1}};
    if (shape_.is_transformer) options.settings = {&clipping, 1};
    RunCount runs;
    const CheckedOptimizer optimizer(&options, net_.lowered.get(), runs);
    job.optimizer = optimizer.values();
    job.runs = kRuns;
    job.stop_step = kSteps;
    job.records = {&kSteps, 1};
    Data<float> held_out = job.data;
    held_out.count = held_out.scored = 34;
    job.held_out = {&held_out, 1};
    job.in.weights = {init_.data(), 0};

    std::vector<float> results(kRuns * init_.size());
    double losses[kRuns] = {};
    job.out.weights = results.data();
    job.out.held_out_loss = losses;
    static_cast<void>(backend.train(job, execution));
    results.insert(results.end(), losses, losses + kRuns);
    return results;
  }

 private:
  static oe_net net_of(const Case& shape) {
    if (!shape.is_transformer) {
      return oe_net({sizeof(oe_net_options), shape.widths, 4, shape.activation, shape.loss, 1, shape.vocabulary,
                     shape.vocabulary != 0 ? 2 : 0});
    }
    constexpr int64_t kDim = 18;
    std::vector<oe_layer> layers;
    for (const char* kind : {"embedding", "positions", "residual", "layer_norm", "attention", "tied_head"}) {
      oe_layer& layer = layers.emplace_back(oe_default_layer(kind));
      layer.inputs = layers.size() == 1 ? shape.vocabulary : kDim;
      layer.outputs = kDim;
      layer.context = 3;
      layer.heads = 2;
      layer.layers = std::string_view(kind) == "residual" ? 2 : 0;
    }
    return {layers, shape.loss};
  }

  const Case& shape_;
  oe_net net_;
  std::vector<float> init_;
  std::vector<float> features_;  // examples are overlapping windows
  std::vector<int32_t> tokens_;
  std::vector<int32_t> labels_;
};

const char* first_faulty_kernel(const Backend& gpu, const Execution& execution) {
  for (const Case& shape : kCases) {
    const Trial trial(shape);
    const std::vector<float> expected = trial.run(cpu_backend(), {"auto", "auto", 1, {}});
    for (const char* kernel : kKernels) {
      if (shape.is_transformer && kernel != std::string_view("tiled")) continue;
      if (trial.run(gpu, {"auto", kernel, 1, {}, execution.device, execution.stream}) != expected) return kernel;
    }
  }
  return nullptr;
}

}  // namespace

// Racing threads may each run the test; unlike a lock, that leaves nothing for a fork to freeze.
const char* self_test(const Backend& gpu, const Execution& execution) {
  static std::atomic<bool> tested[kMostDevices];
  static std::atomic<const char*> faults[kMostDevices];
  if (!tested[execution.device].load()) {
    const SelfTestRange range;
    faults[execution.device].store(first_faulty_kernel(gpu, execution));
    tested[execution.device].store(true);
  }
  return faults[execution.device].load();
}

}  // namespace oe
