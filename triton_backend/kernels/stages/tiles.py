"""What every stage builds on."""

from typing import NamedTuple

import triton
import triton.language as tl

NUMBERS = tl.constexpr(8)


class Arrays(NamedTuple):
    """With these shapes for a kernel. A stage gets the entries of its own run and step."""

    weights: tl.tensor  # (runs, params), as are the moments
    firsts: tl.tensor
    seconds: tl.tensor
    thirds: tl.tensor
    signals: tl.tensor  # (runs, M.signals)
    seeds: tl.tensor  # (runs,), for dropout
    slots: tl.tensor  # (steps, runs, batch) example numbers, or -1
    factors: tl.tensor  # (steps, runs, batch) weights of those examples
    numbers: tl.tensor  # (steps, runs, NUMBERS): 1 / the count of loss terms, or 0 to skip the step; then the rule's
    counters: tl.tensor  # (steps, runs) non-empty steps before this one
    scores: tl.tensor  # (steps, runs, M.loss_tiles, 2): summed losses and right answers
    x: tl.tensor
    y: tl.tensor
    x_stride: tl.tensor
    y_stride: tl.tensor


@triton.jit
def place_of(tile: tl.tensor, S: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The tile's row numbers, as a column, and its column numbers, as a row"""
    rows = tile // S.tiles_across * S.tile_rows + tl.arange(0, S.tile_rows)
    columns = tile % S.tiles_across * S.tile_columns + tl.arange(0, S.tile_columns)
    return rows[:, None], columns[None, :]


@triton.jit
def load(
    matrix: tl.tensor, rows: tl.tensor, columns: tl.tensor, HEIGHT: tl.constexpr, WIDTH: tl.constexpr
) -> tl.tensor:
    """matrix[rows, columns], with zeros beyond its edges"""
    return tl.load(matrix + rows * WIDTH + columns, (rows < HEIGHT) & (columns < WIDTH), 0.0)


@triton.jit
def read(A: Arrays, OFFSET: tl.constexpr, rows: tl.tensor, columns: tl.tensor, U: tl.constexpr) -> tl.tensor:
    """From one of the arrays of the units U"""
    return load(A.signals + OFFSET, rows, columns, U.rows, U.width)


@triton.jit
def write(
    A: Arrays, OFFSET: tl.constexpr, rows: tl.tensor, columns: tl.tensor, U: tl.constexpr, tile: tl.tensor
) -> None:
    """To one of the arrays of the units U, within its edges"""
    tl.store(A.signals + OFFSET + rows * U.width + columns, tile, (rows < U.rows) & (columns < U.width))
