#include "core/error.h"

#include <iomanip>
#include <locale>
#include <sstream>

namespace oe {

std::string Piece::join(std::initializer_list<Piece> pieces) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.precision(12);
  for (const Piece& piece : pieces) {
    switch (piece.kind_) {
      case Kind::kText: text << piece.text_; break;
      case Kind::kSigned: text << static_cast<int64_t>(piece.whole_); break;
      case Kind::kUnsigned: text << piece.whole_; break;
      case Kind::kReal: text << piece.real_; break;
    }
  }
  return text.str();
}

void Piece::refuse(std::initializer_list<Piece> pieces) { throw Error(OE_INVALID_ARGUMENT, join(pieces)); }

std::string in_units(double bytes) {
  const char* unit = bytes == 1 ? "byte" : "bytes";
  const int decimals = bytes < 1024 ? 0 : 1;
  for (const char* larger : {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}) {
    if (bytes < 1024) break;
    bytes /= 1024;
    unit = larger;
  }
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::fixed << std::setprecision(decimals) << bytes << " " << unit;
  return text.str();
}

}  // namespace oe
