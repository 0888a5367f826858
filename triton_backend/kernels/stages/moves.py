"""What becomes of a tile of the gradient: an update at once, or under clipping one after all of it is known."""

import triton
import triton.language as tl

from ..rules import Numbers
from .tiles import Arrays, place_of


@triton.jit
def move(
    places: tl.tensor,
    exists: tl.tensor,
    gradient: tl.tensor,
    A: Arrays,
    M: tl.constexpr,
    T: tl.constexpr,
    RULE: tl.constexpr,
) -> None:
    """(w, m, v)[places] = RULE(w, gradient, m, v, this step's numbers for the tensor T)"""
    lr, decay = tl.load(A.numbers + 1), tl.load(A.numbers + 2)
    if M.has_scales:
        lr_scale = tl.load(A.signals + T.scales)
        lr, decay, exists = (
            lr * lr_scale,
            decay * tl.load(A.signals + T.scales + 1),
            tl.where(exists, lr_scale, 0.0) != 0,
        )
    settings = Numbers(
        lr,
        decay,
        tl.load(A.numbers + 3),
        tl.load(A.numbers + 4),
        tl.load(A.numbers + 5),
        tl.load(A.numbers + 6),
        tl.load(A.numbers + 7),
    )
    weight = tl.load(A.weights + places, exists, 0.0)
    first, second = tl.zeros(gradient.shape, tl.float32), tl.zeros(gradient.shape, tl.float32)
    if M.moments >= 1:
        first = tl.load(A.firsts + places, exists, 0.0)
    if M.moments >= 2:
        second = tl.load(A.seconds + places, exists, 0.0)
    if M.moments == 3:
        third = tl.load(A.thirds + places, exists, 0.0)
        weight, first, second, third = RULE(weight, gradient, first, second, third, settings)
        tl.store(A.thirds + places, third, exists)
    else:
        weight, first, second = RULE(weight, gradient, first, second, settings)
    tl.store(A.weights + places, weight, exists)
    if M.moments >= 1:
        tl.store(A.firsts + places, first, exists)
    if M.moments >= 2:
        tl.store(A.seconds + places, second, exists)


@triton.jit
def learn(
    entries: tl.tensor,
    exists: tl.tensor,
    gradient: tl.tensor,
    A: Arrays,
    M: tl.constexpr,
    T: tl.constexpr,
    RULE: tl.constexpr,
) -> None:
    """Takes the gradient of some entries of the tensor T."""
    if M.gradient < 0:
        move(T.offset + entries, exists, gradient, A, M, T, RULE)
    else:
        if M.has_scales:
            gradient = tl.where(tl.load(A.signals + T.scales) != 0, gradient, 0.0)
        tl.store(A.signals + M.gradient + T.offset + entries, gradient, exists)


@triton.jit
def _entries_of(tile: tl.tensor, S: tl.constexpr) -> tl.tensor:
    rows, columns = place_of(tile, S)
    return rows * S.tile_columns + columns


@triton.jit
def square(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> None:
    """squares[tile] = the sum of g^2 over a stretch of the whole gradient"""
    entries = _entries_of(tile, S)
    gradient = tl.load(A.signals + M.gradient + entries, entries < M.params, 0.0)
    tl.store(A.signals + M.squares + tile, tl.sum(gradient * gradient))


@triton.jit
def move_clipped(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr, RULE: tl.constexpr) -> None:
    """Moves a tensor by g min(1, clip_norm / (|g| + 1e-6))."""
    squares = tl.zeros((S.tile_columns,), tl.float32)
    for start in range(0, M.square_tiles, S.tile_columns):
        tiles = start + tl.arange(0, S.tile_columns)
        squares += tl.load(A.signals + M.squares + tiles, tiles < M.square_tiles, 0.0)
    norm, clip_norm = tl.sqrt(tl.sum(squares)) + 1e-6, tl.load(A.signals + M.clip_norm)
    entries = _entries_of(tile, S)
    exists = entries < S.weight.size
    gradient = tl.load(A.signals + M.gradient + S.weight.offset + entries, exists, 0.0)
    gradient *= tl.where(clip_norm >= norm, 1.0, clip_norm / norm)
    move(S.weight.offset + entries, exists, gradient, A, M, S.weight, RULE)
