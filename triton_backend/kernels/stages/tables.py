"""The inputs: features, or an embedding's rows and learned positions. Row r is example r // context."""

import triton
import triton.language as tl

from ..functions import multiply_add
from .linear import gradient_of
from .moves import learn
from .tiles import Arrays, load, place_of, read, write


@triton.jit
def gather(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> None:
    """h[e, i] = x[slots[e], i]"""
    e, i = place_of(tile, S)
    example = tl.load(A.slots + e, e < M.batch, -1)
    features = tl.load(A.x + example * A.x_stride + i, (example >= 0) & (i < S.after.width), 0.0)
    write(A, S.after.values, e, i, S.after, features)


@triton.jit
def _token_of(r: tl.tensor, A: Arrays, M: tl.constexpr) -> tl.tensor:
    """-1 in an empty slot"""
    example = tl.load(A.slots + r // M.context, r < M.batch * M.context, -1)
    return tl.load(A.x + example * A.x_stride + r % M.context, example >= 0, -1)


@triton.jit
def embed(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> None:
    """h[r, k] = table[token[r], k]"""
    r, k = place_of(tile, S)
    token = _token_of(r, A, M)
    entries = token * S.after.width + k
    exists = (token >= 0) & (token < M.vocabulary) & (k < S.after.width)
    write(A, S.after.values, r, k, S.after, tl.load(A.weights + S.weight.offset + entries, exists, 0.0))


@triton.jit
def update_embedding(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr, RULE: tl.constexpr) -> None:
    """Moves table[v, k] by sum_r (token[r] == v) d[r, k], and by the gradient of each tied head.

    As a product, it needs no atomics.
    """
    v, k = place_of(tile, S)
    gradient = tl.zeros((S.tile_rows, S.tile_columns), tl.float32)
    for start in range(0, S.after.rows, S.tile_depth):
        r = start + tl.arange(0, S.tile_depth)
        is_token = tl.where(_token_of(r, A, M)[None, :] == v, 1.0, 0.0)
        gradient = multiply_add(is_token, read(A, S.after.errors, r[:, None], k, S.after), gradient, M.precision)
    for index in tl.static_range(S.head_count):
        gradient += gradient_of(v, k, A, M, S, S.tied_heads[index][0], S.tied_heads[index][1])[0]
    learn(v * S.after.width + k, (v < M.vocabulary) & (k < S.after.width), gradient, A, M, S.weight, RULE)


@triton.jit
def add_positions(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> None:
    """the next h[r, k] = h[r, k] + table[r % context, k]"""
    r, k = place_of(tile, S)
    learned = load(A.weights + S.weight.offset, r % M.context, k, M.context, S.after.width)
    write(A, S.after.values, r, k, S.after, read(A, S.before.values, r, k, S.before) + learned)


@triton.jit
def update_positions(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr, RULE: tl.constexpr) -> None:
    """Moves table[p, k] by sum_e d[e context + p, k]."""
    p, k = place_of(tile, S)
    gradient = tl.zeros((S.tile_rows, S.tile_columns), tl.float32)
    for e in range(M.batch):
        gradient += load(A.signals + S.after.errors + e * M.context * S.after.width, p, k, M.context, S.after.width)
    learn(p * S.after.width + k, (p < M.context) & (k < S.after.width), gradient, A, M, S.weight, RULE)
