"""Numbers of a recipe, of which each run may have its own."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _convert
from ._convert import Array

PerRun: TypeAlias = float | Array


def frozen_floats(value: ArrayLike, name: str) -> Array:
    return _convert.frozen(_convert.floats(_convert.numbers(value, name), _convert.FLOAT64, name), name)


def per_run(value: ArrayLike, name: str, *, counts: bool = False) -> PerRun:
    """A number or a read-only vector. With `counts`, integers stay so."""
    # The usual case, which through an array would be a fifth of a short call's time.
    if isinstance(value, int | float) and not counts and abs(value) < 2**53:
        return float(value)
    array = _convert.numbers(value, name, booleans=not counts)
    if array.ndim > 1:
        raise ValueError(f"{name} has shape {array.shape}, but must be one number or one number a run")
    array = _convert.frozen(array, name) if counts and array.dtype.kind != "f" else frozen_floats(array, name)
    return array if array.ndim else array.item()


def optional(value: ArrayLike | None, name: str, *, counts: bool = False) -> PerRun | None:
    return None if value is None else per_run(value, name, counts=counts)


def vector(values: PerRun, length: int | None = None) -> Array:
    """As the engine reads them. `length` repeats the values of an axis, so that those of a grid can be checked."""
    array = np.ascontiguousarray(values, np.float64)
    return np.resize(array, length) if length and len(array) > 1 else array


def optional_vector(value: ArrayLike | None, name: str) -> Array | None:
    return None if value is None else vector(per_run(value, name))
