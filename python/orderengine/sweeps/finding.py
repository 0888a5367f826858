"""What a sweep found: its best settings, and what its runs' scores depend on."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _convert
from . import ranking, sources
from .design import Design
from .grid import cells
from .reading import check_complete, created
from .store import SweepStore
from .variance import Axes, Margins

TOGETHER = "together"
_GUESSED = ("held_out_loss", "held_out_accuracy")
_RANGES = dict.fromkeys(("final_loss", "held_out_loss", "delta_norm"), (0.0, math.inf)) | {
    "held_out_accuracy": (0.0, 1.0)
}
_RANDOM = ("seed", "order")


@dataclass(frozen=True)
class Score:
    """A mean over the runs that didn't diverge, and its 95% interval over seeds and orders if there are several."""

    mean: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Setting:
    """One value of each setting, with all its seeds and orders.

    Attributes:
        scores: By variable.
        constant_guess: The same variables for the best constant answer, if the store keeps its data.
    """

    values: dict[str, Any]
    runs: int
    diverged: int
    scores: dict[str, Score]
    constant_guess: dict[str, float]


@dataclass(frozen=True)
class Findings:
    """The outcome of a sweep.

    Attributes:
        measure: The variable that ranks the runs, as for `Keep.rank_by`.
        settings: How many there are.
        best: From the best down. Those in which most runs diverged come last, and those in which all did are left out.
        variance: The share of the measure's variance that each axis explains alone. The rest they make `together`.
        variance_at_best: The same, among the runs of the best setting.
    """

    measure: str
    settings: int
    best: list[Setting]
    variance: dict[str, float]
    variance_at_best: dict[str, float]


def findings(
    store: str | os.PathLike[str], *, best: int = 5, storage_options: Mapping[str, Any] | None = None
) -> Findings:
    """The `best` settings of a finished sweep, and the sources of its variance. It reads a shard at a time."""
    best, opened = _convert.integer(best, "best", 1), created(store, storage_options)
    check_complete(opened)
    design, measure = opened.design(), ranking.measure_of(opened)
    if measure.endswith("_loss") and len({problem.net.loss for problem in design.problems.values()}) > 1:
        warnings.warn(f"the networks have different losses, so their {measure} can't be compared", stacklevel=2)
    every = tuple(range(len(design.axes)))
    fixed = tuple(
        sorted({axis for name in design.axis_of if name not in _RANDOM and (axis := design.axis(name)) is not None})
    )
    random = tuple(axis for axis in every if axis not in fixed)
    runs = math.prod(design.shape[axis] for axis in random)

    whole = Margins.of(opened, measure, [fixed, *zip(every)], {})
    counts, means = whole.counts[fixed].ravel(), whole.means(fixed).ravel()
    ranked = np.lexsort([ranking.sign_of(measure) * means, 2 * counts < runs])
    slab = tuple(slice(0, size if axis in fixed else 1) for axis, size in enumerate(design.shape))
    is_distinct = ~design.repeats(cells(slab))
    chosen: list[Setting] = []
    at_best: dict[str, float] = {}
    for number in ranked[(is_distinct & (counts > 0))[ranked]][:best]:
        at = dict(zip(fixed, map(int, np.unravel_index(number, whole.counts[fixed].shape)), strict=True))
        names = dict.fromkeys([measure, *(name for name in opened.shard_names(0) if name in _GUESSED)])
        margins = {name: Margins.of(opened, name, zip(random), at) for name in names}
        if not chosen:
            at_best = _shares(design, margins[measure], random)
        scores = {name: _score(name, each, random) for name, each in margins.items() if each.count}
        guess = _constant_guess(opened, at.get(design.axis("data"), 0))  # type: ignore[arg-type]
        chosen.append(Setting(_values(design, at), runs, runs - margins[measure].count, scores, guess))
    return Findings(measure, int(is_distinct.sum()), chosen, _shares(design, whole, every), at_best)


def _score(name: str, margins: Margins, axes: Axes) -> Score:
    """Its interval is cut off where the variable's range ends."""
    low, high = _RANGES.get(name, (-math.inf, math.inf))
    interval = margins.interval(axes)
    return Score(float(margins.means()), interval and (max(low, interval[0]), min(high, interval[1])))


def _values(design: Design, at: dict[int, int]) -> dict[str, Any]:
    """Of the settings that vary, less those that this optimizer lacks."""
    cell = np.array([at.get(axis, 0) for axis in range(len(design.axes))], np.int64).reshape(-1, 1)
    own, labels = design.runs(cell).problem.settings, design.labels(cell)
    varied = (name for name, (dims, _) in design.coordinates.items() if dims and design.axes.index(dims[-1]) in at)
    return {name: labels[name].item() for name in varied if name in own or name in design.names}


def _constant_guess(store: SweepStore, place: int) -> dict[str, float]:
    origin = sources.origin(store, place)
    names = (
        dict(zip(("loss", "accuracy"), _GUESSED, strict=True))
        if store.description["held_out"]
        else {"loss": "final_loss"}
    )
    return {
        names[kind]: score
        for kind, score in (origin.guess if origin else {}).items()
        if kind in names and score is not None
    }


def _shares(design: Design, margins: Margins, axes: Axes) -> dict[str, float]:
    if not 0 < margins.total < math.inf:
        return {}
    labels = {axis: " with ".join(name for name in design.axis_of if design.axis(name) == axis) for axis in axes}
    shares = {label: min(1.0, margins.explained(axis) / margins.total) for axis, label in labels.items()}
    return shares | {TOGETHER: max(0.0, 1 - sum(shares.values()))} if len(shares) > 1 else shares
