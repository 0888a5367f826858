// What every C entry point does on the way in and out.
#pragma once

#include <cerrno>
#include <cstring>
#include <new>
#include <vector>

#include "core/error.h"
#include "core/float_mode.h"

namespace oe {

oe_status remember_failure(oe_status status, const char* message) noexcept;
void remember_warning(const char* message) noexcept;

// Runs `body` in the standard floating-point mode and turns its exceptions into a status.
template <class Body>
oe_status guarded(Body body) {
  const StandardFloatMode mode;
  try {
    body();
    return OE_OK;
  } catch (const Error& error) {
    const oe_status status = remember_failure(error.status(), error.what());
    if (status == OE_IO_ERROR) errno = error.system_code();
    return status;
  } catch (const std::bad_alloc&) {
    return remember_failure(OE_OUT_OF_MEMORY, "the system refused an allocation");
  } catch (const std::exception& error) {
    return remember_failure(OE_INTERNAL_ERROR, error.what());
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(name, " is NULL");
  return *pointer;
}

// A struct's size in the first release. Specialise it for a struct that grows.
template <class Options>
constexpr size_t kFirstSize = sizeof(Options);
template <>
inline constexpr size_t kFirstSize<oe_train_options> = offsetof(oe_train_options, dropout_seeds);
template <>
inline constexpr size_t kFirstSize<oe_ensemble_options> = offsetof(oe_ensemble_options, dropout_seeds);
template <>
inline constexpr size_t kFirstSize<oe_train_outputs> = offsetof(oe_train_outputs, third_moment);
template <>
inline constexpr size_t kFirstSize<oe_optimizer> = offsetof(oe_optimizer, settings);
template <>
inline constexpr size_t kFirstSize<oe_state> = offsetof(oe_state, third_moment);
template <>
inline constexpr size_t kFirstSize<oe_order_part> = offsetof(oe_order_part, left_out);
template <>
inline constexpr size_t kFirstSize<oe_batch> = offsetof(oe_batch, example_weights);

// The caller's option struct, in this release's form: fields that the caller's header lacked are zero.
template <class Options>
Options sized(const Options* given, const char* name) {
  const size_t size = required(given, name).size;
  if (size < kFirstSize<Options> || size > sizeof(Options) || size % alignof(Options) != 0) {
    refuse(name, ".size is ", size, ", but this library expects ", sizeof(Options),
           "; start from the struct's oe_default_ function, and use a library as new as your header");
  }
  Options whole{};
  std::memcpy(&whole, given, size);
  return whole;
}

// The same for an array of them, which lie as far apart as the caller's header has it.
template <class Options>
std::vector<Options> all_sized(const Options* given, int64_t count, const char* name) {
  const size_t spacing = sized(given, name).size;
  std::vector<Options> all;
  for (const auto* next = reinterpret_cast<const char*>(given); count-- > 0; next += spacing) {
    all.push_back(sized(reinterpret_cast<const Options*>(next), join(name, "[", all.size(), "]").c_str()));
  }
  return all;
}

// Hands back a struct from sized(), as far as the caller's own reaches.
template <class Outputs>
void write_back(const Outputs& whole, Outputs* given) {
  std::memcpy(given, &whole, whole.size);
}

inline void require_between(int64_t value, int64_t lowest, int64_t highest, const std::string_view name) {
  if (value < lowest) refuse(name, " is ", value, ", but must be at least ", lowest);
  if (value > highest) refuse(name, " is ", value, ", but must be at most ", highest);
}

// No count of examples, slots or steps may pass this, which leaves room to add a few without overflow.
constexpr int64_t kLargestCount = int64_t{1} << 60;

// After this, no product that indexes an array of so many numbers can overflow, in entries or in bytes.
inline void require_addressable(double numbers, const char* what) {
  if (numbers <= static_cast<double>(kLargestCount) / 2) return;
  throw Error(OE_OUT_OF_MEMORY, join(what, " would take at least ", in_units(numbers * sizeof(float)),
                                     " of memory, which no machine has"));
}

}  // namespace oe
