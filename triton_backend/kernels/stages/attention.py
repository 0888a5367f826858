"""Self-attention between its two linear operations, with no matrix of scores in memory (Dao et al. 2022).

A tile is a stretch of positions of one head of one example. With j over the keys that query i sees, and m the mask:

    s_ij = q_i . k_j / sqrt(head size);  p_ij = exp(s_ij - l_i), where l_i = log sum_j exp(s_ij) is kept
    y_i = sum_j p_ij m_ij v_j;  ds_ij = p_ij (m_ij dy_i . v_j - dy_i . y_i) / sqrt(head size)
    dq_i = sum_j ds_ij k_j;  dk_j = sum_i ds_ij q_i;  dv_j = sum_i p_ij m_ij dy_i
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ..functions import multiply_add
from .masks import dropped
from .tiles import Arrays


class Head(NamedTuple):
    example: tl.tensor
    number: tl.tensor
    first: tl.tensor  # the tile's first position


@triton.jit
def _head_of(tile: tl.tensor, S: tl.constexpr) -> Head:
    whole = tile // S.tiles_across
    return Head(whole // S.heads, whole % S.heads, tile % S.tiles_across * S.tile_rows)


@triton.jit
def _places(
    positions: tl.tensor, head: Head, M: tl.constexpr, S: tl.constexpr, U: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The head's (positions, head size) in the first third or the whole of U's arrays, and which exist"""
    unit = tl.arange(0, S.tile_columns)[None, :]
    rows = head.example * M.context + positions[:, None]
    return rows * U.width + head.number * S.head_size + unit, (positions[:, None] < M.context) & (unit < S.head_size)


@triton.jit
def _part(
    PART: tl.constexpr, positions: tl.tensor, head: Head, A: Arrays, M: tl.constexpr, S: tl.constexpr
) -> tl.tensor:
    """q, k or v"""
    places, exists = _places(positions, head, M, S, S.before)
    return tl.load(A.signals + S.before.values + PART * S.after.width + places, exists, 0.0)


@triton.jit
def _kept(i: tl.tensor, head: Head, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> tl.tensor:
    return A.signals + S.kept + (head.example * S.heads + head.number) * M.context + i[:, None]


@triton.jit
def _scores(q: tl.tensor, k: tl.tensor, i: tl.tensor, j: tl.tensor, M: tl.constexpr, S: tl.constexpr) -> tl.tensor:
    """s, or -inf for a key that isn't seen"""
    s = multiply_add(q, tl.trans(k), tl.zeros((S.tile_rows, S.tile_rows), tl.float32), M.precision) * S.score_scale
    sees = (j[None, :] < M.context) & (j[None, :] <= i[:, None] + (0 if S.causal else M.context))
    return tl.where(sees, s, -float("inf"))


@triton.jit
def _masked(
    values: tl.tensor, i: tl.tensor, j: tl.tensor, head: Head, A: Arrays, M: tl.constexpr, S: tl.constexpr
) -> tl.tensor:
    unit = (head.number * M.context + i[:, None]) * M.context + j[None, :]
    return dropped(values, head.example + tl.zeros((1, 1), tl.int32), unit, A, S)


@triton.jit
def forward(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> None:
    head = _head_of(tile, S)
    i = head.first + tl.arange(0, S.tile_rows)
    q = _part(0, i, head, A, M, S)
    y, total = tl.zeros((S.tile_rows, S.tile_columns), tl.float32), tl.zeros((S.tile_rows, 1), tl.float32)
    top = total - float("inf")
    for start in range(0, head.first + 1 if S.causal else M.context, S.tile_rows):
        j = start + tl.arange(0, S.tile_rows)
        s = _scores(q, _part(1, j, head, A, M, S), i, j, M, S)
        new_top = tl.maximum(top, tl.max(s, 1, keep_dims=True))
        terms, shrink, top = tl.exp(s - new_top), tl.exp(top - new_top), new_top
        total = total * shrink + tl.sum(terms, 1, keep_dims=True)
        y = multiply_add(_masked(terms, i, j, head, A, M, S), _part(2, j, head, A, M, S), y * shrink, M.precision)
    places, exists = _places(i, head, M, S, S.after)
    tl.store(A.signals + S.after.values + places, y / total, exists)
    tl.store(_kept(i, head, A, M, S), top + tl.log(total), i[:, None] < M.context)


@triton.jit
def _pass_back(
    i: tl.tensor, j: tl.tensor, head: Head, A: Arrays, M: tl.constexpr, S: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """ds, p m, q, k and dy"""
    q, k, v = _part(0, i, head, A, M, S), _part(1, j, head, A, M, S), _part(2, j, head, A, M, S)
    places, exists = _places(i, head, M, S, S.after)
    dy = tl.load(A.signals + S.after.errors + places, exists, 0.0)
    expected = tl.sum(dy * tl.load(A.signals + S.after.values + places, exists, 0.0), 1, keep_dims=True)
    p = tl.exp(_scores(q, k, i, j, M, S) - tl.load(_kept(i, head, A, M, S), i[:, None] < M.context, 0.0))
    dp = multiply_add(dy, tl.trans(v), tl.zeros((S.tile_rows, S.tile_rows), tl.float32), M.precision)
    weighted = _masked(p, i, j, head, A, M, S)
    return (weighted * dp - p * expected) * S.score_scale, weighted, q, k, dy


@triton.jit
def backward(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> None:
    """dq, dk and dv of the tile's own positions"""
    head = _head_of(tile, S)
    own = head.first + tl.arange(0, S.tile_rows)
    places, exists = _places(own, head, M, S, S.before)
    errors = A.signals + S.before.errors + places
    dq = tl.zeros((S.tile_rows, S.tile_columns), tl.float32)
    for start in range(0, head.first + 1 if S.causal else M.context, S.tile_rows):
        parts = _pass_back(own, start + tl.arange(0, S.tile_rows), head, A, M, S)
        dq = multiply_add(parts[0], parts[3], dq, M.precision)
    tl.store(errors, dq, exists)
    dk, dv = tl.zeros_like(dq), tl.zeros_like(dq)
    for start in range(head.first if S.causal else 0, M.context, S.tile_rows):
        ds, weighted, q, _, dy = _pass_back(start + tl.arange(0, S.tile_rows), own, head, A, M, S)
        dk = multiply_add(tl.trans(ds), q, dk, M.precision)
        dv = multiply_add(tl.trans(weighted), dy, dv, M.precision)
    tl.store(errors + S.after.width, dk, exists)
    tl.store(errors + 2 * S.after.width, dv, exists)
