"""Means over seeds, with intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _convert
from .._convert import Array
from .sums import dot_table

if TYPE_CHECKING:
    import xarray

CONFIDENCE = 0.95
RESAMPLES = 2000
STATISTICS = ("mean", "low", "high", "diverged")

_ROWS_AT_ONCE = 8  # whose resampled means stay in the cache


@dataclass(frozen=True)
class Estimate:
    """A mean over the seeds that stayed finite.

    Attributes:
        mean: None if every seed diverged.
        interval: Student's t interval of the mean. None with fewer than two finite values.
        diverged: The seeds left out.
    """

    mean: float | None
    interval: tuple[float, float] | None
    diverged: int


def samples_of(values: ArrayLike, name: str) -> Array:
    """Measured values as an array, with NaN for None, which is how JSON holds a lost seed."""

    def filled(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [filled(item) for item in value]
        if getattr(value, "dtype", None) == np.dtype(object):
            return filled(np.asarray(value).tolist())
        return np.nan if value is None else value

    return _convert.numbers(filled(values), name)


def estimate(values: ArrayLike, *, lowest: float = -math.inf) -> Estimate:
    """The mean of one value a seed. The interval is cut off at `lowest`, the least that the quantity can be."""
    from scipy.special import stdtrit  # noqa: PLC0415

    samples = np.asarray(values, np.float64)
    finite = samples[np.isfinite(samples)]
    count, diverged = len(finite), len(samples) - len(finite)
    if not count:
        return Estimate(None, None, diverged)
    mean = float(finite.mean())
    if count == 1:
        return Estimate(mean, None, diverged)
    reach = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * finite.std(ddof=1) / math.sqrt(count))
    return Estimate(mean, (max(mean - reach, lowest), mean + reach), diverged)


def bootstrap(values: Array, *, intervals: bool = True) -> Array:
    """Replaces the last axis, the seeds, by STATISTICS: a percentile interval of the mean of the finite values."""
    rows = values.reshape(-1, values.shape[-1])
    is_finite = np.isfinite(rows)
    counts = is_finite.sum(axis=1)
    result = np.full((len(rows), len(STATISTICS)), np.nan)
    result[:, 3] = rows.shape[1] - counts
    for count in np.unique(counts[counts > 0]):
        alike = counts == count
        finite = rows[is_finite & alike[:, np.newaxis]].reshape(-1, count)
        result[alike, 0] = finite.mean(axis=1)
        if count > 1 and intervals:
            distinct, places = np.unique(finite, axis=0, return_inverse=True)  # a table of pairs has most rows twice
            result[alike, 1:3] = _percentile_intervals(distinct)[places.ravel()]
    return result.reshape(*values.shape[:-1], len(STATISTICS))


def _percentile_intervals(rows: Array) -> Array:
    count = rows.shape[1]
    shares = np.asfortranarray(
        np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES) / count
    )
    # Each end lies between two neighbours among the sorted means.
    parts, ranks = np.modf((RESAMPLES - 1) * np.array([(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]))
    neighbours = np.empty((len(rows), 2, 2))
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        means = dot_table(rows[first : first + _ROWS_AT_ONCE], shares)
        means.sort(axis=1)
        neighbours[first : first + _ROWS_AT_ONCE] = means[:, np.add.outer(ranks.astype(int), [0, 1])]
    return np.stack([np.quantile(neighbours[:, end], part, axis=1) for end, part in enumerate(parts)], axis=1)


def with_bootstrap(measures: xarray.Dataset) -> xarray.Dataset:
    """Adds `NAME_summary` for each measure whose last axis is the seed."""
    summaries = {
        f"{name}_summary": ((*measure.dims[:-1], "statistic"), bootstrap(measure.to_numpy()))
        for name, measure in measures.data_vars.items()
        if measure.dims[-1:] == ("seed",) and measure.dtype.kind == "f"
    }
    return measures.assign(summaries).assign_coords(statistic=list(STATISTICS))
