"""Sums whose order is fixed, so that a run's figures have the same bits alone and among others.

NumPy's reductions choose their order by shape and layout, and BLAS by the CPU and its threads too.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._convert import Array

_BLOCK = 8192  # terms
_AT_ONCE = 1 << 15  # products, so that they stay in the cache


def total(values: Array, axis: int, dtype: DTypeLike | None = None) -> Array:
    """The sum along a short axis, such as the books, in rising order."""
    parts = np.moveaxis(values, axis, 0)
    result = np.zeros(parts.shape[1:], dtype or values.dtype)
    for part in parts:
        result += part
    return result


def average(values: Array, axis: int) -> Array:
    return np.asarray(total(values, axis) / values.shape[axis])


@functools.lru_cache(16)
def _chains(terms: int) -> Array:
    """`(links, 2)`: a block's even and its odd terms are added apart, each whole group of eight from its far end.

    Trained weights depend on this order, through the adasum merge. An odd count ends in a term that doesn't exist.
    """
    links = np.arange(terms + terms % 2).reshape(-1, 2)
    grouped = links[: terms // 8 * 4].reshape(-1, 4, 2)
    return np.concatenate([grouped[:, ::-1].reshape(-1, 2), links[terms // 8 * 4 :]])


def dot(first: ArrayLike, second: ArrayLike) -> Array:
    """Inner products along the last axis, in float64. The other axes broadcast, and are never expanded whole."""
    first, second = np.broadcast_arrays(first, second)
    *shape, terms = first.shape
    result = np.zeros(math.prod(shape))
    at_once = _AT_ONCE // max(1, min(terms, _BLOCK))
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        for row in range(0, len(result), at_once):
            sums = result[row : row + at_once]
            rows = np.unravel_index(row + np.arange(len(sums)), shape) if shape else ()
            for term in range(0, terms, _BLOCK):
                block: tuple[Any, ...] = (*rows, slice(term, term + _BLOCK))
                sums += _block_dot(first[block].reshape(len(sums), -1), second[block].reshape(len(sums), -1))
    return result.reshape(shape)


def _block_dot(first: Array, second: Array) -> Array:
    rows, terms = first.shape
    products = np.zeros((rows, terms + terms % 2))
    np.multiply(first, second, out=products[:, :terms], dtype=np.float64)
    # A complex sum runs both chains at once, and a cumulative one has no choice of order.
    ends = products.view(np.complex128).take(_chains(terms)[:, 0] // 2, axis=1).cumsum(axis=1)[:, -1]
    return np.asarray(ends.real + ends.imag)


def dot_table(rows: Array, others: Array) -> Array:
    """`dot(rows[:, np.newaxis], others)`, which this way is faster for many short rows."""
    result = np.zeros((len(rows), len(others)))
    products, by_term = np.empty_like(result), np.ascontiguousarray(others.T, np.float64)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        for first in range(0, len(by_term), _BLOCK):
            sums = np.zeros((2, *result.shape))
            for term in first + _chains(min(len(by_term) - first, _BLOCK)).ravel():
                if term < len(by_term):  # a column times a row adds nothing up, so BLAS may do it
                    sums[term % 2] += np.dot(rows[:, term : term + 1], by_term[term : term + 1], out=products)
            result += np.add(sums[0], sums[1], out=products)
    return result


def exact_product(rows: Array, others: Array) -> Array:
    """`rows @ others.T` at the speed of BLAS, to about 40 bits of each row's largest entry.

    Each row is split into two vectors of integers so small that no sum of their products is rounded, in any order.
    """
    bits = (53 - rows.shape[1].bit_length()) // 2

    def split(matrix: Array) -> tuple[Array, Array, Array]:
        exponents = np.frexp(np.abs(matrix).max(axis=1, keepdims=True))[1] - bits
        scaled = np.ldexp(matrix.astype(np.float64), -exponents)
        high = np.rint(scaled)
        return high, np.rint((scaled - high) * 2**bits), exponents

    (high, low, exponents), (other_high, other_low, other_exponents) = split(rows), split(others)
    smaller = high @ other_low.T + low @ other_high.T + low @ other_low.T / 2**bits
    return np.asarray(np.ldexp(high @ other_high.T + smaller / 2**bits, exponents + other_exponents.T))
