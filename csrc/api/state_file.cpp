// The file that holds a state. docs/formats.md describes its format.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "api/input_array.h"
#include "api/optimizer.h"
#include "api/state.h"
#include "core/phases.h"
#include "host/file.h"

namespace oe {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are written as they lie in memory");

using Magic = std::array<char, 8>;
constexpr Magic kMagic = {'\x89', 'O', 'E', 'S', '\r', '\n', '\x1A', '\n'};  // as in PNG, a text-mode copy shows
constexpr uint32_t kFormatVersion = 2;

struct Header {
  Magic magic;
  uint32_t format_version;
  int32_t arithmetic_version;
  uint32_t number_bytes;
  uint16_t family;
  uint16_t moments;
  uint64_t runs;
  uint64_t params;
};
static_assert(sizeof(Header) == 40);

// Follows the header from version 2 on. A state that has no need of it is written as version 1.
struct Extension {
  std::array<char, 16> family;  // its name, padded with zeros
  uint32_t has_watch;
  uint32_t has_best_weights;
};
static_assert(sizeof(Extension) == 24 && sizeof(oe_watch) == 32);

// The CRC-32 of zlib and PNG, eight bytes at a time.
class Checksum {
 public:
  void add(const void* data, size_t count) {
    const auto* bytes = static_cast<const uint8_t*>(data);
    for (; count >= 8; count -= 8, bytes += 8) {
      uint64_t word = 0;
      std::memcpy(&word, bytes, 8);
      word ^= remainder_;
      remainder_ = 0;
      for (int place = 0; place < 8; ++place) remainder_ ^= kTables[7 - place][word >> (8 * place) & 0xFF];
    }
    for (; count > 0; --count) remainder_ = kTables[0][(remainder_ ^ *bytes++) & 0xFF] ^ remainder_ >> 8;
  }

  [[nodiscard]] uint32_t value() const { return ~remainder_; }

 private:
  // Entry [n][b] is the remainder of the byte b followed by n zero bytes.
  static constexpr auto kTables = [] {
    std::array<std::array<uint32_t, 256>, 8> tables{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t remainder = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * 0xEDB88320;
        table[byte] = remainder;
      }
    }
    return tables;
  }();

  uint32_t remainder_ = 0xFFFFFFFF;
};

void save(const oe_state& state, const char* path) {
  check_state(state);
  const auto runs = static_cast<size_t>(state.weights.rows);
  const bool is_extended = state.family > OE_FAMILY_ADAM || state.watch != nullptr;
  const Header header{kMagic,
                      is_extended ? kFormatVersion : 1,
                      state.arithmetic_version,
                      state.weights.type == OE_FLOAT32 ? 4U : 8U,
                      static_cast<uint16_t>(state.family),
                      static_cast<uint16_t>(moments_in(state)),
                      runs,
                      static_cast<uint64_t>(state.weights.columns)};
  const Range range(Phase::kCopies, state.weights.rows);
  AtomicFile file(path);
  Checksum checksum;
  const auto write = [&](const void* data, size_t bytes) {
    checksum.add(data, bytes);
    file.write(data, bytes);
  };
  write(&header, sizeof(header));
  if (is_extended) {
    Extension extension{{}, state.watch != nullptr ? 1U : 0U, state.best_weights.ndim != 0 ? 1U : 0U};
    std::string_view(optimizer_traits(state.family).name).copy(extension.family.data(), extension.family.size());
    write(&extension, sizeof(extension));
  }
  write(state.steps_taken, runs * sizeof(int64_t));
  write(state.diverged_at, runs * sizeof(int64_t));
  if (state.watch != nullptr) write(state.watch, runs * sizeof(oe_watch));
  for (const StateArray& part : kStateArrays) {
    const oe_array& array = state.*part.member;
    if (array.ndim == 0) continue;
    const InputArray input(array, "a state");
    const auto* rows = static_cast<const char*>(input.on_host().data);
    const size_t stride = static_cast<size_t>(array.row_stride) * header.number_bytes;
    for (size_t run = 0; run < runs; ++run) write(rows + run * stride, header.params * header.number_bytes);
  }
  const uint32_t seal = checksum.value();
  file.write(&seal, sizeof(seal));
  file.commit();
}

