// What all device code builds on: a thread's place, and 16-byte loads and stores.
#pragma once

#include <cuda/device/shared_memory.cuh>

#include "cuda/arguments.h"

#define OE_DEVICE __device__ __forceinline__

namespace oe::cuda {

constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

OE_DEVICE int thread_in_block() { return static_cast<int>(threadIdx.x); }

struct alignas(16) Quad {
  float at[kQuad];
};

OE_DEVICE Quad load_quad(const float* from) {
  const float4 value = *reinterpret_cast<const float4*>(from);
  return {{value.x, value.y, value.z, value.w}};
}

OE_DEVICE void store_quad(float* to, const Quad& value) {
  *reinterpret_cast<float4*>(to) = float4{value.at[0], value.at[1], value.at[2], value.at[3]};
}

template <class Index = int>
struct Matrix {
  float* data;
  int stride;

  OE_DEVICE float* operator[](int row) const { return data + Index{row} * stride; }
};

}  // namespace oe::cuda
