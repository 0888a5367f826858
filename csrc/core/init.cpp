#include "core/init.h"

#include <algorithm>

#include "core/elementary.h"
#include "core/random.h"

namespace oe {
namespace {

constexpr double kGpt2Deviation = 0.02;

// Odd multiples of 2^-24 in (-1, 1): symmetric, and exact in a float.
float signed_unit(uint32_t bits) {
  return static_cast<float>(static_cast<int32_t>(bits >> 7 | 1) - (1 << 24)) * 0x1p-24F;
}

// Marsaglia's polar method, which needs no sine.
void fill_normal(const Stream& stream, double deviation, float* out, int64_t count) {
  int64_t filled = 0;
  for (uint64_t position = 0; filled < count; ++position) {
    for (const uint64_t word : random_block(stream, position).words) {
      const double u = signed_unit(static_cast<uint32_t>(word));
      const double v = signed_unit(static_cast<uint32_t>(word >> 32));
      const double square = u * u + v * v;
      if (square >= 1) continue;
      const double scale = deviation * sqrt(-2 * log(square) / square);
      if (filled < count) out[filled++] = static_cast<float>(u * scale);
      if (filled < count) out[filled++] = static_cast<float>(v * scale);
    }
  }
}

void fill_uniform(const Stream& stream, float bound, float* out, int64_t count) {
  for (int64_t first = 0; first < count; first += 8) {
    const RandomBlock block = random_block(stream, static_cast<uint64_t>(first / 8));
    float values[8];
    OE_UNROLL
    for (int draw = 0; draw < 8; ++draw) values[draw] = bound * signed_unit(half_word(block, draw));
    if (first + 8 <= count) {
      memcpy(out + first, values, sizeof(values));
    } else {
      memcpy(out + first, values, static_cast<size_t>(count - first) * sizeof(float));
    }
  }
}

// Also fills the bias that follows, if PyTorch draws it.
void fill_matrix(const List<Tensor>& tensors, int index, Scheme scheme, const Stream& stream, float* out) {
  const Tensor& matrix = tensors[index];
  const int64_t count = int64_t{matrix.rows} * matrix.columns;
  const double inputs = matrix.columns;
  if (scheme == Scheme::kHe) return fill_normal(stream, sqrt(2 / inputs), out, count);
  if (scheme == Scheme::kGpt2) {
    const auto skips =
        std::count_if(tensors.begin(), tensors.end(), [](const Tensor& one) { return one.ends_residual; });
    return fill_normal(stream, kGpt2Deviation / (matrix.ends_residual ? sqrt(static_cast<double>(skips)) : 1), out,
                       count);
  }
  if (scheme == Scheme::kXavier || matrix.role == Role::kJointMatrix) {
    return fill_uniform(stream, static_cast<float>(sqrt(6 / (inputs + matrix.rows))), out, count);
  }
  const bool draws_bias = index + 1 < tensors.count && tensors[index + 1].role == Role::kBias;
  fill_uniform(stream, static_cast<float>(1 / sqrt(inputs)), out, count + (draws_bias ? matrix.rows : 0));
}

}  // namespace

void init_weights(const Network& net, Scheme scheme, uint64_t seed, float* weights) {
  const List<Tensor>& tensors = net.program->tensors;
  for (int index = 0; index < tensors.count; ++index) {
    const Tensor& tensor = tensors[index];
    const auto stream = static_cast<uint64_t>(tensor.stream);
    const int64_t count = int64_t{tensor.rows} * tensor.columns;
    float* out = weights + tensor.offset;
    if (tensor.role == Role::kTable) {
      fill_normal({seed, Purpose::kEmbeddingInit, stream, 0}, scheme == Scheme::kGpt2 ? kGpt2Deviation : 1, out, count);
    } else if (tensor.role == Role::kMatrix || tensor.role == Role::kJointMatrix) {
      fill_matrix(tensors, index, scheme, {seed, Purpose::kLinearInit, stream, 0}, out);
    } else if (tensor.role != Role::kBias || scheme != Scheme::kPyTorch) {
      std::fill_n(out, count, tensor.role == Role::kOnes ? 1.0F : 0.0F);
    }
  }
}

}  // namespace oe
