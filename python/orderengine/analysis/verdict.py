"""The rule that turns measurements into answers. Every comparison is made seed by seed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from .._convert import Array
from .intervals import Estimate, estimate
from .sums import average

if TYPE_CHECKING:
    import xarray

# Without margins, enough seeds would call any difference an effect, however small.
ORDER_MARGIN = 1.1
LOSS_MARGIN = 0.02
OVERLAP_LIMIT = 0.057  # nats: above it, adding cost more than LOSS_MARGIN on the map of docs/adding.md

Answer = Literal["matters", "negligible", "worse", "better", "same", "low", "high", "undecided"]


@dataclass(frozen=True)
class Measurements:
    """What the command takes from `commute`, one value a seed. AB is the order given, and BA its reverse.

    Attributes:
        book_loss: `(books, seeds)` held-out loss of `before`, `AB`, `BA`, `mixed`, `sum` and `mean`.
        distance: From AB's weights to those of BA (`order`) and of each control.
        delta_norm: The length of AB's delta.
        overlap: Of the books' own deltas.
    """

    book_loss: dict[str, Array]
    distance: dict[str, Array]
    delta_norm: Array
    overlap: Array

    @classmethod
    def of(cls, result: xarray.Dataset) -> Self:
        arms = [{"given": "AB", "reversed": "BA"}.get(arm, arm) for arm in result["arm"].values.tolist()]
        controls = zip(result["control"].values.tolist(), result["control_distance"].values, strict=True)
        distance = {"order": result["commutator"].values[1], **dict(controls)}
        losses = dict(zip(arms, result["loss"].values, strict=True))
        return cls(losses, distance, result["delta_norm"].values[0], result["overlap"].values)

    @property
    def loss(self) -> dict[str, Array]:
        """The mean over the books."""
        return {arm: average(losses, 0) for arm, losses in self.book_loss.items()}


@dataclass(frozen=True)
class Finding:
    answer: Answer
    effect: Estimate


@dataclass(frozen=True)
class Verdict:
    """What the measurements show.

    Attributes:
        learned: Whether the mixed runs ended below their starting loss. If not, nothing is decided.
        order: The order distance as a multiple of the largest control: `matters`, `negligible` or `undecided`.
            A reshuffle alone may move the weights as far as they can go, so `recency` can overrule a small one.
        recency: The loss of the two outer books when read first, minus that when read last: `worse`, `better`, `same`
            or `undecided`.
        rests_on_recency: Whether that changed the answer of `order`.
        against_sequential: The loss of `sum`, `mean` and `mixed` minus the mean of AB's and BA's: `worse`, `better`,
            `same` or `undecided`.
        overlap: Against `OVERLAP_LIMIT`: `low`, `high` or `undecided`.
    """

    learned: bool
    order: Finding
    recency: Finding
    rests_on_recency: bool
    against_sequential: dict[str, Finding]
    overlap: Finding


def judge(measured: Measurements) -> Verdict:
    """An answer needs a whole interval on one side of its margin, and no diverged run."""
    loss, distance = measured.loss, measured.distance
    with np.errstate(divide="ignore", invalid="ignore"):
        largest_control = np.max([values for name, values in distance.items() if name != "order"], axis=0)
        ratio = estimate(distance["order"] / largest_control, lowest=0)
        sequential = (loss["AB"] + loss["BA"]) / 2
        gaps = {arm: estimate(loss[arm] - sequential) for arm in ("sum", "mean", "mixed")}
        swapped = measured.book_loss["AB"] - measured.book_loss["BA"]
        forgetting = estimate((swapped[0] - swapped[-1]) / 2)
        change = estimate(loss["mixed"] - loss["before"]).mean
    learned = change is not None and change < 0

    def finding(effect: Estimate, ranges: dict[Answer, tuple[float, float]]) -> Finding:
        if learned and effect.interval and not effect.diverged:
            low, high = effect.interval
            for answer, (least, most) in ranges.items():
                if least <= low and high <= most:
                    return Finding(answer, effect)
        return Finding("undecided", effect)

    order_ranges: dict[Answer, tuple[float, float]] = {
        "negligible": (0, ORDER_MARGIN),
        "matters": (ORDER_MARGIN, np.inf),
    }
    loss_ranges: dict[Answer, tuple[float, float]] = {
        "same": (-LOSS_MARGIN, LOSS_MARGIN),
        "worse": (LOSS_MARGIN, np.inf),
        "better": (-np.inf, -LOSS_MARGIN),
    }
    by_distance, recency = finding(ratio, order_ranges), finding(forgetting, loss_ranges)
    answer = by_distance.answer
    if recency.answer in ("worse", "better"):
        answer = "matters"
    elif answer == "negligible" and abs(forgetting.mean or 0) > LOSS_MARGIN:
        answer = "undecided"
    against_sequential = {arm: finding(gap, loss_ranges) for arm, gap in gaps.items()}
    overlap = finding(estimate(measured.overlap), {"low": (-np.inf, OVERLAP_LIMIT), "high": (OVERLAP_LIMIT, np.inf)})
    return Verdict(learned, Finding(answer, ratio), recency, answer != by_distance.answer, against_sequential, overlap)
