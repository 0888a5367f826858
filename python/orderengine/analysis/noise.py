"""How much the gradient varies from example to example."""

from __future__ import annotations

from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from .. import _convert, orders
from .._convert import Array
from .._data import Dataset
from .._network import AnyNetwork
from .._optimizers import Adam
from .._queries import gradient
from .._train import train
from .dropout import without_dropout
from .scoring import require_scored, scored_counts
from .shelf import AnyBook, as_book
from .sums import dot


def fisher(net: AnyNetwork, weights: ArrayLike, data: AnyBook, *, threads: int | None = None) -> Array:
    """`(runs, P)`: the diagonal of the empirical Fisher, the mean over the examples of the squared gradient.

    A sequence's loss is the mean over its scored positions, and one with none is left out. Nothing is dropped out.
    """
    data = as_book(data, "data")
    require_scored(net, data, "data")
    rows = _convert.matrix(weights, "weights", "P")
    dtype = np.float64 if rows.dtype == np.float64 else np.float32
    # At a rate of zero, and with a beta that hardly forgets, Adam's second moment adds up the squares.
    share = 2.0**-53 if dtype is np.float64 else 2.0**-30
    state = train(
        without_dropout(net),
        data,
        orders.sequential(len(data)),
        init=rows,
        optimizer=Adam(0, (0, 1 - share)),
        dtype=dtype,
        threads=threads,
    ).state
    assert state.second_moment is not None
    return state.second_moment / (share * int(np.count_nonzero(scored_counts(net, data))))


def noise_scale(net: AnyNetwork, weights: ArrayLike, data: AnyBook, *, threads: int | None = None) -> Array:
    """`(runs,)`: the simple gradient noise scale tr(covariance) / |G|^2 over `data` (McCandlish et al. 2018).

    It estimates the critical batch size, beyond which larger batches hardly save steps. That counts examples. As in a
    step, a sequence weighs by its scored positions: its deviation from G is multiplied by their number over their mean.
    """
    data = as_book(data, "data")
    require_scored(net, data, "data")
    mean, counts = gradient(net, weights, data, threads=threads), scored_counts(net, data)

    def mean_square(part: Dataset) -> Array:
        # Run by run, since NumPy may cut a matrix's rows where its buffer ends.
        return np.array([row.sum(dtype=np.float64) for row in fisher(net, weights, part, threads=threads)])

    with np.errstate(divide="ignore", invalid="ignore"):
        if counts.min() == counts.max():
            return np.asarray(mean_square(data) / dot(mean, mean) - 1)
        variance = np.zeros(len(mean))
        for count in np.unique(counts[counts > 0]):
            alike = Dataset(data.x[counts == count], data.y[counts == count])
            own_mean = gradient(net, weights, alike, threads=threads)
            deviation = mean_square(alike) - 2 * dot(own_mean, mean) + dot(mean, mean)
            variance += len(alike) / len(data) * (count / counts.mean()) ** 2 * deviation
        return np.asarray(variance / dot(mean, mean))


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