// Nothing is allocated until the header agrees with the file's size.
Header read_header(InputFile& file, const char* path, Extension& extension) {
  Header header{};
  const size_t present = std::min<uint64_t>(file.size(), sizeof(header));
  file.read(&header, present);
  if (present == 0) refuse("'", path, "' is empty");
  if (std::memcmp(&header.magic, &kMagic, std::min(present, sizeof(kMagic))) != 0)
    refuse("'", path, "' is not an orderengine state file");
  if (present < sizeof(header)) refuse("'", path, "' is truncated: it ends inside its header");
  if (header.format_version > kFormatVersion) {
    refuse("'", path, "' has format version ", header.format_version, ", newer than the version ", kFormatVersion,
           " that this orderengine reads; upgrade it");
  }
  const size_t header_bytes = sizeof(header) + (header.format_version >= 2 ? sizeof(extension) : 0);
  if (file.size() < header_bytes) refuse("'", path, "' is truncated: it ends inside its header");
  file.read(&extension, header_bytes - sizeof(header));
  const double arrays = 1.0 + header.moments + extension.has_best_weights;
  const double each_run = 16.0 + extension.has_watch * static_cast<double>(sizeof(oe_watch)) +
                          arrays * static_cast<double>(header.params) * header.number_bytes;
  const double size =
      static_cast<double>(header_bytes + sizeof(uint32_t)) + static_cast<double>(header.runs) * each_run;
  if (header.format_version == 0 || (header.number_bytes != 4 && header.number_bytes != 8) ||
      header.moments > kMostMoments || extension.has_watch > 1 || extension.has_best_weights > extension.has_watch ||
      header.runs == 0 || header.params == 0 || size > 0x1p52) {
    refuse("'", path, "' is corrupt: its header makes no sense");
  }
  if (const auto expected = static_cast<uint64_t>(size); file.size() != expected) {
    refuse("'", path, "' is ", file.size() < expected ? "truncated" : "corrupt", ": it has ", file.size(),
           " bytes, but its header calls for ", expected);
  }
  return header;
}

std::unique_ptr<OwnedState> load(const char* path) {
  const Range range(Phase::kCopies, 0);
  InputFile file(path);
  Extension extension{};
  const Header header = read_header(file, path, extension);
  auto state = std::make_unique<OwnedState>(header.family, header.number_bytes == 4 ? OE_FLOAT32 : OE_FLOAT64,
                                            static_cast<int64_t>(header.runs), static_cast<int64_t>(header.params),
                                            header.moments);
  state->arithmetic_version = header.arithmetic_version;
  Checksum checksum;
  checksum.add(&header, sizeof(header));
  if (header.format_version >= 2) checksum.add(&extension, sizeof(extension));
  if (extension.has_watch != 0) state->add_watch(extension.has_best_weights != 0);
  const auto read = [&](auto& array) {
    if (array.empty()) return;
    file.read(array.data(), array.size() * sizeof(array[0]));
    checksum.add(array.data(), array.size() * sizeof(array[0]));
  };
  read(state->counts());
  read(state->watches());
  for (int section = 0; section <= kBestWeights; ++section) read(state->section(section));
  uint32_t seal = 0;
  file.read(&seal, sizeof(seal));
  if (seal != checksum.value()) refuse("'", path, "' is corrupt: its checksum does not match");
  if (header.format_version >= 2) {
    const std::string name(extension.family.begin(), std::ranges::find(extension.family, '\0'));
    state->family = oe_optimizer_kind(name.c_str());
    if (state->family < 0)
      refuse("'", path, "' holds the moments of '", name, "', which this orderengine lacks; upgrade it");
  }
  try {
    check_state(*state);
  } catch (const Error& error) {
    refuse("'", path, "' is corrupt: ", error.what());
  }
  return state;
}

}  // namespace
}  // namespace oe

oe_status oe_state_save(const oe_state* state, const char* path) {
  return oe::guarded([&] { oe::save(oe::sized(state, "state"), &oe::required(path, "path")); });
}

oe_status oe_state_load(const char* path, oe_state** state) {
  return oe::guarded([&] {
    oe_state*& result = oe::required(state, "state");
    result = oe::load(&oe::required(path, "path")).release();
  });
}
