// Lets one header serve every instruction set and the GPU.
#pragma once

// Code in shared headers lives in an inline namespace named after the instruction set that it is compiled for.
// Otherwise the linker could pick the AVX-512 copy of an inline function for every CPU.
#ifndef OE_TARGET
#define OE_TARGET baseline
#endif

#ifdef __CUDACC__
#define OE_SHARED __host__ __device__ inline
#define OE_INLINE __host__ __device__ __forceinline__
#define OE_OUT_OF_LINE __host__ __device__ __noinline__
#define OE_UNROLL _Pragma("unroll")
#define OE_PRAGMA(text) _Pragma(#text)
#define OE_UNROLL_BY(count) OE_PRAGMA(unroll count)
#else
#define OE_SHARED inline
#define OE_INLINE inline __attribute__((always_inline))
#define OE_OUT_OF_LINE __attribute__((noinline))
#define OE_UNROLL _Pragma("GCC unroll 32")
#define OE_UNROLL_BY(count) static_cast<void>(count);
#endif

#define OE_DONT_UNROLL OE_UNROLL_BY(1)
#define OE_INLINE_LAMBDA __attribute__((always_inline))

namespace oe::inline OE_TARGET {

template <class N>
OE_INLINE constexpr N lesser(N a, N b) {
  return a < b ? a : b;
}

template <class N>
OE_INLINE constexpr N greater(N a, N b) {
  return a > b ? a : b;
}

// For a >= 0 and b > 0; never overflows.
template <class N>
OE_INLINE constexpr N divide_up(N a, N b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

template <class N>
OE_INLINE constexpr N round_up(N a, N multiple) {
  return divide_up(a, multiple) * multiple;
}

}  // namespace oe::inline OE_TARGET
