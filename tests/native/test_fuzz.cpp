// Seeded fuzzing, meant for the sanitizers. ORDERENGINE_FUZZ_TRIALS makes it longer, and ORDERENGINE_FUZZ_SEED moves
// its first seed.
#include <doctest/doctest.h>
#include <orderengine/orderengine.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "fuzzed_job.h"
#include "hostile.h"

namespace oe::test {
namespace {

constexpr uint64_t kUsualTrials = 3000;

uint64_t setting(const char* name, uint64_t usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : usual;
}

// So that a large machine refuses the same sizes as a small one.
void cap_address_space() {
  rlim_t pages = 0;
  rlimit limit{};
  REQUIRE((std::ifstream("/proc/self/statm") >> pages).good());
  REQUIRE(getrlimit(RLIMIT_AS, &limit) == 0);
  limit.rlim_cur = std::min(limit.rlim_max, pages * static_cast<rlim_t>(getpagesize()) + (rlim_t{1} << 30));
  REQUIRE(setrlimit(RLIMIT_AS, &limit) == 0);
}

// Calls trial(seed, a file's path) for each seed.
template <class Trial>
void fuzz(Trial trial) {
  const std::string path = std::filesystem::temp_directory_path() / ("orderengine-fuzz-" + std::to_string(getpid()));
  const uint64_t first = setting("ORDERENGINE_FUZZ_SEED", 0);
  const uint64_t end = first + setting("ORDERENGINE_FUZZ_TRIALS", kUsualTrials);
  for (uint64_t seed = first; seed < end; ++seed) {
    INFO("seed ", seed);
    cap_address_space();
    alarm(60);  // a hang is a failure too
    trial(seed, path);
  }
  alarm(0);
  std::filesystem::remove(path);
}

TEST_CASE("hostile arguments are refused or served") {
  Coverage coverage;
  fuzz([&](uint64_t seed, const std::string& path) { run_fuzzed_job(seed, path, coverage); });
  if (setting("ORDERENGINE_FUZZ_TRIALS", kUsualTrials) < kUsualTrials) return;
  for (const auto& [function, counts] : coverage.answers) {
    const std::string& name = function;
    INFO(name);
    CHECK(counts.accepted >= 50);  // or the trials die too early to test anything
    CHECK(counts.refused >= 1);
  }
  CHECK(coverage.trained.size() == 12 + 6 + 13);  // the layers, the optimizers, and the parts of recipes and orders
  for (const auto& [feature, jobs] : coverage.trained) {
    const std::string& name = feature;
    INFO(name);
    CHECK(jobs >= 10);
  }
}

template <class T>
void append(std::string& file, T value) {
  file.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

uint32_t crc32(const std::string& bytes) {
  uint32_t remainder = 0xFFFFFFFF;
  for (const char byte : bytes) {
    remainder ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * 0xEDB88320;
  }
  return ~remainder;
}

// The checksum is right, so that the reader's other checks are reached.
std::string forged_state(Hostile& hostile) {
  Draws& draws = hostile.draws;
  const auto field = [&](int64_t right) {
    for (int tries = 0; tries < 12; ++tries) right = hostile.integer(right);  // a header has few fields to strike
    return right;
  };
  const int64_t number_bytes = draws.one_in(2) ? 4 : 8;
  struct Family {
    const char* name;
    int moments;
  };
  constexpr Family kFamilies[] = {{"sgd", 0},     {"sgd", 1},  {"adam", 2}, {"rmsprop", 2},
                                  {"rmsprop", 3}, {"lion", 1}, {"muon", 2}};
  const auto [family, moments] = kFamilies[draws.bits() % std::size(kFamilies)];
  const int32_t kind = oe_optimizer_kind(family);
  const int64_t has_watch = draws.between(0, 1);
  const int64_t has_best = has_watch * draws.between(0, 1);
  const int64_t version = kind > OE_FAMILY_ADAM || has_watch != 0 ? 2 : 1;
  const int64_t runs = draws.between(1, 3);
  const int64_t params = draws.between(1, 5);
  std::string file = "\x89OES\r\n\x1A\n";
  for (const int64_t value : {field(version), field(1), field(number_bytes)}) append(file, static_cast<int32_t>(value));
  for (const int64_t value : {version == 1 ? field(kind) : kind, field(moments)})
    append(file, static_cast<int16_t>(value));
  for (const int64_t value : {field(runs), field(params)}) append(file, value);
  if (version == 2) {
    const char* name = hostile.name({family});
    std::string padded = name != nullptr ? name : "";
    padded.resize(16);
    file += padded;
    for (const int64_t value : {field(has_watch), field(has_best)}) append(file, static_cast<int32_t>(value));
  }
  for (int64_t count = 0; count < 2 * runs; ++count) append(file, field(draws.between(0, 9)));
  for (int64_t run = 0; run < runs * has_watch; ++run) {
    append(file, oe_watch{hostile.real(1), field(has_best != 0 ? 3 : -1), field(0), field(draws.between(-1, 3))});
  }
  for (int64_t byte = 0; byte < (1 + moments + has_best) * runs * params * number_bytes; ++byte) {
    append(file, static_cast<char>(draws.bits()));
  }
  if (draws.one_in(8)) file.resize(draws.bits() % (file.size() + 20));
  append(file, crc32(file));
  return file;
}

TEST_CASE("a forged state file is refused, or saves again to the same bytes") {
  uint64_t loaded = 0;
  uint64_t trials = 0;
  fuzz([&](uint64_t seed, const std::string& path) {
    Hostile hostile(seed);
    const std::string forged = forged_state(hostile);
    std::ofstream(path, std::ios::binary) << forged;
    oe_state* state = nullptr;
    const oe_status status = oe_state_load(path.c_str(), &state);
    REQUIRE((status == OE_OK || status == OE_INVALID_ARGUMENT));
    ++trials;
    if (status == OE_OK && loaded++ % 8 == 0) {  // saving waits for the disk
      REQUIRE(oe_state_save(state, path.c_str()) == OE_OK);
      std::ifstream file(path, std::ios::binary);
      CHECK(std::string(std::istreambuf_iterator<char>(file), {}) == forged);
    }
    oe_state_destroy(state);
  });
  if (trials >= kUsualTrials) CHECK((loaded > trials / 4 && loaded < trials * 3 / 4));
}

}  // namespace
}  // namespace oe::test
