// The one place that knows about instruction sets. The build defines OE_VECTOR_BYTES and OE_REGISTERS for each.
#pragma once

#include <utility>

#include "core/number.h"
#include "host/buffer.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// Tests also build 64-byte vectors from narrower instructions, to run the AVX-512 tile shapes on any machine.
#if defined(__AVX512F__) && OE_VECTOR_BYTES == 64
#define OE_X86(name) _mm512_##name
#elif defined(__AVX2__) && OE_VECTOR_BYTES == 32
#define OE_X86(name) _mm256_##name
#endif

namespace oe::inline OE_TARGET {

constexpr int kVectorBytes = OE_VECTOR_BYTES;
constexpr int kRegisters = OE_REGISTERS;

template <class T, int kBytes>
struct VectorOf {
  using Type __attribute__((vector_size(kBytes))) = T;
  using Unaligned __attribute__((vector_size(kBytes), aligned(sizeof(T)))) = T;
};

template <class T>
using Vector = typename VectorOf<T, kVectorBytes>::Type;

template <class T>
constexpr int kLanes = kVectorBytes / static_cast<int>(sizeof(T));

template <class T>
OE_INLINE constexpr int vectors_for(int count) {
  return divide_up(count, kLanes<T>);
}

// The vector {value(0), value(1), ...}.
template <class T, class Value>
OE_INLINE Vector<T> from_lanes(Value value) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>)
             OE_INLINE_LAMBDA { return Vector<T>{value(kLane)...}; }(std::make_integer_sequence<int, kLanes<T>>{});
}

template <class T>
struct VectorNumber {
  using Scalar = T;
  using Bits = Vector<BitsOf<T>>;
  using V = Vector<T>;

  static OE_INLINE V fma(V a, V b, V c) {
#if defined(OE_X86)
    if constexpr (sizeof(T) == 4) {
      return OE_X86(fmadd_ps)(a, b, c);
    } else {
      return OE_X86(fmadd_pd)(a, b, c);
    }
#elif defined(__aarch64__) && OE_VECTOR_BYTES == 16
    if constexpr (sizeof(T) == 4) {
      return vfmaq_f32(c, a, b);
    } else {
      return vfmaq_f64(c, a, b);
    }
#else
    return fma_by_lane(a, b, c);
#endif
  }

  static OE_INLINE V sqrt(V x) {
#if defined(OE_X86) && OE_VECTOR_BYTES == 64  // the unmasked forms draw a false warning from GCC 12
    if constexpr (sizeof(T) == 4) {
      return _mm512_maskz_sqrt_ps(0xFFFF, x);
    } else {
      return _mm512_maskz_sqrt_pd(0xFF, x);
    }
#elif defined(OE_X86)
    if constexpr (sizeof(T) == 4) {
      return _mm256_sqrt_ps(x);
    } else {
      return _mm256_sqrt_pd(x);
    }
#else
    for (int lane = 0; lane < kLanes<T>; ++lane) x[lane] = Number<T>::sqrt(x[lane]);
    return x;
#endif
  }

 private:
  __attribute__((noinline)) static V fma_by_lane(V a, V b, V c) {
    return from_lanes<T>([&](int lane) { return Number<T>::fma(a[lane], b[lane], c[lane]); });
  }
};

template <>
struct Number<Vector<float>> : VectorNumber<float> {};
template <>
struct Number<Vector<double>> : VectorNumber<double> {};

#if defined(OE_X86)
// The instruction is a > b ? a : b, but against a constant GCC compares and blends.
template <>
OE_INLINE Vector<float> greater(Vector<float> a, Vector<float> b) {
#if OE_VECTOR_BYTES == 64
  return _mm512_maskz_max_ps(0xFFFF, a, b);
#else
  return _mm256_max_ps(a, b);
#endif
}
#endif

template <class V>
OE_INLINE ScalarOf<V>* scalars(V* vectors) {
  return reinterpret_cast<ScalarOf<V>*>(vectors);
}

template <class V>
OE_INLINE const ScalarOf<V>* scalars(const V* vectors) {
  return reinterpret_cast<const ScalarOf<V>*>(vectors);
}

