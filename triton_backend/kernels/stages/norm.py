"""Layer norm of each row, n = (h - mean) s with s = 1 / sqrt(variance + eps). RMS norm takes the means as 0.

A tile has whole rows, and each row keeps its mean and its s.
"""

import triton
import triton.language as tl

from .moves import learn
from .tiles import Arrays, place_of, read, write


@triton.jit
def _normalised(r: tl.tensor, k: tl.tensor, A: Arrays, S: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """n and s, from what the forward pass kept"""
    kept, exists = A.signals + S.kept + 2 * r, r < S.after.rows
    s = tl.load(kept + 1, exists, 0.0)
    return (read(A, S.before.values, r, k, S.before) - tl.load(kept, exists, 0.0)) * s, s


@triton.jit
def _scale(k: tl.tensor, A: Arrays, S: tl.constexpr) -> tl.tensor:
    return tl.load(A.weights + S.weight.offset + k, k < S.after.width, 0.0)


@triton.jit
def forward(tile: tl.tensor, A: Arrays, S: tl.constexpr) -> None:
    """the next h = n scale + bias"""
    r, columns = place_of(tile, S)
    mean, squares = tl.zeros((S.tile_rows, 1), tl.float32), tl.zeros((S.tile_rows, 1), tl.float32)
    if S.operation == "layer_norm":
        for start in range(0, S.after.width, S.tile_columns):
            mean += tl.sum(read(A, S.before.values, r, start + columns, S.before), 1, keep_dims=True)
        mean /= S.after.width
    for start in range(0, S.after.width, S.tile_columns):
        k = start + columns
        centred = tl.where(k < S.after.width, read(A, S.before.values, r, k, S.before) - mean, 0.0)
        squares += tl.sum(centred * centred, 1, keep_dims=True)
    s = 1 / tl.sqrt(squares / S.after.width + S.eps)
    tl.store(A.signals + S.kept + 2 * r, mean, r < S.after.rows)
    tl.store(A.signals + S.kept + 2 * r + 1, s, r < S.after.rows)
    for start in range(0, S.after.width, S.tile_columns):
        k = start + columns
        h = (read(A, S.before.values, r, k, S.before) - mean) * s * _scale(k, A, S)
        if S.bias.size > 0:
            h += tl.load(A.weights + S.bias.offset + k, k < S.after.width, 0.0)
        write(A, S.after.values, r, k, S.after, h)


@triton.jit
def backward(tile: tl.tensor, A: Arrays, S: tl.constexpr) -> None:
    """With g = d scale, the earlier d = (g - mean(g) - n mean(g n)) s"""
    r, columns = place_of(tile, S)
    sum_g, sum_gn = tl.zeros((S.tile_rows, 1), tl.float32), tl.zeros((S.tile_rows, 1), tl.float32)
    for start in range(0, S.after.width, S.tile_columns):
        k = start + columns
        g = read(A, S.after.errors, r, k, S.after) * _scale(k, A, S)
        sum_gn += tl.sum(g * _normalised(r, k, A, S)[0], 1, keep_dims=True)
        if S.operation == "layer_norm":
            sum_g += tl.sum(g, 1, keep_dims=True)
    for start in range(0, S.after.width, S.tile_columns):
        k = start + columns
        g = read(A, S.after.errors, r, k, S.after) * _scale(k, A, S)
        n, s = _normalised(r, k, A, S)
        write(A, S.before.errors, r, k, S.before, (g - (sum_g + n * sum_gn) / S.after.width) * s)


@triton.jit
def update(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr, RULE: tl.constexpr) -> None:
    """Moves scale[k] by sum_r d n, and bias[k] by sum_r d."""
    rows, k = place_of(tile, S)
    by_scale, by_bias = tl.zeros((1, S.tile_columns), tl.float32), tl.zeros((1, S.tile_columns), tl.float32)
    for start in range(0, S.after.rows, S.tile_rows):
        d = read(A, S.after.errors, start + rows, k, S.after)
        by_scale += tl.sum(d * _normalised(start + rows, k, A, S)[0], 0, keep_dims=True)
        by_bias += tl.sum(d, 0, keep_dims=True)
    learn(k, k < S.after.width, by_scale, A, M, S.weight, RULE)
    if S.bias.size > 0:
        learn(k, k < S.after.width, by_bias, A, M, S.bias, RULE)
