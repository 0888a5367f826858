"""Sums of a variable along each axis, taken a shard at a time, and the analysis of variance that they give."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from .._convert import Array
from .store import SweepStore

CONFIDENCE = 0.95
Axes = tuple[int, ...]


@dataclass
class Margins:
    """Of the finite values less `shift`, which keeps the squares accurate.

    Attributes:
        counts, sums: For each group of axes, over all the other axes.
    """

    counts: dict[Axes, Array]
    sums: dict[Axes, Array]
    shift: float = 0
    squares: float = 0

    @classmethod
    def of(cls, store: SweepStore, name: str, groups: Iterable[Axes], at: Mapping[int, int]) -> Margins:
        """Of the runs that are `at` these positions along some axes."""
        shapes = {group: [store.grid.shape[axis] for axis in group] for group in ((), *groups)}
        counts, sums = ({group: np.zeros(shape) for group, shape in shapes.items()} for _ in range(2))
        margins = cls(counts, sums)
        for block in store.grid.blocks_at(at):
            values = store.read(name, block)
            is_finite = np.isfinite(values) & (store.read("diverged_at", block) == -1)
            if not margins.count and is_finite.any():
                margins.shift = float(np.median(values[is_finite]))
            values = np.where(is_finite, values - margins.shift, 0)
            margins.squares += float(np.square(values).sum())
            for group in shapes:
                others, place = tuple(set(range(len(block))) - set(group)), tuple(block[axis] for axis in group)
                margins.counts[group][place] += is_finite.sum(axis=others)
                margins.sums[group][place] += values.sum(axis=others)
        return margins

    @property
    def count(self) -> int:
        return int(self.counts[()])

    def means(self, group: Axes = ()) -> Array:
        """NaN where no value is finite."""
        counts = self.counts[group]
        return np.asarray(self.shift + self.sums[group] / np.where(counts > 0, counts, np.nan))

    def _between(self, group: Axes) -> float:
        return float((np.square(self.sums[group]) / np.maximum(self.counts[group], 1)).sum())

    @property
    def total(self) -> float:
        """The sum of squares about the mean."""
        return max(0.0, self.squares - self._between(()))

    def explained(self, axis: int) -> float:
        """The part of `total` that the means along one axis account for."""
        return max(0.0, self._between((axis,)) - self._between(()))

    def interval(self, axes: Axes) -> tuple[float, float] | None:
        """Of the mean over one random axis or two crossed ones, such as seeds and orders.

        Runs that share a seed are not independent, so the variance of the mean is (MS1 + MS2 - MS12) / runs, from the
        mean squares of a two-way table, and at least that of either axis alone. Its degrees are Satterthwaite's.
        """
        freedoms = {axis: int(np.count_nonzero(self.counts[axis,])) - 1 for axis in axes}
        terms = [(self.explained(axis) / free, free) for axis, free in freedoms.items() if free > 0]
        if not terms:
            return None
        variance, freedom = max(terms)
        if len(terms) > 1 and (free := self.count - 1 - sum(freedoms.values())) > 0:
            terms.append((-max(0.0, self.total - sum(map(self.explained, axes))) / free, free))
            if (joint := sum(square for square, _ in terms)) > variance:
                variance = joint
                freedom = round(joint**2 / sum(square**2 / free for square, free in terms))
        reach = float(stdtrit(max(1, freedom), (1 + CONFIDENCE) / 2)) * math.sqrt(variance / self.count)
        return float(self.means()) - reach, float(self.means()) + reach
