// A thread runs until it must wait, and then a random one of the others goes on. So any two accesses with no barrier
// between them will come in the wrong order sooner or later.
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/context/fiber.hpp>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "emulator.h"

namespace emulator {
namespace {

namespace context = boost::context;

constexpr unsigned kWarp = 32;

// Stacks are kept for the next launch.
class Stacks {
 public:
  static context::stack_context allocate() {
    if (spare().empty()) spare().push_back(static_cast<char*>(std::malloc(kBytes)));
    context::stack_context stack;
    stack.size = kBytes;
    stack.sp = spare().back() + kBytes;
    ASAN_UNPOISON_MEMORY_REGION(spare().back(), kBytes);
    spare().pop_back();
    return stack;
  }

  static void deallocate(context::stack_context& stack) { spare().push_back(static_cast<char*>(stack.sp) - kBytes); }

 private:
  static constexpr size_t kBytes = (size_t{96} << 10) + 320;  // the odd size spreads the stacks over the cache

  static std::vector<char*>& spare() {
    static auto* const stacks = new std::vector<char*>;
    return *stacks;
  }
};

struct Thread;

// The lanes that one mask names: a warp, or either half of one.
struct LaneGroup {
  std::vector<Thread*> waiting;
  uint64_t brought[2][kWarp] = {};  // a fast lane may start the next exchange while a slow one reads this one
  unsigned exchanges = 0;
};

struct Block {
  std::vector<char> shared;
  std::vector<Thread*> waiting;
  std::vector<std::array<LaneGroup, 3>> warps;
};

struct Copy {
  float* to;
  float value;
  unsigned group;
};

struct Thread {
  Block* block = nullptr;
  unsigned index = 0;
  context::fiber scheduler;
  std::vector<Copy> copies;
  unsigned groups = 0;  // of copies, that it has committed
};

Thread* current = nullptr;
std::vector<Thread*> ready;

std::minstd_rand& randomness() {
  static std::minstd_rand engine;  // NOLINT(bugprone-random-generator-seed,cert-*): failures must repeat
  return engine;
}

void pause() {
  Thread* self = current;
  self->scheduler = std::move(self->scheduler).resume();
}

// Returns whether this thread was the last to come.
bool join(std::vector<Thread*>& waiting, size_t members) {
  waiting.push_back(current);
  if (waiting.size() < members) return false;
  ready.insert(ready.end(), waiting.begin(), waiting.end());
  waiting.clear();
  return true;
}

void run_block(const Launch& launch, unsigned index) {
  Block block{std::vector<char>(launch.shared_bytes, '\xFF'), {}, {}};  // NaN
  block.warps.resize(launch.threads / kWarp);
  std::vector<Thread> threads(launch.threads);
  std::vector<context::fiber> fibers(threads.size());
  blockIdx.x = index;
  for (unsigned k = 0; k < launch.threads; ++k) {
    Thread& thread = threads[k];
    thread.block = &block;
    thread.index = k;
    fibers[k] = context::fiber(std::allocator_arg, Stacks{}, [&launch, &thread](context::fiber&& scheduler) {
      thread.scheduler = std::move(scheduler);
      launch.body();
      return std::move(thread.scheduler);
    });
    ready.push_back(&thread);
  }
  size_t alive = threads.size();
  while (!ready.empty()) {
    std::swap(ready[randomness()() * ready.size() >> 31], ready.back());
    current = ready.back();
    ready.pop_back();
    threadIdx.x = current->index;
    context::fiber& fiber = fibers[static_cast<size_t>(current - threads.data())];
    fiber = std::move(fiber).resume();
    if (!fiber) --alive;
  }
  current = nullptr;
  if (alive != 0) crash("some threads wait at a barrier that the others never reach");
}

}  // namespace

void crash(const char* reason) {
  static_cast<void>(std::fprintf(stderr, "CUDA emulator: %s\n", reason));
  std::_Exit(EXIT_FAILURE);
}

void execute(const Launch& launch) {
  gridDim.x = launch.blocks;
  blockDim.x = launch.threads;
  std::vector<unsigned> indices(launch.blocks);
  std::iota(indices.begin(), indices.end(), 0);
  std::shuffle(indices.begin(), indices.end(), randomness());
  for (const unsigned index : indices) run_block(launch, index);
}

void* shared_memory() { return current->block->shared.data(); }

void sync_block() {
  join(current->block->waiting, blockDim.x);
  pause();
}

void start_copy(float* to, const float* from) {
  current->copies.push_back({to, *from, current->groups});
  *to = std::numeric_limits<float>::quiet_NaN();
}

void commit_copies() { ++current->groups; }

void wait_for_copies(unsigned pending_groups) {
  std::erase_if(current->copies, [&](const Copy& copy) {
    const bool is_due = copy.group + pending_groups < current->groups;
    if (is_due) *copy.to = copy.value;
    return is_due;
  });
}

const uint64_t* exchange(unsigned mask, uint64_t value) {
  constexpr std::array kMasks{0xFFFFFFFFU, 0xFFFFU, 0xFFFF0000U};
  const auto which = static_cast<size_t>(std::ranges::find(kMasks, mask) - kMasks.begin());
  if (which == kMasks.size()) crash("only whole warps and their halves are emulated");
  if ((mask >> current->index % kWarp & 1) == 0) crash("a thread is not in its own mask");
  LaneGroup& group = current->block->warps[current->index / kWarp][which];
  uint64_t* brought = group.brought[group.exchanges % 2];
  brought[current->index % kWarp] = value;
  if (join(group.waiting, static_cast<size_t>(std::popcount(mask)))) ++group.exchanges;
  pause();
  return brought;
}

}  // namespace emulator
