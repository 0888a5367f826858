// One trial of the fuzzer: a small job that goes through the whole C API with a few hostile arguments.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace oe::test {

struct Answers {
  int accepted = 0;
  int refused = 0;
};

struct Coverage {
  std::map<std::string, Answers> answers;  // by function
  std::map<std::string, int> trained;      // the jobs that had a layer, an optimizer or a part of a recipe
};

// Throws if a call fails in a way that no argument should cause.
void run_fuzzed_job(uint64_t seed, const std::string& scratch_file, Coverage& coverage);

}  // namespace oe::test
