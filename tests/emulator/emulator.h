// What tests may know of the emulated machine.
#pragma once

#include <cuda_runtime.h>

namespace emulator {

enum Device : int {
  kRoomy,    // the shared memory of an H100
  kCramped,  // 48 KiB of it, 4 MiB in all, and a clock so slow that each launch takes one block of examples
  kFaulty,   // flips a bit in large copies to the host
  kDevices,
};

struct Counts {
  int64_t allocations;  // that are alive
  int64_t launches;
  int64_t launches_on_default_stream;
  int64_t bytes_to_device;
  int64_t bytes_to_host;
  int64_t copies_beside_kernels;  // made while kernels were queued on another stream
  int64_t frees_beside_work;      // likewise
};

Counts counts();

// Makes the runtime call that is so many calls from now fail; 0 cancels that. Returns how many were still to go.
int64_t fail_after(int64_t calls);

// Runs a grid to its end, with each thread as a fiber and in a random order.
void execute(const Launch& launch);

[[noreturn]] void crash(const char* reason);

}  // namespace emulator