template <class T>
OE_INLINE Vector<T> lane_numbers() {
  return from_lanes<T>([](int lane) { return static_cast<T>(lane); });
}

// True in the first `count` lanes.
template <class T>
OE_INLINE auto first_lanes(int count) {
  return lane_numbers<T>() < static_cast<T>(count);
}

template <class T>
OE_INLINE Vector<T> load_unaligned(const T* from) {
  return *reinterpret_cast<const typename VectorOf<T, kVectorBytes>::Unaligned*>(from);
}

template <class T>
OE_INLINE void store_unaligned(T* to, Vector<T> value) {
  *reinterpret_cast<typename VectorOf<T, kVectorBytes>::Unaligned*>(to) = value;
}

// Reads from 1 to kLanes numbers and nothing beyond them; the other lanes are zero.
template <class T>
OE_INLINE Vector<T> load_first(const T* from, int count) {
#if defined(OE_X86) && OE_VECTOR_BYTES == 64
  if constexpr (sizeof(T) == 4) {
    return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), from);
  } else {
    return _mm512_maskz_loadu_pd(static_cast<__mmask8>((1U << count) - 1), from);
  }
#else
#ifdef OE_X86
  // Emulators, and some CPUs slowly, touch the masked lanes too, so those must lie on the same page.
  constexpr uintptr_t kPageBytes = 4096;
  if (reinterpret_cast<uintptr_t>(from) % kPageBytes <= kPageBytes - kVectorBytes) {
    if constexpr (sizeof(T) == 4) {
      return _mm256_maskload_ps(from, bit_cast<__m256i>(first_lanes<T>(count)));
    } else {
      return _mm256_maskload_pd(from, bit_cast<__m256i>(first_lanes<T>(count)));
    }
  }
#endif
  Vector<T> value{};
  for (int lane = 0; lane < count; ++lane) value[lane] = from[lane];
  return value;
#endif
}

// AVX2's masked store is slow on AMD.
template <int kCount, class T>
__attribute__((noinline)) void store_in_pieces(T* to, Vector<T> value, int count) {
  const T* from = scalars(&value);
  OE_UNROLL
  for (int piece = kCount; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    memcpy(to, from, piece * sizeof(T));
    to += piece;
    from += piece;
  }
}

// Writes from 1 to kLanes numbers, and nothing beyond them.
template <class T>
OE_INLINE void store_first(T* to, Vector<T> value, int count) {
#if defined(OE_X86) && OE_VECTOR_BYTES == 64
  if constexpr (sizeof(T) == 4) {
    _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1U << count) - 1), value);
  } else {
    _mm512_mask_storeu_pd(to, static_cast<__mmask8>((1U << count) - 1), value);
  }
#else
  store_in_pieces<kLanes<T>>(to, value, count);
#endif
}

// Copies `count` numbers into whole vectors, padded with zeros.
template <class T>
OE_INLINE void copy_padded(const T* from, int count, Vector<T>* to) {
  for (; count >= kLanes<T>; count -= kLanes<T>, from += kLanes<T>) *in_register(to++) = load_unaligned(from);
  if (count > 0) *to = load_first(from, count);
}

// Lane l of the result is lane Pick::from(l) of a and b laid end to end.
template <class Pick, class V>
OE_INLINE V shuffle(V a, V b) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) OE_INLINE_LAMBDA {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pick::from(kLane)...);
#else
    return __builtin_shuffle(a, b, BitsOf<V>{Pick::from(kLane)...});
#endif
  }(std::make_integer_sequence<int, kLanes<ScalarOf<V>>>{});
}

