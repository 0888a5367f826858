"""Lengths and angles along the last axis, in float64. A diverged run gives NaN."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._convert import Array
from .sums import dot


def length(vectors: ArrayLike) -> Array:
    return np.asarray(np.sqrt(dot(vectors, vectors)))


def distance(first: ArrayLike, second: ArrayLike) -> Array:
    return length(np.subtract(first, second, dtype=np.float64))


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Array:
    """Zero over zero is zero: nothing moved, so nothing differs."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(numerator, 0) & np.equal(denominator, 0), 0, np.divide(numerator, denominator))


def cosine(first: ArrayLike, second: ArrayLike) -> Array:
    return ratio(dot(first, second), length(first) * length(second))
