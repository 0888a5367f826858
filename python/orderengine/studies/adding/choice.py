"""Chooses a predictor and its limit on one half of the settings, and tests both on the other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

MARGIN = 0.02  # nats: a higher cost is harm


@dataclass(frozen=True, eq=False)
class Choice:
    """The first half of the settings chooses, and the second tests.

    Attributes:
        limit: Above it, the chosen predictor says that adding does harm.
        correlations: `(halves, seeds)` for each predictor.
        right: For each seed, the share of the tested settings about which the limit is right.
        guess: The same for always giving the commoner answer among them.
    """

    name: str
    limit: float
    correlations: Mapping[str, np.ndarray]
    right: np.ndarray
    guess: np.ndarray

    @classmethod
    def of(cls, predictors: Mapping[str, np.ndarray], cost: np.ndarray) -> Choice:
        """Every array is `(halves, settings, seeds)`. A seed that has a NaN in a half is lost there."""
        correlations = {name: rank_correlation(values, np.maximum(cost, 0)) for name, values in predictors.items()}
        name = max(correlations, key=lambda name: np.nansum(correlations[name][0]))
        values, harms = predictors[name], cost > MARGIN
        is_known = np.isfinite(values + cost)
        limit = best_limit(values[0][is_known[0]], harms[0][is_known[0]])
        kept, harmed = np.where(is_known[1].all(axis=0), 1, np.nan), harms[1].mean(axis=0)
        right = ((values[1] > limit) == harms[1]).mean(axis=0)
        return cls(name, limit, correlations, kept * right, kept * np.maximum(harmed, 1 - harmed))


def rank_correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Spearman's, along axis 1. With no spread on a side it is 0."""
    from scipy.stats import rankdata  # noqa: PLC0415

    a, b = (rankdata(side, axis=1) - (side.shape[1] + 1) / 2 for side in (first, second))
    spread = np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    return np.asarray((a * b).sum(axis=1) / np.where(spread == 0, 1, spread))


def best_limit(values: np.ndarray, harms: np.ndarray) -> float:
    """The lowest of the values above which harm is foretold with the fewest mistakes. NaN if there is none."""
    limits = np.unique(values)
    mistakes = [np.count_nonzero((values > limit) != harms) for limit in limits]
    return float(limits[np.argmin(mistakes)]) if mistakes else np.nan