// Appends the places of the values that are not zero, and returns the list's new end. It may write kLanes beyond that.
template <class T>
OE_INLINE int* list_nonzero(const T* values, int count, int* end) {
#if defined(OE_X86) && OE_VECTOR_BYTES == 64
  if constexpr (sizeof(T) == 4) {
    auto places = from_lanes<int>([](int lane) { return lane; });
    for (int first = 0; first < count; first += kLanes<T>, places += kLanes<T>) {
      const auto some = load_first(values + first, lesser(kLanes<T>, count - first));
      const __mmask16 nonzero = _mm512_cmp_ps_mask(some, Vector<T>{}, _CMP_NEQ_UQ);
      _mm512_storeu_si512(end, _mm512_maskz_compress_epi32(nonzero, bit_cast<__m512i>(places)));
      end += __builtin_popcount(nonzero);
    }
    return end;
  }
#endif
  for (int k = 0; k < count; ++k) {
    *end = k;
    end += bit_cast<BitsOf<T>>(values[k]) << 1 != 0 ? 1 : 0;
  }
  return end;
}

// With few registers, GCC would load a factor again for each multiply-add that uses it.
template <class V>
OE_INLINE V loaded_once(V value) {
#if defined(OE_X86) && OE_VECTOR_BYTES == 32
  asm("" : "+x"(value));
#endif
  return value;
}

// {first, rest[0], rest[1], ...}
template <class E>
OE_INLINE Vector<E> shifted_in(E first, Vector<E> rest) {
  const Vector<E> copies = first - Vector<E>{};
#if defined(OE_X86) && OE_VECTOR_BYTES == 64
  // GCC would turn a chain of shuffles back into sixteen loads, and run out of registers for their addresses.
  if constexpr (sizeof(E) == 4) {
    return bit_cast<Vector<E>>(
        _mm512_maskz_alignr_epi32(0xFFFF, bit_cast<__m512i>(rest), bit_cast<__m512i>(copies), 15));
  }
#endif
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) OE_INLINE_LAMBDA {
    return __builtin_shufflevector(copies, rest, (kLanes<E> - 1 + kLane)...);
  }(std::make_integer_sequence<int, kLanes<E>>{});
}

template <int kDistance>
struct SwapLanes {
  static constexpr int from(int lane) { return lane ^ kDistance; }
};

// Combines all lanes, in no set order, and leaves the result in each.
template <class V, class Combine, int kDistance = kLanes<ScalarOf<V>> / 2>
OE_INLINE V across_lanes(V x, Combine combine) {
  if constexpr (kDistance == 0) {
    return x;
  } else {
    return across_lanes<V, Combine, kDistance / 2>(combine(x, shuffle<SwapLanes<kDistance>>(x, x)), combine);
  }
}

// Shuffles are cheapest within 16-byte pieces of a vector, while loads can put a piece anywhere.
constexpr int kPieceBytes = 16;

template <class T>
constexpr int kPieceLanes = kPieceBytes / static_cast<int>(sizeof(T));

// The vector whose piece p, of kCount lanes, is read from address(p).
template <class T, int kCount, class Address>
OE_INLINE Vector<T> load_pieces(Address address) {
  constexpr int kBytes = kCount * sizeof(T);
#if defined(OE_X86)
  const auto piece = [&](int index) OE_INLINE_LAMBDA {
    return *reinterpret_cast<const typename VectorOf<float, kBytes>::Unaligned*>(address(index));
  };
#if OE_VECTOR_BYTES == 64
  if constexpr (kBytes == 32) {
    return bit_cast<Vector<T>>(
        _mm512_maskz_insertf32x8(0xFFFF, _mm512_maskz_broadcast_f32x8(0xFFFF, piece(0)), piece(1), 1));
  } else {
    const __m512 half = _mm512_mask_broadcast_f32x4(_mm512_maskz_broadcast_f32x4(0xFFFF, piece(0)), 0x00F0, piece(1));
    return bit_cast<Vector<T>>(
        _mm512_mask_broadcast_f32x4(_mm512_mask_broadcast_f32x4(half, 0x0F00, piece(2)), 0xF000, piece(3)));
  }
#else
  return bit_cast<Vector<T>>(_mm256_set_m128(piece(1), piece(0)));
#endif
#else
  Vector<T> value;
  for (int index = 0; index < kVectorBytes / kBytes; ++index) {
    memcpy(scalars(&value) + index * kCount, address(index), kBytes);
  }
  return value;
#endif
}

}  // namespace oe::inline OE_TARGET
