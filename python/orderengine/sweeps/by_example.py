"""What a sweep keeps for each of some examples, which is what data attribution needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native
from .._convert import Array
from .._data import Dataset, data_handle, matched
from .._network import network_handle
from .._queries import evaluate, predict
from . import description
from .design import Runs
from .keep import Keep
from .layout import Variable
from .problem import Problem

# The axes of each variable that follow the sweep's own. Only a network that scores every position has `position`.
DIMS = {
    "predictions": ("predicted_example", "position", "output"),
    "example_losses": ("scored_example",),
    "membership": ("training_example",),
}


@dataclass(frozen=True, eq=False)
class ByExample:
    """The data sets are matched to the training data. `members` is its size, or 0 if no membership is kept."""

    predicted: Dataset | None
    scored: Dataset | None
    members: int

    @classmethod
    def of(cls, keep: Keep, data: Dataset) -> ByExample:
        sets = {"predictions": keep.predictions, "example_losses": keep.example_losses}
        predicted, scored = (None if each is None else matched(each, data, name) for name, each in sets.items())
        return cls(predicted, scored, len(data) if keep.membership else 0)

    def check(self, problem: Problem) -> None:
        network, weights = network_handle(problem.net), np.zeros((1, problem.net.n_params), problem.dtype)
        for name, data in (("predictions", self.predicted), ("example_losses", self.scored)):
            try:
                if data is not None:
                    _native.check_query(network, weights, data_handle(data), name == "example_losses")
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None

    def describe(self) -> dict[str, Any]:
        """Only what is kept, so that other sweeps keep their fingerprints."""
        entries = {
            "predictions": description.describe_data(self.predicted),
            "example_losses": description.describe_data(self.scored),
            "membership": self.members > 0,
        }
        return {name: entry for name, entry in entries.items() if entry}

    def measure(
        self, runs: Runs, weights: Array, place: dict[str, Any], checkpoint: Callable[[], object]
    ) -> dict[str, Array]:
        """A row for each run. Only the CPU gives each example's loss."""
        values, net = {}, runs.problem.net
        place = place | {"progress": lambda _: checkpoint()}
        if self.predicted is not None:
            values["predictions"] = predict(net, weights, self.predicted, **place)
        if self.scored is not None:
            on_cpu = {"backend": "cpu", "threads": place.get("threads"), "progress": place["progress"]}
            values["example_losses"] = evaluate(net, weights, self.scored, each=True, **on_cpu).loss
        if self.members:
            orders, rows = np.unique(np.broadcast_to(runs.positions.get("order", 0), len(runs)), return_inverse=True)
            values["membership"] = runs.problem.orders[orders].membership(self.members)[rows]
        return values


def variables_like(cell: Variable, samples: dict[str, Array]) -> dict[str, Variable]:
    """From what `measure` gave for one run."""
    variables = {}
    for name, sample in samples.items():
        dims = [dim for dim in DIMS[name] if dim != "position" or sample.ndim == 4]
        variables[name] = cell.by(sample.dtype.name, **dict(zip(dims, sample.shape[1:], strict=True)))
    return variables
