// How a call treats the device, its memory, its streams and its failures.
#include <doctest/doctest.h>

#include <orderengine/orderengine.hpp>
#include <stdexcept>

#include "on_gpu.h"

namespace oe::test {
namespace {

using doctest::Contains;
using emulator::counts;

oe_status train(const Job& job, const oe_execution& execution, oe_report* report = nullptr) {
  oe_train_outputs outputs = oe_default_train_outputs();
  const oe_status status = oe_train(&job.options(), &execution, &outputs);
  if (report != nullptr) *report = outputs.report;
  return status;
}

void finish_self_test(int device) {
  const oe_execution execution = on_gpu(device);
  oe_report report{};
  require_ok(oe_execution_check(&execution, &report));
}

TEST_CASE("whichever CUDA call fails, it is reported, nothing leaks and the next call works") {
  Recipe recipe;
  recipe.held_out = true;
  recipe.steps = 2;
  recipe.examples = 4;
  const Job job(recipe);
  const Outcome expected = job.run(on_gpu(emulator::kRoomy, "warp"));
  bool is_cleaning_up = false;
  int64_t call = 1;
  for (;; ++call) {
    emulator::fail_after(call);
    const oe_status status = train(job, on_gpu(emulator::kRoomy, "warp"));
    if (emulator::fail_after(0) != 0) break;
    INFO("call ", call);
    // Only the waits in destructors, after all results are in, may fail without a word.
    is_cleaning_up = is_cleaning_up || status == OE_OK;
    CHECK((status == OE_OK) == is_cleaning_up);
    CHECK(counts().allocations == 0);
    CHECK(cudaGetLastError() == cudaSuccess);
  }
  CHECK(call > 50);
  CHECK(differences(expected, job.run(on_gpu(emulator::kRoomy, "warp"))) == "");
}

TEST_CASE("a CUDA call that fails under a transformer is reported or harmless, and nothing leaks") {
  Recipe recipe = transformer_recipe(1);
  recipe.type = OE_FLOAT32;
  recipe.batch_size = recipe.examples = 1;
  const Job job(recipe);
  const Outcome expected = job.run(on_reference());
  finish_self_test(emulator::kRoomy);
  int reported = 0;
  bool has_failed = true;
  // Ever more sparsely, since most late calls are launches that repeat the early ones.
  for (int64_t call = 1; has_failed; call += 1 + call / 64) {
    INFO("call ", call);
    emulator::fail_after(call);
    try {
      const Outcome actual = job.run(on_gpu(emulator::kRoomy));
      CHECK(differences(expected, actual) == "");
    } catch (const std::runtime_error&) {
      ++reported;
    }
    has_failed = emulator::fail_after(0) == 0;
    CHECK(counts().allocations == 0);
    CHECK(cudaGetLastError() == cudaSuccess);
  }
  CHECK(reported > 50);
}

TEST_CASE("a run too big for the device is out of memory, and the next call works") {
  Recipe recipe;
  recipe.widths = {800, 800, 2};
  recipe.runs = 1;
  CHECK(train(Job(recipe), on_gpu(emulator::kCramped)) == OE_OUT_OF_MEMORY);
  CHECK(oe_last_error() == Contains("MiB"));
  CHECK(counts().allocations == 0);
  CHECK(train(Job(Recipe{}), on_gpu(emulator::kCramped)) == OE_OK);
}

TEST_CASE("runs that don't fit at once go in chunks, with copies beside the kernels") {
  Recipe recipe;
  recipe.widths = {100, 60, 2};
  recipe.method = Method::kAdam;
  recipe.runs = 45;  // their weights and moments are larger than the device
  recipe.steps = recipe.examples = recipe.batch_size = 2;
  const Job job(recipe);
  finish_self_test(emulator::kCramped);
  const int64_t before = counts().copies_beside_kernels;
  CHECK(differences(job.run(on_reference()), job.run(on_gpu(emulator::kCramped))) == "");
  CHECK(counts().copies_beside_kernels > before);
}

TEST_CASE("kernels go on the caller's stream, and the caller's device stays current") {
  REQUIRE(cudaSetDevice(emulator::kCramped) == cudaSuccess);
  oe_execution execution = on_gpu(emulator::kCramped);
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  execution.stream = stream;
  const Job job(Recipe{});
  oe_report report{};
  REQUIRE(train(job, on_gpu(-1), &report) == OE_OK);
  CHECK(report.device == emulator::kCramped);

  REQUIRE(cudaSetDevice(emulator::kRoomy) == cudaSuccess);
  const emulator::Counts before = counts();
  CHECK(differences(job.run(on_reference()), job.run(execution)) == "");
  CHECK(counts().launches > before.launches);
  CHECK(counts().launches_on_default_stream == before.launches_on_default_stream);
  int device = -1;
  REQUIRE(cudaGetDevice(&device) == cudaSuccess);
  CHECK(device == emulator::kRoomy);
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
}

TEST_CASE("weights on the device never pass through the host") {
  Recipe recipe;
  recipe.widths = {100, 60, 2};
  const Job job(recipe);
  oe_train_options options = job.options();
  const auto bytes = static_cast<size_t>(options.init.rows * options.init.columns) * sizeof(float);
  void* init = nullptr;
  oe_train_outputs outputs = oe_default_train_outputs();
  require_ok(oe_cuda_allocate(emulator::kRoomy, bytes, &init));
  require_ok(oe_cuda_allocate(emulator::kRoomy, bytes, &outputs.weights));
  require_ok(oe_cuda_copy(emulator::kRoomy, init, options.init.data, bytes));
  options.init.data = init;
  options.init.memory = OE_CUDA;
  finish_self_test(emulator::kRoomy);

  const emulator::Counts before = counts();
  require_ok(oe_train(&options, nullptr, &outputs));
  const emulator::Counts after = counts();
  CHECK(after.bytes_to_device - before.bytes_to_device + after.bytes_to_host - before.bytes_to_host < bytes / 2);

  Bytes weights(bytes);
  require_ok(oe_cuda_copy(emulator::kRoomy, weights.data(), outputs.weights, bytes));
  CHECK(weights == job.run(on_reference()).arrays.at("resumed weights"));
  oe_cuda_free(emulator::kRoomy, init);
  oe_cuda_free(emulator::kRoomy, outputs.weights);
  CHECK(counts().allocations == 0);
}

TEST_CASE("an ensemble's step on device arrays only queues kernels, on the caller's stream") {
  const Job job(Recipe{});
  oe_execution execution = on_gpu(emulator::kRoomy);
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  execution.stream = stream;
  const oe_ensemble_options options{
      sizeof(options), job.options().net, job.options().optimizer, 1, 0, job.options().init, nullptr, nullptr, 0};
  const std::vector<float> x = {1, 2, 3, 4, 5, -1, -2, -3, -4, -5};
  const std::vector<int64_t> y = {2, 0};
  std::vector<double> expected(2);
  orderengine::Ensemble(options).step(orderengine::matrix(x, 5), orderengine::vector(y), expected.data());

  std::vector<void*> buffers;
  const auto moved = [&](oe_array array, size_t bytes) {
    require_ok(oe_cuda_allocate(emulator::kRoomy, bytes, &buffers.emplace_back()));
    require_ok(oe_cuda_copy(emulator::kRoomy, buffers.back(), array.data, bytes));
    array.data = buffers.back();
    array.memory = OE_CUDA;
    return array;
  };
  std::vector<double> losses(2);
  const oe_array arrays[] = {moved(orderengine::matrix(x, 5), 40), moved(orderengine::vector(y), 16),
                             moved(orderengine::vector(losses), 16)};
  {
    orderengine::Ensemble ensemble(options, &execution);
    const emulator::Counts before = counts();
    ensemble.step(arrays[0], arrays[1], static_cast<double*>(buffers[2]));
    const emulator::Counts after = counts();
    CHECK(after.allocations == before.allocations);
    CHECK(after.bytes_to_device + after.bytes_to_host == before.bytes_to_device + before.bytes_to_host);
    CHECK(after.launches_on_default_stream == before.launches_on_default_stream);
    require_ok(oe_cuda_copy(emulator::kRoomy, losses.data(), buffers[2], 16));
    CHECK(losses != expected);  // the emulator has put the work off
    REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess);
    require_ok(oe_cuda_copy(emulator::kRoomy, losses.data(), buffers[2], 16));
    CHECK(losses == expected);

    const int64_t bad_label = 3;
    require_ok(oe_cuda_copy(emulator::kRoomy, buffers[1], &bad_label, sizeof(bad_label)));
    ensemble.step(arrays[0], arrays[1], static_cast<double*>(buffers[2]));
    std::vector<int64_t> steps_taken(2);
    oe_train_outputs outputs = oe_default_train_outputs();
    outputs.steps_taken = steps_taken.data();
    CHECK(oe_ensemble_read(ensemble.get(), &outputs) == OE_INVALID_ARGUMENT);
    CHECK(oe_last_error() == Contains("y[0, 0] is 3"));
    require_ok(oe_ensemble_read(ensemble.get(), &outputs));
    CHECK(steps_taken == std::vector<int64_t>{1, 1});
  }
  for (void* buffer : buffers) oe_cuda_free(emulator::kRoomy, buffer);
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
}

TEST_CASE("an array is checked and converted after the work that a non-blocking stream still has for it") {
  constexpr size_t kBytes = 4 * sizeof(float);
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  void* memory = nullptr;
  require_ok(oe_cuda_allocate(emulator::kRoomy, kBytes, &memory));  // it starts as NaN
  oe_array x = oe_matrix(memory, OE_FLOAT32, 2, 2);
  x.memory = OE_CUDA;
  const auto check_after_filling_with = [&](int byte) {
    REQUIRE(cudaMemsetAsync(memory, byte, kBytes, stream) == cudaSuccess);
    oe_dataset* data = nullptr;
    const oe_status status = oe_dataset_create(&x, nullptr, &data);
    oe_dataset_destroy(data);
    return status;
  };
  CHECK(check_after_filling_with(0) == OE_OK);
  CHECK(check_after_filling_with(0xFF) == OE_INVALID_ARGUMENT);
  CHECK(oe_last_error() == Contains("x[0, 0] is"));

  REQUIRE(cudaMemsetAsync(memory, 0, kBytes, stream) == cudaSuccess);
  const int64_t row = 1;
  require_ok(oe_cuda_take_rows(&x, &row, 1, static_cast<float*>(memory)));
  float first = 1;
  require_ok(oe_cuda_copy(emulator::kRoomy, &first, memory, sizeof(first)));
  CHECK(first == 0);
  oe_cuda_free(emulator::kRoomy, memory);
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
}

TEST_CASE("an endless job can be cancelled") {
  Recipe recipe;
  recipe.epochs = int64_t{1} << 40;
  oe_execution execution = on_gpu(emulator::kRoomy);
  execution.progress = [](void*, double) { return 1; };
  const int64_t frees_beside_work = counts().frees_beside_work;
  CHECK(train(Job(recipe), execution) == OE_CANCELLED);
  CHECK(counts().frees_beside_work == frees_beside_work);
  CHECK(counts().allocations == 0);
}

TEST_CASE("a device that fails its self-test is refused by name, and auto warns and takes the CPU") {
  CHECK(train(Job(Recipe{}), on_gpu(emulator::kFaulty)) == OE_BACKEND_UNAVAILABLE);
  CHECK(oe_last_error() == Contains("failed its self-test"));

  Recipe large;
  large.widths = {100, 100, 100};
  large.batch_size = large.examples = 100;
  large.epochs = int64_t{1} << 40;
  oe_execution anywhere = oe_default_execution();
  anywhere.threads = 1;
  anywhere.progress = [](void*, double) { return 1; };
  REQUIRE(cudaSetDevice(emulator::kFaulty) == cudaSuccess);
  const int64_t launches = counts().launches;
  CHECK(train(Job(large), anywhere) == OE_CANCELLED);
  CHECK(counts().launches == launches);
  const char* warning = oe_take_warning();
  REQUIRE(warning != nullptr);
  CHECK(warning == Contains("running on the CPU"));
  CHECK(oe_take_warning() == nullptr);

  REQUIRE(cudaSetDevice(emulator::kRoomy) == cudaSuccess);
  finish_self_test(emulator::kRoomy);
  const int64_t before_large = counts().launches;
  CHECK(train(Job(Recipe{}), anywhere) == OE_OK);
  CHECK(counts().launches == before_large);
  CHECK(train(Job(large), anywhere) == OE_CANCELLED);
  CHECK(counts().launches > before_large);
}

}  // namespace
}  // namespace oe::test
