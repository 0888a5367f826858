// Failures travel as exceptions inside the engine; the C API turns them into a status and a message.
#pragma once

#include <orderengine/orderengine.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

namespace oe {

class Error : public std::runtime_error {
 public:
  Error(oe_status status, const std::string& message, int system_code = 0)
      : std::runtime_error(message), status_(status), system_code_(system_code) {}
  [[nodiscard]] int system_code() const { return system_code_; }
  [[nodiscard]] oe_status status() const { return status_; }

 private:
  oe_status status_;
  int system_code_;  // for errno
};

// Some text or a number in a message. It is formatted out of line, which keeps hundreds of refusals quick to compile.
class Piece {
 public:
  explicit Piece(std::string_view text) : kind_(Kind::kText), text_(text) {}
  explicit Piece(std::signed_integral auto number) : kind_(Kind::kSigned), whole_(static_cast<uint64_t>(number)) {}
  explicit Piece(std::unsigned_integral auto number) : kind_(Kind::kUnsigned), whole_(number) {}
  explicit Piece(double number) : kind_(Kind::kReal), real_(number) {}

  static std::string join(std::initializer_list<Piece> pieces);
  [[noreturn]] static void refuse(std::initializer_list<Piece> pieces);

 private:
  enum class Kind { kText, kSigned, kUnsigned, kReal } kind_;
  std::string_view text_;
  uint64_t whole_ = 0;
  double real_ = 0;
};

template <class... Pieces>
std::string join(const Pieces&... pieces) {
  return Piece::join({Piece(pieces)...});
}

template <class... Pieces>
[[noreturn]] __attribute__((cold)) void refuse(const Pieces&... pieces) {
  Piece::refuse({Piece(pieces)...});
}

[[noreturn]] inline void throw_cancelled() {
  throw Error(OE_CANCELLED, "the call was cancelled by its progress callback");
}

std::string in_units(double bytes);

}  // namespace oe
