"""A sweep's optimizer and the recipe's keywords of `train`, taken apart into named numbers and put together again."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _convert
from .._convert import Array
from .._optimizer_base import KINDS, SCALES, Optimizer, checked_optimizer
from .._per_run import frozen_floats, optional
from ..schedules import Schedule

FIRST_NUMBERS = ("lr", "momentum", "beta1", "beta2", "eps", "weight_decay")  # other axes follow these
TRAINING_NUMBERS = ("label_smoothing", "patience", "stop_at_loss")


@dataclass(frozen=True, eq=False)
class Recipe:
    """What of a recipe is the same in every cell.

    Attributes:
        choices: As plain data: the optimizer's flags and names, its scales' patterns, and its schedule's shape.
        tables: `schedule` and `example_weights`, if they are arrays. A cell has one row of each.
    """

    optimizer: str
    choices: dict[str, Any]
    tables: dict[str, Array]

    @classmethod
    def apart(cls, given: Mapping[str, Any]) -> tuple[Recipe, dict[str, Array]]:
        """From the arguments of `sweep`. Also gives each number's values, which for a table number its rows."""
        optimizer, example_weights = given["optimizer"], given["example_weights"]
        state = checked_optimizer(optimizer).__getstate__()
        choices: dict[str, Any] = {name: value for name, value in state.items() if isinstance(value, (bool, str))}
        choices |= {name: list(state[name]) for name in SCALES if state[name]}
        tables = {}
        if isinstance(optimizer.schedule, Schedule):
            choices["schedule"] = optimizer.schedule.shape
        elif optimizer.schedule is not None:
            tables["schedule"] = np.atleast_2d(optimizer.schedule)
        if example_weights is not None:
            rows = _convert.matrix(example_weights, "example_weights", "n")
            tables["example_weights"] = frozen_floats(rows, "example_weights")

        own = dict(optimizer._numbers())
        numbers = {name: own[name] for name in FIRST_NUMBERS if name in own} | own
        for name in TRAINING_NUMBERS:
            values = optional(given[name], name, counts=name == "patience")
            if values is not None and (np.any(values) or name != "label_smoothing"):
                numbers[name] = values
        rows_of = {name: np.arange(len(table)) for name, table in tables.items()}
        return cls(optimizer._KIND, choices, tables), {
            name: np.atleast_1d(each) for name, each in numbers.items()
        } | rows_of

    def keywords(self, values: dict[str, Array]) -> dict[str, Any]:
        """For `train`, given each number's values: one a run, or one for all."""
        training: dict[str, Any] = {name: values[name] for name in TRAINING_NUMBERS if name in values}
        if "example_weights" in self.tables:
            training["example_weights"] = self.tables["example_weights"][values["example_weights"]]
        return training | {"optimizer": self._optimizer(values)}

    def _optimizer(self, values: dict[str, Array]) -> Optimizer:
        kind = KINDS[self.optimizer]
        keywords: dict[str, Any] = {}
        for name in kind._arguments():
            entries = (f"{name.removesuffix('s')}{place}" for place in itertools.count(1))
            if name in SCALES:
                keywords[name] = {key: values[f"{name}_{k}"] for k, key in enumerate(self.choices.get(name, ()))}
            elif name in values or name in self.choices:
                keywords[name] = self.choices.get(name, values.get(name))
            elif several := tuple(values[entry] for entry in itertools.takewhile(values.__contains__, entries)):
                keywords[name] = several
        schedule: Any = None
        if "schedule" in self.tables:
            schedule = self.tables["schedule"][values["schedule"]]
        elif "schedule" in self.choices:
            own = {
                name.removeprefix("schedule_"): each for name, each in values.items() if name.startswith("schedule_")
            }
            schedule = Schedule(self.choices["schedule"], **own)
        return kind(**keywords | {"schedule": schedule})
