"""Activations, and the matrix product at each precision."""

import triton
import triton.language as tl

# The interpreter multiplies in float32 whatever it is asked, so there the factors are rounded by hand.
IS_INTERPRETED = tl.constexpr(bool(triton.knobs.runtime.interpret))


@triton.jit
def sigmoid(z: tl.tensor) -> tl.tensor:
    """1 / (1 + e^-z), with no overflow"""
    small = tl.exp(-tl.abs(z))
    return tl.where(z < 0, small, 1.0) / (1 + small)


@triton.jit
def tanh(z: tl.tensor) -> tl.tensor:
    """2 sigmoid(2z) - 1, or near zero, where that cancels, z - z^3/3 + 2z^5/15 - 17z^7/315"""
    square = z * z
    series = z * (1 + square * (-1 / 3 + square * (2 / 15 - square * (17 / 315))))
    return tl.where(square < 0.04, series, 2 * sigmoid(2 * z) - 1)


@triton.jit
def activate(z: tl.tensor, NAME: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """f(z) and f'(z). An infinite z gives NaN even where f is bounded, so that the next loss shows it."""
    if NAME == "relu":
        value, slope = tl.where(z > 0, z, 0.0), tl.where(z > 0, 1.0, 0.0)
    elif NAME == "tanh":
        value = tanh(z)
        slope = 1 - value * value
    elif NAME == "gelu_tanh":  # z sigmoid(2u), with u = sqrt(2 / pi) (z + 0.044715 z^3)
        square = tl.minimum(z * z, 1e4)
        gate = sigmoid(1.5957691216057308 * z * (1 + 0.044715 * square))
        value = z * gate
        slope = gate + value * (1 - gate) * 1.5957691216057308 * (1 + 3 * 0.044715 * square)
    elif NAME == "sigmoid":
        value = sigmoid(z)
        slope = value * (1 - value)
    elif NAME == "gelu":
        gate = 0.5 + 0.5 * tl.erf(z * 0.7071067811865476)
        value, slope = z * gate, gate + z * 0.3989422804014327 * tl.exp(-0.5 * tl.minimum(z * z, 1e4))
    elif NAME == "silu":
        gate = sigmoid(z)
        value = z * gate
        slope = gate + value * (1 - gate)
    elif NAME == "leaky_relu":
        slope = tl.where(z > 0, 1.0, 0.01)
        value = z * slope
    elif NAME == "square":
        value, slope = z * z, 2 * z
    else:
        tl.static_assert(NAME == "identity", "the triton back end lacks this activation")
        value, slope = z, tl.full(z.shape, 1.0, tl.float32)
    return value + 0 * z, slope


@triton.jit
def narrowed(x: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    """x as a tensor core sees it: cut to 10 bits of fraction for tf32, or rounded to 7 for bf16"""
    bits = x.to(tl.uint32, bitcast=True)
    if PRECISION == "tf32":
        bits = bits >> 13 << 13
    elif PRECISION == "bf16":
        bits = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16
    return bits.to(tl.float32, bitcast=True)


@triton.jit
def multiply_add(left: tl.tensor, right: tl.tensor, sums: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    """sums + left @ right, with the sums in float32"""
    if IS_INTERPRETED:
        sums = tl.dot(narrowed(left, PRECISION), narrowed(right, PRECISION), sums)
    elif PRECISION == "bf16":
        sums = tl.dot(left.to(tl.bfloat16), right.to(tl.bfloat16), sums)
    else:
        sums = tl.dot(left, right, sums, input_precision=PRECISION)
    return sums
