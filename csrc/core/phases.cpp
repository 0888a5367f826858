#include "core/phases.h"

#include <chrono>

#ifdef OE_HAS_NVTX
#include <nvtx3/nvToolsExt.h>

#include <atomic>
#endif

namespace oe {
namespace {

#ifdef OE_HAS_NVTX

constexpr bool kHasNvtx = true;

// Racing threads get the same handle. Unlike a guarded static, this leaves nothing for a fork to freeze.
nvtxDomainHandle_t domain() noexcept {
  static std::atomic<nvtxDomainHandle_t> known{nullptr};
  if (known.load() == nullptr) known.store(nvtxDomainCreateA("orderengine"));
  return known.load();
}

void push(const char* name, int64_t runs) {
  nvtxEventAttributes_t event{};
  event.version = NVTX_VERSION;
  event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = name;
  event.payloadType = NVTX_PAYLOAD_TYPE_INT64;
  event.payload.llValue = runs;
  nvtxDomainRangePushEx(domain(), &event);
}

void pop() { nvtxDomainRangePop(domain()); }

// NVTX starts on its first call, and keeps other threads waiting meanwhile. At load time there are none.
[[maybe_unused]] auto* const kStarted = domain();

#else

constexpr bool kHasNvtx = false;
void push(const char* /*name*/, int64_t /*runs*/) {}
void pop() {}

#endif

thread_local bool in_self_test = false;

}  // namespace

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool has_nvtx() { return kHasNvtx; }

void Range::begin(Phase phase, int64_t runs) {
  constexpr const char* kNames[] = {"validation", "packing", "training", "evaluation", "copies"};
  if (!in_self_test) push(kNames[static_cast<int>(phase)], runs);
}

void Range::end() {
  if (!in_self_test) pop();
}

SelfTestRange::SelfTestRange() {
  push("self-test", 0);
  in_self_test = true;
}

SelfTestRange::~SelfTestRange() {
  in_self_test = false;
  pop();
}

void Phases::enter(Phase phase, int64_t runs) {
  if (phase == current_ && runs == runs_) return;
  const double now = seconds_now();
  if (current_ != Phase::kNone) {
    Range::end();
    seconds_.add(current_, now - since_);
  }
  if (phase != Phase::kNone) Range::begin(phase, runs);
  current_ = phase;
  runs_ = runs;
  since_ = now;
}

}  // namespace oe
