"""Answers for new rows, from a store's best runs."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from .. import _convert, _queries
from .._convert import Array
from .._data import Dataset, matched
from .._execution import Progress
from ..inputs.origin import Origin
from . import ranking, sources
from .reading import check_complete, created
from .retraining import examples_for, train_again

_FEWEST_VOTERS = 10


def predict(
    store: str | os.PathLike[str],
    rows: str | os.PathLike[str] | Dataset | ArrayLike,
    *,
    best: int = 1,
    data: Dataset | str | float | Mapping[Any, Dataset] | None = None,
    held_out: Dataset | None = None,
    threads: int | None = None,
    progress: Progress = None,
    storage_options: Mapping[str, Any] | None = None,
) -> pandas.DataFrame:
    """The answer of the best run, or the mean of the `best` few, for each row. Those runs are trained again.

    Args:
        rows: A file, data frame or array with the columns that the store's spec read, which are prepared as those were.
            A `Dataset`, and any rows for a store that no spec made, are inputs as the network takes them.
        data, held_out: As in `retrain`.

    Returns:
        For classes: the `prediction`, its `probability`, and the share of runs that are `disagreeing`. For numbers: the
        `prediction`, and the runs' standard deviation as `spread`. These are the `best` runs, or the best ten if that
        is 1. The index `row` counts from 1, and for a table is the row's number in its file.
    """
    best, opened = _convert.integer(best, "best", 1), created(store, storage_options)
    check_complete(opened)
    design = opened.design()
    place, trained_on, held_out = examples_for(opened, design, data, held_out)
    origin = sources.origin(opened, place)
    x, numbers = _inputs(rows, origin, trained_on)

    axis = design.axis("data")
    voters = best if best > 1 else _FEWEST_VOTERS
    _, cells = ranking.extremes(opened, design, voters, at={} if axis is None else {axis: place})
    if not cells.shape[1]:
        raise ValueError(f"every run of {opened.location} diverged, so none can answer")
    if cells.shape[1] < best:
        raise ValueError(f"best is {best}, but {opened.location} has {cells.shape[1]:,} runs that didn't diverge")
    if len(losses := {problem.net.loss for problem in design.problems.values()}) > 1:
        raise ValueError(f"the networks have the losses {' and '.join(sorted(losses))}, whose answers can't be joined")
    answers: dict[int, Array] = {}
    for ranks in design.together(cells):
        runs = design.runs(cells[:, ranks])
        net, watched = runs.problem.net, held_out if runs.problem.stops_early else None
        weights = train_again(opened, runs, trained_on, watched, threads=threads, progress=progress).weights
        outputs = _queries.predict(net, weights, x, threads=threads, progress=False).astype(np.float64)
        outputs = outputs[:, :, -1] if outputs.ndim == 4 else outputs
        link = {"cross_entropy": lambda logits: softmax(logits, axis=-1), "binary_cross_entropy": expit}
        answers |= dict(zip(ranks, link.get(net.loss, np.asarray)(outputs), strict=True))
    if len({each.shape for each in answers.values()}) > 1:
        raise ValueError(
            f"the best runs of {opened.location} differ in their number of outputs, so they can't be joined"
        )
    table = _columns(np.stack([answers[rank] for rank in sorted(answers)]), best, losses, origin)
    return pandas.DataFrame(table, pandas.Index(numbers, name="row"))


def _inputs(rows: Any, origin: Origin | None, trained_on: Dataset) -> tuple[Any, Array]:
    is_file = isinstance(rows, (str, os.PathLike))
    if isinstance(rows, Dataset) or (origin is None and not is_file):
        data = rows if isinstance(rows, Dataset) else Dataset(rows, np.zeros(len(rows)))
        return matched(data, trained_on, "rows").x, np.arange(1, len(data) + 1)
    if origin is None:
        raise ValueError("only a store that a spec made knows how to read a file; give the rows as an array")
    x, numbers, notes = origin.read_rows(Path(rows) if is_file else rows)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return x, numbers


def _columns(answers: Array, best: int, losses: set[str], origin: Origin | None) -> dict[str, Any]:
    """`answers` are `(runs, rows, outputs)`, from the best run down."""
    outputs, names = answers.shape[2], origin.account.target if origin else []
    is_binary = losses == {"binary_cross_entropy"} and outputs == 1
    classes = [origin.account.spellings.get(each, each) for each in origin.classes or ()] if origin else []
    if not ("cross_entropy" in losses or is_binary or (classes and origin and len(names) == 1)):
        suffixes = [f"_{name}" for name in (names if len(set(names)) == outputs else range(outputs))]
        found = {"prediction": answers[:best].mean(axis=0), "spread": answers.std(axis=0)}
        ends = enumerate(suffixes if outputs > 1 else [""])
        return {kind + suffix: values[:, output] for output, suffix in ends for kind, values in found.items()}
    answers = np.concatenate([1 - answers, answers], axis=2) if is_binary else answers
    labels: Sequence[object] = classes or (names if len(names) == answers.shape[2] else range(answers.shape[2]))
    answers = answers[..., : len(labels)]  # a network may have outputs to spare
    mean = answers[:best].mean(axis=0)
    chosen = mean.argmax(axis=1)
    return {
        "prediction": np.array(labels)[chosen],
        "probability": mean.max(axis=1).clip(0, 1),
        "disagreeing": (answers.argmax(axis=2) != chosen).mean(axis=0),
    }
