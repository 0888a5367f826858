"""What early stopping remembers of each run, and what it decides at a record."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from . import _convert
from ._convert import Array
from ._per_run import PerRun

_COUNTS = ("best_at", "stale_records", "stopped_at")


@dataclass(eq=False)
class Watch:
    """What early stopping remembers of each run. Its steps are those of the order, and -1 if there is none.

    Attributes:
        best_loss: `(runs,)`: under `patience`, the lowest held-out loss of a record, and until then inf.
        best_at: `(runs,)`: that record's step.
        stale_records: `(runs,)`: the records since.
        stopped_at: `(runs,)`, as in `Result`. A stopped run stays so.
        best_weights: `(runs, P)` at `best_at`, also of a run that has not stopped. None without `patience`.
    """

    best_loss: NDArray[np.float64]
    best_at: NDArray[np.int64]
    stale_records: NDArray[np.int64]
    stopped_at: NDArray[np.int64]
    best_weights: Array | None

    @classmethod
    def _fresh(cls, runs: int, best_weights: Array | None) -> Watch:
        return cls(np.full(runs, np.inf), np.full(runs, -1), np.zeros(runs, np.int64), np.full(runs, -1), best_weights)

    def _judge(
        self, step: int, losses: Array, is_alive: Array, patience: PerRun | None, stop_at_loss: PerRun | None
    ) -> tuple[Array, Array]:
        """One record, as in core/stopping.h. Gives the runs at a new best, and those that go back to theirs."""
        is_judged = is_alive & (self.stopped_at < 0)
        if stop_at_loss is not None:
            self.stopped_at[is_judged & (losses <= stop_at_loss)] = step
        is_judged &= (self.stopped_at < 0) & (patience is not None)
        is_best = is_judged & (losses < self.best_loss)
        self.best_loss[is_best], self.best_at[is_best] = losses[is_best], step
        self.stale_records[is_judged] += 1
        self.stale_records[is_best] = 0
        gives_up = is_judged & (self.stale_records >= (np.inf if patience is None else patience))
        self.stopped_at[gives_up] = step
        return is_best, gives_up

    def _select(self, runs: Array | slice) -> Watch:
        """A slice shares its arrays."""
        return Watch(**{name: None if rows is None else rows[runs] for name, rows in vars(self).items()})  # type: ignore[arg-type]

    @classmethod
    def _from_words(cls, words: Array | None, best_weights: Array | None) -> Watch | None:
        """Each row of `words` is an `oe_watch` of the C API."""
        if words is None:
            return None
        best_loss, best_at, stale_records, stopped_at = np.array(words.T, order="C")
        return cls(best_loss.view(np.float64), best_at, stale_records, stopped_at, best_weights)

    def _words(self, name: str) -> Array:
        best_loss = _convert.numbers(self.best_loss, f"{name}.best_loss").astype(np.float64)
        counts = [_convert.counts(getattr(self, field), f"{name}.{field}") for field in _COUNTS]
        if any(column.shape != best_loss.shape for column in counts):
            raise ValueError(f"each vector of {name} must have one entry for each run")
        return np.column_stack([best_loss.view(np.int64), *counts])
