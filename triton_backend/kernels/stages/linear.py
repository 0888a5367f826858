"""A linear operation, or a tied head, whose matrix is the embedding's table."""

import triton
import triton.language as tl

from ..functions import activate, multiply_add
from .moves import learn
from .tiles import Arrays, load, place_of, read, write


@triton.jit
def forward(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> None:
    """z[r, o] = b[o] + sum_i h[r, i] W[o, i];  the next h = f(z)"""
    r, o = place_of(tile, S)
    z = tl.zeros((S.tile_rows, S.tile_columns), tl.float32)
    for start in range(0, S.before.width, S.tile_depth):
        i = start + tl.arange(0, S.tile_depth)
        matrix = load(A.weights + S.weight.offset, o, i[:, None], S.after.width, S.before.width)
        z = multiply_add(read(A, S.before.values, r, i[None, :], S.before), matrix, z, M.precision)
    if S.bias.size > 0:
        z += tl.load(A.weights + S.bias.offset + o, o < S.after.width, 0.0)
    value, slope = activate(z, S.after.activation)
    write(A, S.after.values, r, o, S.after, value)
    if M.task == "learn" and S.after.activation != "identity":
        write(A, S.after.slopes, r, o, S.after, slope)


@triton.jit
def backward(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> None:
    """the earlier d[r, i] = f'[r, i] sum_o d[r, o] W[o, i]"""
    r, i = place_of(tile, S)
    sums = tl.zeros((S.tile_rows, S.tile_columns), tl.float32)
    for start in range(0, S.after.width, S.tile_depth):
        o = start + tl.arange(0, S.tile_depth)
        matrix = load(A.weights + S.weight.offset, o[:, None], i, S.after.width, S.before.width)
        sums = multiply_add(read(A, S.after.errors, r, o[None, :], S.after), matrix, sums, M.precision)
    if S.before.activation != "identity":
        sums *= read(A, S.before.slopes, r, i, S.before)
    write(A, S.before.errors, r, i, S.before, sums)


@triton.jit
def gradient_of(
    o: tl.tensor, i: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr, BEFORE: tl.constexpr, AFTER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """sum_r d[r, o] h[r, i] for the matrix, and sum_r d[r, o] for the bias"""
    gradient = tl.zeros((S.tile_rows, S.tile_columns), tl.float32)
    bias_gradient = tl.zeros((S.tile_rows, 1), tl.float32)
    for start in range(0, AFTER.rows, S.tile_depth):
        r = start + tl.arange(0, S.tile_depth)
        errors = read(A, AFTER.errors, r[None, :], o, AFTER)
        gradient = multiply_add(errors, read(A, BEFORE.values, r[:, None], i, BEFORE), gradient, M.precision)
        bias_gradient += tl.sum(errors, 1, keep_dims=True)
    return gradient, bias_gradient


@triton.jit
def update(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr, RULE: tl.constexpr) -> None:
    """Moves W and b. A tied head leaves its W to the embedding."""
    o, i = place_of(tile, S)
    gradient, bias_gradient = gradient_of(o, i, A, M, S, S.before, S.after)
    if S.weight.size > 0:
        learn(o * S.before.width + i, (o < S.after.width) & (i < S.before.width), gradient, A, M, S.weight, RULE)
    if S.bias.size > 0:
        is_mine = o < tl.where(tile % S.tiles_across == 0, S.after.width, 0)  # the first tile of each row has it
        learn(o, is_mine, bias_gradient, A, M, S.bias, RULE)
