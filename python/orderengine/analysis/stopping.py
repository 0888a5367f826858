"""Early stopping for weights that no one call of `train` sees, since they are merged between calls."""

from __future__ import annotations

import numpy as np

from .._convert import Array
from .._watch import Watch


class Judge:
    """The rules of `train`. `kept` has the last weights of each run that has stopped."""

    def __init__(
        self,
        start: Array,
        record_every: int | None = None,
        patience: float | None = None,
        stop_at_loss: float | None = None,
    ) -> None:
        self._every, self._limits, self._judged_at = record_every, (patience, stop_at_loss), 0
        self._watch = Watch._fresh(len(start), None)
        self.kept, self.stopped_at = start, self._watch.stopped_at

    @property
    def goes_on(self) -> Array:
        return self.stopped_at < 0

    def is_due(self, step: int) -> bool:
        return self._every is not None and step // self._every > self._judged_at // self._every

    def record(self, step: int, weights: Array, loss: Array) -> None:
        self._judged_at = step
        is_finite = np.all(np.isfinite(weights), axis=1)
        is_best, gives_up = self._watch._judge(step, loss, is_finite, *self._limits)
        is_low_enough = (self.stopped_at == step) & ~gives_up
        self.kept = np.where((is_best | is_low_enough)[:, np.newaxis], weights, self.kept)
