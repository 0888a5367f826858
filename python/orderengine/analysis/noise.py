"""How much the gradient varies from example to example."""

from __future__ import annotations

from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from .. import _convert, orders
from .._convert import Array
from .._network import MLP
from .._optimizers import Adam
from .._queries import gradient
from .._train import train
from .shelf import AnyBook, as_book
from .sums import dot


def fisher(net: MLP, weights: ArrayLike, data: AnyBook, *, threads: int | None = None) -> Array:
    """`(runs, P)`: the diagonal of the empirical Fisher, the mean over the examples of the squared gradient."""
    rows, data = _convert.matrix(weights, "weights", "P"), as_book(data, "data")
    dtype = np.float64 if rows.dtype == np.float64 else np.float32
    # At a rate of zero, and with a beta that hardly forgets, Adam's second moment adds up the squares.
    share = 2.0**-53 if dtype is np.float64 else 2.0**-30
    state = train(
        net,
        data,
        orders.sequential(len(data)),
        init=rows,
        optimizer=Adam(0, (0, 1 - share)),
        dtype=dtype,
        threads=threads,
    ).state
    assert state.second_moment is not None
    return state.second_moment / (share * len(data))


def noise_scale(net: MLP, weights: ArrayLike, data: AnyBook, *, threads: int | None = None) -> Array:
    """`(runs,)`: the simple gradient noise scale tr(covariance) / |G|^2 over `data` (McCandlish et al. 2018).

    It estimates the critical batch size, beyond which larger batches hardly save steps.
    """
    data = as_book(data, "data")
    mean = gradient(net, weights, data, threads=threads)
    # Run by run, since NumPy may cut a matrix's rows where its buffer ends.
    squares = np.array([row.sum(dtype=np.float64) for row in fisher(net, weights, data, threads=threads)])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(squares / dot(mean, mean) - 1)


def critical_batch_size(batch_sizes: ArrayLike, steps: ArrayLike) -> float:
    """Fits steps = fewest (1 + critical / batch size) to the steps that each batch size took to one target loss."""
    sizes, taken = (
        _convert.numbers(values, name).astype(np.float64)
        for values, name in ((batch_sizes, "batch_sizes"), (steps, "steps"))
    )
    if (
        sizes.ndim != 1
        or sizes.shape != taken.shape
        or len(set(sizes)) < 2
        or not (np.isfinite(sizes * taken) & (sizes > 0) & (taken > 0)).all()
    ):
        raise ValueError("batch_sizes and steps must be equally many positive numbers, with at least two batch sizes")
    # Least squares for fewest u + examples v = 1. In fractions the normal equations are exact, on any CPU.
    u, v = (np.array([Fraction(term) for term in 1 / column]) for column in (taken, sizes * taken))
    fewest = (v @ v) * u.sum() - (u @ v) * v.sum()
    examples = (u @ u) * v.sum() - (u @ v) * u.sum()
    return max(0.0, float(examples / fewest)) if fewest > 0 else np.inf
