"""Holds `influence` against real retraining."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _convert
from .._convert import Array
from .._data import Dataset
from .._influence import DataSets, influence, named_sets
from .._network import AnyNetwork
from .._queries import evaluate
from .._train import train
from ..orders import Orders, subsets
from .intervals import CONFIDENCE
from .sums import dot

if TYPE_CHECKING:
    import xarray

_RESAMPLES = 500
_FEWEST_SUBSETS = 5


def check_influence(
    net: AnyNetwork,
    data: Dataset,
    orders: Orders | ArrayLike,
    *,
    target: DataSets,
    dropped: ArrayLike = (0.01, 0.1),
    n_subsets: int = 30,
    seed: int = 0,
    memory: int | str | None = None,
    **training: Any,
) -> xarray.Dataset:
    """Retrains each run without random subsets of the data, and says how well `by_example` predicts the targets.

    A dropped example gets the weight 0, so nothing else about the run changes. Trust the derivative for changes of a
    size at which both the correlation and the slope are near 1.

    Args:
        dropped: Shares of the examples.
        n_subsets: For each share. Each costs one training.
        seed: Picks the subsets.
        training: The other keywords of `influence`, such as `init` and `optimizer`, but no `probes`.

    Returns:
        `predicted` and `retrained`: the change of each target, by dropped, run, target and subset. `correlation` is
        Spearman's over the subsets, and `slope` that of retrained on predicted. Each is the mean over runs and targets,
        with a 95% bootstrap interval over the subsets. Runs that diverged on any subset are left out and counted.
    """
    import xarray  # noqa: PLC0415

    shares = np.atleast_1d(_convert.numbers(dropped, "dropped")).astype(np.float64)
    targets = named_sets(target, data, "target")
    counts = np.rint(shares * len(data))
    if shares.ndim != 1 or not len(shares) or not ((counts >= 1) & (counts < len(data))).all():
        raise ValueError(
            f"dropped is {dropped!r}, but each share, a fraction between 0 and 1, must drop from 1 to {len(data) - 1} "
            "examples"
        )
    if "probes" in training:
        raise TypeError("check_influence takes no probes, since it checks by_example alone")
    first_seed = _convert.integer(seed, "seed", 0, 2**32 - 1) << 32
    seeds = range(first_seed, first_seed + _convert.integer(n_subsets, "n_subsets", _FEWEST_SUBSETS, 2**32))
    found = influence(net, data, orders, target=targets, memory=memory, **training)
    given = training.pop("example_weights", None)
    weights = np.ones((1, len(data))) if given is None else _convert.matrix(given, "example_weights", "n")
    place = {name: training[name] for name in ("backend", "threads") if name in training}

    def retrained(kept: Array) -> Array:
        """`(runs, targets, subsets)`. One run takes all its subsets in one call, and several one subset a call."""
        calls = [kept] if len(found.value) == 1 else kept
        finals = [train(net, data, orders, example_weights=weights * rows, **training).weights for rows in calls]
        losses = [
            [evaluate(net, rows, each, progress=False, **place).loss for rows in finals] for each in targets.values()
        ]
        return np.reshape(losses, (len(targets), len(kept), -1)).transpose(2, 0, 1)

    members = [subsets(len(data), keep=len(data) - int(count), seeds=seeds).membership() for count in counts]
    by_dropping = -(found.by_example * weights[:, np.newaxis])[:, :, np.newaxis]
    predicted = np.array([dot(by_dropping, ~kept) for kept in members])
    actual = np.array([retrained(kept) for kept in members]) - found.value[..., np.newaxis]
    correlation, slope = np.transpose([_agreement(*pair) for pair in zip(predicted, actual, strict=True)], (1, 0, 2))
    names = list(targets) if all(type(name) is int for name in targets) else list(map(str, targets))
    dims = "dropped", "run", "target", "subset"
    return xarray.Dataset(
        {
            "correlation": (("dropped", "statistic"), correlation),
            "slope": (("dropped", "statistic"), slope),
            "diverged": ("dropped", (~np.isfinite(actual + predicted).all(axis=(2, 3))).sum(axis=1)),
            "predicted": (dims, predicted),
            "retrained": (dims, actual),
        },
        coords={"dropped": shares, "target": names, "statistic": ["mean", "low", "high"]},
    )


def _agreement(predicted: Array, actual: Array) -> Array:
    """The mean, low and high of the correlation, and those of the slope."""
    from scipy.stats import rankdata  # noqa: PLC0415

    is_healthy, count = np.isfinite(predicted + actual).all(axis=(1, 2)), predicted.shape[2]
    if not is_healthy.any():
        return np.full((2, 3), np.nan)
    pairs = np.stack([predicted[is_healthy], actual[is_healthy]]).reshape(2, -1, count)

    def measures(chosen: Array) -> list[float]:
        """A row in which nothing varies counts as 0."""
        (x, y), (x_ranks, y_ranks) = (v - v.mean(axis=2, keepdims=True) for v in (chosen, rankdata(chosen, axis=2)))
        with np.errstate(all="ignore"):
            correlations = dot(x_ranks, y_ranks) / np.sqrt(dot(x_ranks, x_ranks) * dot(y_ranks, y_ranks))
            return [float(np.nan_to_num(each).mean()) for each in (correlations, dot(x, y) / dot(x, x))]

    resampled = [
        measures(pairs[..., places]) for places in np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
    ]
    return np.column_stack(
        [measures(pairs), *np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)]
    )
