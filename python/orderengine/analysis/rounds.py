"""The rounds of `train_parallel`: workers read, their deltas are merged, and the outer optimizer takes a step."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._convert import Array
from .._data import Dataset
from .._optimizer_base import factor_of
from .._optimizers import SGD
from .._state import State
from ..schedules import Schedule
from . import merges
from .dropout import further_seeds
from .scoring import scored_counts, scored_slots
from .stopping import Judge
from .sums import average
from .training import Training


@dataclass(frozen=True)
class Rounds:
    training: Training
    data: Dataset
    carries_optimizer: bool
    averages_moments: bool
    rule: dict[str, Any]
    outer: SGD | None
    scored: Dataset

    def begin(self, weights: Array, steps: Array, dropout_seeds: Array | None) -> Array | State:
        """Where one reader gets to in these `(runs, steps, batch)`."""
        if not steps.size:
            return weights
        order = steps.reshape(len(steps), -1)
        return self.training.train(self.data, order, weights, None, dropout_seeds=dropout_seeds).state

    def run(
        self, beginning: Array | State, steps: Array, merge_every: int, dropout_seeds: Array | None, span: range
    ) -> tuple[Array, Array]:
        """The final weights, and `stopped_at`. `steps` is the order's `span`, as `(runs, workers, each, batch)`."""
        runs, workers = steps.shape[:2]
        weights = beginning.weights if isinstance(beginning, State) else beginning
        state = beginning[np.repeat(np.arange(runs), workers)] if isinstance(beginning, State) else None
        training, judge = self.training, Judge(weights, **self.training.stopping)
        if (factors := training.example_weights) is not None and len(factors) > 1:
            training = replace(training, example_weights=np.repeat(factors, workers, axis=0))
        firsts = range(0, steps.shape[2], merge_every)
        velocity, rates = np.zeros_like(weights), self._outer_rates(len(firsts))
        for number, first in enumerate(firsts):
            slots, spread = steps[:, :, first : first + merge_every], np.repeat(weights, workers, axis=0)
            if not judge.goes_on.all():
                slots = np.where(judge.goes_on[:, np.newaxis, np.newaxis, np.newaxis], slots, -1)
            init = replace(state, weights=spread) if state is not None and self.carries_optimizer else spread
            restarts = 0 if self.carries_optimizer else number + bool(span.start)
            numbers = restarts * workers + np.arange(workers)
            seeds = None if dropout_seeds is None else further_seeds(dropout_seeds[:, np.newaxis], numbers).ravel()
            order = slots.reshape(runs * workers, -1)
            result = training.train(self.data, order, init, None, dropout_seeds=seeds, progress=False)
            with np.errstate(over="ignore", invalid="ignore"):
                state = _with_mean_moments(result.state, workers) if self.averages_moments else result.state
                step = self._merge(result.deltas.reshape(runs, workers, -1), weights, scored_slots(slots, self._counts))
                if (outer := self.outer) is not None:
                    step = step - outer.weight_decay * np.where(self._is_frozen, 0, weights)
                    velocity = outer.momentum * velocity + step
                    step = rates[number] * (step + outer.momentum * velocity if outer.nesterov else velocity)
                weights = weights + step
            if judge.is_due(done := min(span.start + (first + merge_every) * workers, span.stop)):
                judge.record(done, weights, training.evaluate(weights, self.scored).loss)
                if not judge.goes_on.any():
                    break
        return np.where(judge.goes_on[:, np.newaxis], weights, judge.kept), judge.stopped_at

    def _outer_rates(self, merges: int) -> list[float]:
        if self.outer is None or not merges:
            return []
        schedule = self.outer.schedule
        factors = schedule.to_array(merges) if isinstance(schedule, Schedule) else schedule
        if factors is not None and len(factors) < merges:
            raise ValueError(f"outer has a schedule of {len(factors)} factors, but there are {merges} merges")
        return [float(self.outer.lr * factor) for factor in (np.ones(merges) if factors is None else factors)]

    @cached_property
    def _is_frozen(self) -> Array:
        """By weight."""
        shapes = self.training.net.shapes
        factors = np.array([factor_of(name, self.training.optimizer.lr_scale) for name in shapes])
        return np.repeat(factors == 0, [math.prod(shape) for shape in shapes.values()])

    @cached_property
    def _counts(self) -> Array:
        return scored_counts(self.training.net, self.data)

    @property
    def _needs_data(self) -> bool:
        return self.rule.get("method") in merges.NEEDING_DATA

    def _merge(self, deltas: Array, weights: Array, slots: Array) -> Array:
        if not self._needs_data and (slots >= 0).any(axis=(2, 3)).all():
            return merges.merge(deltas, **merges.for_books(self.rule, deltas.shape[1]))
        return np.stack([self._merge_one_run(*of_run) for of_run in zip(deltas, weights, slots, strict=True)])

    def _merge_one_run(self, deltas: Array, weights: Array, slots: Array) -> Array:
        """A worker that has read nothing scored has no say. Some rules look at what each of the others read."""
        has_read = np.asarray((slots >= 0).any(axis=(1, 2)))
        if not has_read.any():
            return np.zeros_like(weights)
        rule = merges.for_books(self.rule, len(deltas), has_read)
        deltas, slots = deltas[has_read], slots[has_read]
        books = [Dataset(self.data.x[own[own >= 0]], self.data.y[own[own >= 0]]) for own in slots if self._needs_data]
        needs = self.training.merge_needs(
            rule.get("method"), weights, deltas, books, (slots >= 0).any(axis=2).sum(axis=1)
        )
        return np.asarray(merges.merge(deltas[np.newaxis], **needs | rule)[0])


def _with_mean_moments(state: State, workers: int) -> State:
    means: dict[str, Any] = {
        name: np.repeat(average(moment.reshape(-1, workers, moment.shape[1]), 1), workers, axis=0)
        for name in ("first_moment", "second_moment", "third_moment")
        if (moment := getattr(state, name)) is not None
    }
    return replace(state, **means)
