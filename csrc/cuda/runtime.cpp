#include "cuda/runtime.h"

#include <unistd.h>

#include <atomic>

#include "core/backend.h"
#include "core/error.h"

namespace oe::cuda {
namespace {

template <class... Pieces>
[[noreturn]] void unavailable(const Pieces&... pieces) {
  throw Error(OE_BACKEND_UNAVAILABLE, join("the cuda back end can't run: ", pieces..., ", or use backend 'cpu'"));
}

int count_devices() {
  static std::atomic<pid_t> owner{0};
  if (const pid_t first = owner.load(); first != 0 && first != getpid()) {
    unavailable("this process was forked from one that had used CUDA; start it with multiprocessing's 'spawn' method");
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  forget(status);
  if (status == cudaErrorInsufficientDriver) {
    unavailable("there is no NVIDIA driver for CUDA ", CUDART_VERSION / 1000, "; install or update it");
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    unavailable("no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  if (status != cudaSuccess) {
    unavailable("CUDA did not start (", cudaGetErrorString(status),
                "); check nvidia-smi, and that this process was not forked");
  }
  owner.store(getpid());
  return lesser(count, kMostDevices);
}

}  // namespace

void forget(cudaError_t status) {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
}

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  forget(status);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion ||
      status == cudaErrorJitCompilerNotFound || status == cudaErrorJitCompilationDisabled) {
    unavailable(
        "this build has no code that this GPU and driver can load; rebuild with CMAKE_CUDA_ARCHITECTURES=native");
  }
  if (status == cudaErrorCallRequiresNewerDriver) unavailable("the NVIDIA driver is too old for this build; update it");
  if (status == cudaErrorNotSupported) unavailable("the GPU or its driver lacks something needed for ", doing);
  if (status == cudaErrorDevicesUnavailable) unavailable("the GPU is held by another process; choose another device");
  throw Error(status == cudaErrorMemoryAllocation ? OE_OUT_OF_MEMORY : OE_INTERNAL_ERROR,
              join("CUDA failed while ", doing, ": ", cudaGetErrorString(status)));
}

CurrentDevice::CurrentDevice(int device) {
  const int count = count_devices();
  if (device >= count)
    unavailable("device is ", device, ", but the last visible GPU is ", count - 1, "; choose one of those");
  check(cudaGetDevice(&previous_), "asking for the current device");
  number_ = device >= 0 ? device : previous_;
  check(cudaSetDevice(number_), "choosing the device");
}

CurrentDevice::~CurrentDevice() {
  if (previous_ != number_) forget(cudaSetDevice(previous_));
}

int CurrentDevice::attribute(cudaDeviceAttr which) const {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, number_), "reading the device's limits");
  return value;
}

DeviceLimits CurrentDevice::limits() const {
  // Asking for the clock rate can take a millisecond.
  static std::atomic<int> known_kilohertz[kMostDevices];
  std::atomic<int>& kilohertz = known_kilohertz[number_];
  if (kilohertz.load() == 0) kilohertz.store(attribute(cudaDevAttrClockRate));
  return {attribute(cudaDevAttrMultiProcessorCount), attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
          attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor), attribute(cudaDevAttrReservedSharedMemoryPerBlock),
          1e3 * kilohertz.load()};
}

bool CurrentDevice::holds(const void* pointer) const {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer), "locating an array");
  if (attributes.type == cudaMemoryTypeDevice && attributes.device != number_) {
    refuse("an array is on GPU ", attributes.device, ", but the call runs on GPU ", number_,
           "; move it, or change device");
  }
  return attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
}

void wait_for_device(int device) noexcept {
  try {
    const CurrentDevice current(device);
    forget(cudaDeviceSynchronize());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): in a forked child, or at exit, there is no work
  }
}

Event::Event() { check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "creating an event"); }

Event::~Event() { forget(cudaEventDestroy(event_)); }

void Event::record(cudaStream_t stream) { check(cudaEventRecord(event_, stream), "recording an event"); }

bool Event::has_passed() const {
  const cudaError_t status = cudaEventQuery(event_);
  if (status == cudaErrorNotReady) return false;
  check(status, "running a kernel");
  return true;
}

Stream::Stream() { check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "creating a stream"); }

Stream::~Stream() { forget(cudaStreamDestroy(stream_)); }

void copy(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying");
  check(cudaStreamSynchronize(stream), "copying");
}

}  // namespace oe::cuda
