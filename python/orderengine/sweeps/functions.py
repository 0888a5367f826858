"""Calls the user's function of a run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .. import _convert
from .._convert import Array
from .._result import Result
from .design import Runs
from .keep import Run


def runs_of(runs: Runs, result: Result) -> Iterator[Run]:
    values = runs.design.labels(runs.cells)
    outcome = result.weights, result.deltas, runs.problem.padded(result.loss, np.nan)
    weights, deltas, loss = (np.broadcast_to(rows, rows.shape) for rows in outcome)
    for run, diverged_at in enumerate(result.diverged_at.tolist()):
        cell = {name: column.item(run % len(column)) for name, column in values.items()}
        yield Run(cell, weights[run], deltas[run], loss[run], diverged_at)


def outputs(function: Callable[[Run], Any], run: Run) -> dict[str, Array]:
    try:
        returned = function(run)
    except Exception as error:
        error.add_note(f"in the sweep's function, at {run.cell}")
        raise
    named = returned if isinstance(returned, Mapping) else {"value": returned}
    for name in named:
        # A name becomes a folder, and the head of a column.
        if not isinstance(name, str) or not re.fullmatch(r"[^\W\d_]\w{0,59}", name):
            raise ValueError(f"function returned the name {name!r}, but a name is a letter, then letters, digits or _")
    return {name: _convert.numbers(value, f"function's {name}") for name, value in named.items()}


def rows(
    function: Callable[[Run], Any],
    expected: dict[str, tuple[int, ...]],
    runs: Runs,
    result: Result,
    checkpoint: Callable[[], object],
) -> dict[str, Array]:
    """Each output, with a row for each run."""
    values = {name: np.empty((len(runs), *shape)) for name, shape in expected.items()}
    for row, run in enumerate(runs_of(runs, result)):
        checkpoint()
        returned = outputs(function, run)
        if shapes(returned) != expected:
            raise ValueError(f"function returned {shapes(returned)} at {run.cell}, but {expected} for the first run")
        for name, value in returned.items():
            values[name][row] = value
    return values


def shapes(arrays: dict[str, Array]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


def agree(first: dict[str, Array], second: dict[str, Array]) -> bool:
    """Up to rounding, since the user's sums may differ from machine to machine."""
    return shapes(first) == shapes(second) and all(
        np.allclose(first[name], second[name], rtol=1e-5, atol=1e-12, equal_nan=True) for name in first
    )
