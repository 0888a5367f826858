"""Tools for many trained runs."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .. import _convert, _native, nn
from .._convert import Array
from .._layered import Network
from .._network import AnyNetwork
from .._queries import evaluate
from .arguments import run_weights
from .scoring import require_scored
from .shelf import AnyBook, as_book
from .sums import exact_product

if TYPE_CHECKING:
    import xarray

_MOST_SWEEPS = 100


def pairwise_distances(weights: ArrayLike, *, memory: int = 1 << 28) -> Array:
    """`(runs, runs)` Euclidean distances, in about `memory` bytes beside the result. `weights` may be a memory map.

    Each comes from the differences themselves: a Gram matrix would lose the small distances that matter here.
    """
    from scipy.spatial.distance import cdist  # noqa: PLC0415

    rows = _convert.matrix(weights, "weights", "P")
    _native.check_memory(8 * len(rows) ** 2, "the distances")
    memory = _convert.integer(memory, "memory", 1)
    size = max(1, min(memory // (32 * max(rows.shape[1], 1)), int((memory / 16) ** 0.5)))
    result = np.empty((len(rows), len(rows)))
    for first in range(0, len(rows), size):
        mine = rows[first : first + size].astype(np.float64)
        for other in range(first, len(rows), size):
            block = cdist(mine, rows[other : other + size].astype(np.float64))
            result[first : first + size, other : other + size] = block
            result[other : other + size, first : first + size] = block.T
    return result


def align(net: AnyNetwork, weights: ArrayLike, to: ArrayLike) -> Array:
    """`(runs, P)`: the same networks, with their hidden units reordered to lie as near to `to` as can be found.

    This is weight matching (Ainsworth et al. 2023): each layer's assignment is solved in turn until none changes.
    It takes a chain of linear layers, activations and dropout, which may begin with a flattened embedding.
    """
    rows, targets = np.broadcast_arrays(*run_weights(net, weights=weights, to=to))
    aligned, neighbours = rows.copy(), list(itertools.pairwise(_linear_chain(net)))
    for row, target in zip(aligned, targets, strict=True):
        if not (np.isfinite(row).all() and np.isfinite(target).all()):
            continue
        for _ in range(_MOST_SWEEPS):
            changes = [_match_units(net.unflatten(row), net.unflatten(target), *pair) for pair in neighbours]
            if not any(changes):
                break
    return aligned


def _linear_chain(net: AnyNetwork) -> list[str]:
    """The names of the linear layers, if the units between each and the next can be reordered freely."""
    layers = net.layers if isinstance(net, Network) else ()
    for place, layer in enumerate(layers):
        reads_tokens = isinstance(layer, nn.Embedding) or (isinstance(layer, nn.Flatten) and place == 1)
        if not reads_tokens and not isinstance(layer, (nn.Linear, nn.Activation, nn.Dropout)):
            raise ValueError(
                f"align matches the units of a chain of linear layers, but layers[{place}] of this "
                f"{type(net).__name__} is {type(layer).__name__}; runs from the same starting weights need no aligning"
            )
    matrices = [name.removesuffix(".weight") for name, shape in net.shapes.items() if len(shape) == 2]
    return matrices[1:] if net._shape.vocabulary else matrices


def _match_units(ours: dict[str, Array], theirs: dict[str, Array], layer: str, next_layer: str) -> bool:
    from scipy.optimize import linear_sum_assignment  # noqa: PLC0415

    def by_unit(named: dict[str, Array]) -> list[Array]:
        bias = named.get(f"{layer}.bias")
        return [
            named[f"{layer}.weight"],
            named[f"{next_layer}.weight"].T,
            *([] if bias is None else [bias[:, np.newaxis]]),
        ]

    likeness = exact_product(np.hstack(by_unit(theirs)), np.hstack(by_unit(ours)))
    places, units = linear_sum_assignment(likeness, maximize=True)
    if likeness[places, units].sum() <= np.trace(likeness):
        return False
    for view in by_unit(ours):
        view[:] = view[units]
    return True


def barrier(
    net: AnyNetwork, first: ArrayLike, second: ArrayLike, data: AnyBook, *, points: int = 11, aligned: bool = False
) -> xarray.Dataset:
    """The `loss` along the line between pairs of runs, and the `barrier`: its highest rise above its own chord.

    Pass `aligned=True` for runs from different starting weights, whose units are in different orders.
    """
    import xarray  # noqa: PLC0415

    start, end = run_weights(net, first=first, second=second)
    end, data = align(net, end, start) if aligned else end, as_book(data, "data")
    require_scored(net, data, "data")
    fractions = np.linspace(0, 1, _convert.integer(points, "points", 3))
    loss = np.stack(
        [evaluate(net, (1 - share) * start + share * end, data).loss for share in fractions.tolist()], axis=1
    )
    rise = loss - (np.outer(loss[:, 0], 1 - fractions) + np.outer(loss[:, -1], fractions))
    return xarray.Dataset(
        {"loss": (("run", "fraction"), loss), "barrier": ("run", rise.max(axis=1))}, {"fraction": fractions}
    )


def split_variance(values: ArrayLike) -> xarray.Dataset:
    """Splits the variance of `(inits, orders, ...)` values, summed over any later axes, into its three sources.

    These are the unbiased estimates of a two-way analysis of variance, so a small one may come out negative.
    """
    import xarray  # noqa: PLC0415

    grid = _convert.numbers(values, "values").astype(np.float64, order="C")  # the layout sets the order of sums
    if grid.ndim < 2 or min(grid.shape[:2]) < 2:
        raise ValueError(f"values has shape {grid.shape}, but must be (inits, orders, ...) with at least two of each")
    inits, orders = grid.shape[:2]
    if lost := int((~np.isfinite(grid).reshape(inits * orders, -1).all(axis=1)).sum()):
        raise ValueError(f"{lost} of the {inits * orders} runs diverged; leave out their inits or their orders")
    grid -= grid.mean(axis=(0, 1))
    by_init, by_order = grid.mean(axis=1, keepdims=True), grid.mean(axis=0, keepdims=True)
    both = np.square(grid - by_init - by_order).sum() / ((inits - 1) * (orders - 1))
    parts = np.array(
        [
            np.square(by_init).sum() / (inits - 1) - both / orders,
            np.square(by_order).sum() / (orders - 1) - both / inits,
            both,
        ]
    )
    shares = parts / parts.sum() if parts.sum() else np.zeros(3)
    return xarray.Dataset(
        {"variance": ("source", parts), "share": ("source", shares)}, {"source": ["init", "order", "both"]}
    )
