"""Dropout's masks, which are those of the other back ends. docs/same-bits.md states the stream."""

import triton
import triton.language as tl

from .tiles import Arrays


@triton.jit
def _key_of(slot: tl.tensor, A: Arrays, LAYER: tl.constexpr) -> tl.tensor:
    """The first word of Philox4x64-10 for the key (seed, 5) and the counter (slot, step, layer, 0)"""
    a = slot.to(tl.uint64)
    d = tl.zeros_like(a)
    b, c = d + tl.load(A.counters).to(tl.uint64), d + LAYER
    key0, key1 = d + tl.load(A.seeds).to(tl.uint64, bitcast=True), d + 5
    factor0, factor1 = d + 0xD2E7470EE14C6C93, d + 0xCA5A826395121157
    for _ in tl.static_range(10):
        a, b, c, d = tl.umulhi(factor1, c) ^ b ^ key0, factor1 * c, tl.umulhi(factor0, a) ^ d ^ key1, factor0 * a
        key0, key1 = key0 + 0x9E3779B97F4A7C15, key1 + 0xBB67AE8584CAA73B
    return a


@triton.jit
def dropped(values: tl.tensor, slot: tl.tensor, unit: tl.tensor, A: Arrays, S: tl.constexpr) -> tl.tensor:
    """values times 0 or 1 / (1 - p)"""
    if S.dropped_draws > 0:
        key = _key_of(slot, A, S.layer)
        x = (key.to(tl.uint32) + unit.to(tl.uint32)) * 0x9E3779B1
        x = (x ^ x >> 16 ^ (key >> 32).to(tl.uint32)) * 0x85EBCA77
        x = (x ^ x >> 15) * 0xC2B2AE3D
        values *= tl.where(x >> 8 < S.dropped_draws, 0.0, S.kept_scale)
    return values
