"""Checks arrays that are about to broadcast, so that a wrong shape is an error and never another answer."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _convert
from .._convert import Array
from .._network import AnyNetwork, network_handle


def run_weights(net: AnyNetwork, **given: ArrayLike) -> list[Array]:
    """Each argument as `(runs, P)`, or as one row that serves all runs."""
    network_handle(net)
    matrices = {name: _convert.matrix(value, name, "P") for name, value in given.items()}
    most = max(matrices, key=lambda name: len(matrices[name]))
    for name, rows in matrices.items():
        if rows.shape[1] != net.n_params:
            raise ValueError(f"{name} has shape {rows.shape}, but the network has {net.n_params} weights")
        if len(rows) not in (1, len(matrices[most])):
            raise ValueError(f"{name} has {len(rows)} runs, but {most} has {len(matrices[most])}")
    return list(matrices.values())


def one_number(value: Any, name: str) -> Any:
    """Python's and NumPy's scalars stay as they are, since their type sets the precision of the arithmetic."""
    array = _convert.numbers(value, name)
    if array.size != 1:
        raise ValueError(f"{name} has shape {array.shape}, but must be one number")
    return value if np.isscalar(value) else array.ravel()[0]


def one_for_each(value: ArrayLike, name: str, count: int, thing: str) -> Array:
    """`(count,)`, from one number, or from a vector or a column of them."""
    array = _convert.numbers(value, name)
    if array.size != 1 and array.shape not in ((count,), (count, 1)):
        raise ValueError(f"{name} has shape {array.shape}, but must be one number or one for each of {count} {thing}")
    return np.broadcast_to(array.ravel(), count)
