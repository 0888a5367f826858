"""Numbers measured over seeds, and the one rule that turns them into a verdict."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..._convert import Array
from ...analysis.intervals import Estimate, estimate, samples_of

Verdict = Literal["holds", "holds in part", "doesn't hold", "unclear"]
Answer = Literal["yes", "no", "undecided"]

EXPECTED_WITHIN = 0.05


@dataclass(frozen=True, eq=False)
class Measure:
    """One number for each seed. With a limit, `above` or `below`, it is also a check that the verdict rests on.

    Attributes:
        values: `(seeds,)`. One that isn't finite is *lost*: its run diverged, or never reached its target.
        control: The check is not part of the claim, but shows that the experiment could test it.
        within: The least and the most that the quantity can be, where its interval is cut off.
        expected: What theory or an earlier trial gave.
    """

    label: str
    values: ArrayLike
    _: KW_ONLY
    above: float | None = None
    below: float | None = None
    control: bool = False
    within: tuple[float, float] = (-np.inf, np.inf)
    expected: float | None = None

    def __post_init__(self) -> None:
        if self._samples.ndim != 1:
            raise ValueError(f"{self.label!r} has values of shape {self._samples.shape}, but needs one for each seed")
        if self.above is not None and self.below is not None:
            raise ValueError(f"{self.label!r} has both above and below, but a check has one limit")
        if self.control and self.above is None and self.below is None:
            raise ValueError(f"{self.label!r} is a control, so it needs a limit: above or below")

    @cached_property
    def _samples(self) -> Array:
        return samples_of(self.values, repr(self.label))

    @cached_property
    def _estimate(self) -> Estimate:
        return estimate(self._samples)

    @property
    def mean(self) -> float | None:
        """Of the seeds that weren't lost."""
        return self._estimate.mean

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval of the mean, which needs two seeds."""
        ends = self._estimate.interval
        return ends and (float(max(ends[0], self.within[0])), float(min(ends[1], self.within[1])))

    @property
    def lost(self) -> int:
        return self._estimate.diverged

    @property
    def answer(self) -> Answer | None:
        """`yes` or `no` needs the whole interval on one side of the limit, and no lost seed. None without a limit."""
        limit = self.below if self.above is None else self.above
        if limit is None:
            return None
        if self.interval is None or self.lost:
            return "undecided"
        passes = [end < limit if self.above is None else end > limit for end in self.interval]
        return "yes" if all(passes) else "undecided" if any(passes) else "no"

    @property
    def is_unexpected(self) -> bool:
        """Whether `expected` lies outside the interval, and more than 5% from the mean."""
        if self.expected is None or self.interval is None or self.mean is None:
            return False
        low, high = self.interval
        return not low <= self.expected <= high and abs(self.mean - self.expected) > EXPECTED_WITHIN * abs(
            self.expected
        )

    def __format__(self, sign: str) -> str:
        """The mean for use in a sentence, with the seeds that it leaves out. `f"{measure:+}"` shows its sign."""
        mean = "no result" if self.mean is None else (sign if self.mean >= 0 else "") + rounded(self.mean)
        return f"{mean} ({self.lost} of {len(self._samples)} seeds lost)" if self.lost else mean


def rounded(value: float) -> str:
    """To three decimals, or fewer if it is large. What is tiny or huge gets an exponent."""
    if 10 <= abs(value) < 1e5:
        return f"{value:,.{int(abs(value) < 100)}f}"
    return f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 10 else f"{value:.1e}"


def judge(measures: Iterable[Measure]) -> Verdict:
    checks = [measure for measure in measures if measure.answer]
    if any(check.control and check.answer != "yes" for check in checks):
        return "unclear"
    answers = {check.answer for check in checks if not check.control}
    if {"yes", "no"} <= answers:
        return "holds in part"
    return "holds" if answers == {"yes"} else "doesn't hold" if answers == {"no"} else "unclear"
