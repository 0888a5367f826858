"""Early stopping for weights that no one call of `train` sees, since they are merged between calls."""

from __future__ import annotations

import math

import numpy as np

from .._convert import Array


class Judge:
    """The rules of `train`. `kept` has the last weights of each run that has stopped."""

    def __init__(
        self, start: Array, record_every: int | None = None, patience: float = math.inf, stop_at_loss: float = -math.inf
    ) -> None:
        self._every, self._patience, self._low_enough = record_every, patience, stop_at_loss
        self._judged_at = 0
        self._best_loss, self._stale_records = np.full(len(start), math.inf), np.zeros(len(start), np.int64)
        self.kept = start
        self.stopped_at = np.full(len(start), -1)

    @property
    def goes_on(self) -> Array:
        return self.stopped_at < 0

    def is_due(self, step: int) -> bool:
        return self._every is not None and step // self._every > self._judged_at // self._every

    def record(self, step: int, weights: Array, loss: Array) -> None:
        self._judged_at = step
        is_judged = self.goes_on & np.isfinite(weights).all(axis=1)
        is_low_enough, is_best = is_judged & (loss <= self._low_enough), is_judged & (loss < self._best_loss)
        self.kept = np.where((is_low_enough | is_best)[:, np.newaxis], weights, self.kept)
        self._best_loss[is_best] = loss[is_best]
        self._stale_records = np.where(is_best, 0, self._stale_records + 1)
        self.stopped_at[is_low_enough | (is_judged & (self._stale_records >= self._patience))] = step
