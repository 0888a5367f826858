"""A checked sweep: all that a worker needs to turn a shard's number into its values."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .. import _convert
from .._convert import Array
from .._data import Dataset, matched
from .._queries import evaluate
from .._result import Result
from . import description, functions, layout, sums
from .by_example import DIMS, ByExample, variables_like
from .grid import Block, Grid, block_shape, cells
from .keep import Keep
from .problem import Problem


@dataclass(eq=False)
class Job:
    """A problem with its data, and what to keep of it.

    Attributes:
        place: Keywords of `train` that say where it runs.
        here: Whether that is in this process.
        metrics: The names of the held-out metrics.
        outputs: The shape of each output of the user's function.
        samples: What the first run has for each example, which gives those variables' shapes and types.
    """

    problem: Problem
    data: Dataset
    held_out: Dataset | None
    keep: Keep
    place: dict[str, Any]
    here: bool
    metrics: tuple[str, ...] = ()
    outputs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    samples: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls, data: Dataset, held_out: Dataset | None, keep: Keep | None, *problem: Any, here: bool, **place: Any
    ) -> Job:
        """`problem` is the arguments of `Problem.of`. A job that won't run `here` is tried on the CPU."""
        keep = Keep() if keep is None else _convert.instance(keep, Keep, "keep", "an orderengine.sweeps.Keep")
        held_out = None if held_out is None else matched(held_out, data, "held_out")
        job = cls(Problem.of(keep.records, *problem), data, held_out, keep, place, here)
        job._check()
        if caution := job.problem.unread_schedule():
            warnings.warn(caution, stacklevel=3)
        return job

    def _check(self) -> None:
        """Refuses what can't run, and finds the metrics and outputs."""
        self.problem.check(self.data, self.held_out)
        self.by_example.check(self.problem)
        if self.keep.mean_over is not None:
            averaged = [name for name in self.problem.axes if name != "batch_size"]
            _check_choice("mean_over", self.keep.mean_over, averaged, "an axis with several values, but not batch_size")

        first = np.zeros((len(self.problem.axes), 1), np.int64)
        trial = self._try(first, 1 if self.keep.function is None else None)
        self.metrics = tuple(
            name for name in ("held_out_loss", "held_out_accuracy") if getattr(trial, name) is not None
        )
        self.samples = self.by_example.measure(self.problem, first, trial.weights, {"backend": "cpu"}, lambda: None)
        if self.keep.function is not None:
            run = next(functions.runs_of(self.problem, first, trial))
            self.outputs = functions.shapes(functions.outputs(self.keep.function, run))
            kept = [word for name in self.samples for word in (name, *DIMS[name])]
            layout.check_output_names(self.problem, self.outputs, kept)
        numbers = [
            "delta_norm",
            "final_loss",
            *self.metrics,
            *(name for name in self.outputs if not self.outputs[name]),
        ]
        _check_choice("rank_by", self.rank_by, numbers, "a variable with one number a run")

    def _try(self, cell: Array, most_steps: int | None = None) -> Result:
        place = self.place if self.here or self.place["backend"] not in ("cuda", "triton") else {"backend": "cpu"}
        return self.problem.train(self.data, cell, most_steps, held_out=self.held_out, progress=False, **place)

    def check_function(self, block: Block, stored: dict[str, Array]) -> None:
        """Code can't be compared, so the function must give a cell's stored outputs again, unless it is random."""
        if self.keep.function is None or (self.place["backend"] == "triton" and not self.here):
            return
        run = next(functions.runs_of(self.problem, cells(block), self._try(cells(block))))
        now, again = (functions.outputs(self.keep.function, run) for _ in range(2))
        stored = {name: stored[name].reshape(shape) for name, shape in self.outputs.items()}
        if functions.agree(now, again) and not functions.agree(now, stored):
            raise ValueError(
                f"function gives other values at {run.cell} than the store holds; restore it, or choose another folder"
            )

    @property
    def rank_by(self) -> str:
        return self.keep.rank_by or ("final_loss" if self.held_out is None else "held_out_loss")

    @cached_property
    def by_example(self) -> ByExample:
        return ByExample.of(self.keep, self.data)

    @cached_property
    def description(self) -> dict[str, Any]:
        """All that decides the values in the store."""
        keep = {name: value for name, value in vars(self.keep).items() if name not in ("function", "records", *DIMS)}
        return description.describe_problem(self.problem) | {
            "triton_precision": self.place["precision"] if self.place["backend"] == "triton" else None,
            "data": description.describe_data(self.data),
            "held_out": description.describe_data(self.held_out),
            "keep": keep | {"rank_by": self.rank_by if self.keep.extremes else None} | self.by_example.describe(),
            "outputs": self.outputs,
        }

    def shard_variables(self, grid: Grid) -> dict[str, layout.Variable]:
        by_example = variables_like(layout.Variable(self.problem.axes, grid.shape, grid.shard), self.samples)
        return by_example | layout.shard_variables(self.problem, self.keep, grid, self.metrics, self.outputs)

    def variables(self, grid: Grid) -> dict[str, layout.Variable]:
        return layout.summary_variables(self.problem, self.keep, grid) | self.shard_variables(grid)

    def train(self, block: Block, progress: Callable[[float], object] | bool, most_steps: int | None = None) -> Result:
        scored = self.held_out if self.keep.curves or self.problem.stops_early else None
        return self.problem.train(self.data, cells(block), most_steps, held_out=scored, progress=progress, **self.place)

    def measure(self, block: Block, result: Result, checkpoint: Callable[[], object]) -> dict[str, Array]:
        """A block's values, by variable. `checkpoint` is called often, and stops the work by raising."""
        with np.errstate(all="ignore"):  # a run about to diverge overflows
            values = self._built_in(result, checkpoint)
        values |= self.by_example.measure(self.problem, cells(block), result.weights, self.place, checkpoint)
        if self.keep.function is not None:
            values |= self._user_outputs(self.keep.function, block, result, checkpoint)
        shape = block_shape(block)
        values = {name: rows.reshape((*shape, *rows.shape[1:])) for name, rows in values.items()}
        if self.keep.mean_over is not None:
            axis = self.problem.axes.index(self.keep.mean_over)
            deltas, healthy = result.deltas.reshape((*shape, -1)), values["diverged_at"] < 0
            with np.errstate(all="ignore"):
                node = sums.moments(np.moveaxis(deltas, axis, 0), np.moveaxis(healthy, axis, 0))
            values |= {name: np.expand_dims(array, axis) for name, array in zip(layout.PARTIAL, node, strict=True)}
        return values | {layout.FINISHED: np.ones(shape, bool)}

    def _built_in(self, result: Result, checkpoint: Callable[[], object]) -> dict[str, Array]:
        keep, healthy = self.keep, result.diverged_at < 0
        values = {
            "delta_norm": np.where(healthy, sums.norms(result.deltas), np.nan),
            "final_loss": np.where(healthy, _last_recorded(result.loss), np.nan),
            "diverged_at": result.diverged_at,
        }
        if self.problem.stops_early:
            values["stopped_at"] = result.stopped_at
        if self.held_out is not None:
            net = self.problem.net
            scores = evaluate(net, result.weights, self.held_out, progress=lambda _: checkpoint(), **self.place)
            values |= {name: getattr(scores, name.removeprefix("held_out_")) for name in self.metrics}
        if keep.curves:
            values |= {
                f"{name}_curve": self.problem.padded(getattr(result, name), np.nan) for name in ("loss", *self.metrics)
            }
        if keep.deltas:
            values["deltas"] = result.deltas
        if keep.projection:
            threads = self.place["threads"]
            values["projection"] = sums.project(result.deltas, healthy, keep.projection, keep.projection_seed, threads)
        return values

    def _user_outputs(
        self, function: Callable[..., Any], block: Block, result: Result, checkpoint: Callable[[], object]
    ) -> dict[str, Array]:
        values = {name: np.empty((math.prod(block_shape(block)), *shape)) for name, shape in self.outputs.items()}
        for row, run in enumerate(functions.runs_of(self.problem, cells(block), result)):
            checkpoint()
            returned = functions.outputs(function, run)
            if (shapes := functions.shapes(returned)) != self.outputs:
                raise ValueError(f"function returned {shapes} at {run.cell}, but {self.outputs} for the first run")
            for name, value in returned.items():
                values[name][row] = value
        return values


def _last_recorded(loss: Array) -> Array:
    """A short order, or a run that stops early, ends in intervals with no examples."""
    last: Array = loss[np.arange(len(loss)), -1 - np.argmax(~np.isnan(loss[:, ::-1]), axis=1)]
    return last


def _check_choice(name: str, value: str, choices: list[str], kind: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, but must be {kind}: {', '.join(choices) or 'this sweep has none'}")
