"""A checked sweep: all that a worker needs to turn cells into their values."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .. import _convert, _native
from .._convert import Array
from .._data import Dataset, checked_data, matched
from .._queries import evaluate
from .._result import Result
from . import description, functions, layout, sums
from .by_example import DIMS, ByExample, variables_like
from .design import Design, Runs, for_each, naming, options
from .grid import Grid
from .keep import Keep

_METRICS = ("held_out_loss", "held_out_accuracy")


@dataclass(eq=False)
class SweepJob:
    """A design with its data, and what to keep of it.

    Attributes:
        data, held_out: One for each position along `data`.
        place: Keywords of `train` that say where it runs.
        here: Whether that is in this process.
        metrics: The names of the held-out metrics that any run has.
        outputs: The shape of each output of the user's function.
        samples: What the first run has for each example, which gives those variables' shapes and types.
    """

    design: Design
    data: list[Dataset]
    held_out: list[Dataset | None]
    keep: Keep
    place: dict[str, Any]
    here: bool
    metrics: tuple[str, ...] = ()
    outputs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    samples: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Mapping[str, Any], *, here: bool = True) -> SweepJob:
        """`given` is the arguments of `sweep`. A job that won't run `here` is tried on the CPU."""
        keep = Keep() if given["keep"] is None else given["keep"]
        _convert.instance(keep, Keep, "keep", "an orderengine.sweeps.Keep")
        data = [checked_data(each) for each in options(given["data"])]
        pairs = zip(for_each(given, "held_out", "data"), data, strict=True)
        held_out = [None if each is None else matched(each, like, "held_out") for each, like in pairs]
        if len({each is None for each in held_out}) > 1:
            raise ValueError("held_out is None for some of the data sets, but their runs must be scored alike")
        place = {name: given[name] for name in ("backend", "precision", "threads", "device")}
        job = cls(Design.of(given, keep.records), data, held_out, keep, place, here)
        job._check()
        if caution := next(filter(None, (each.unread_schedule() for each in job.design.problems.values())), None):
            warnings.warn(caution, stacklevel=3)
        return job

    def _check(self) -> None:
        """Refuses what can't run, and finds the metrics and outputs."""
        design = self.design
        for variant, problem in design.problems.items():
            with naming(design.names, variant):
                problem.check(self.data[variant.data], self.held_out[variant.data])
                self.by_example[variant.data].check(problem)
        if self.keep.mean_over is not None:
            averaged = [name for name in design.axis_of if design.axis(name) not in design.apart]
            kind = "an axis with several values, but not batch_size" + "".join(f" or {name}" for name in design.names)
            _check_choice("mean_over", self.keep.mean_over, averaged, kind)

        firsts = {runs.variant: runs for runs in map(design.runs, reversed(design.first_cells()))}
        for number, runs in enumerate(firsts[variant] for variant in sorted(firsts)):
            with naming(design.names, runs.variant):
                self._learn_from(runs, is_first=not number)
        if self.outputs:
            kept = [word for name in self.samples for word in (name, *DIMS[name])]
            layout.check_output_names(design, self.outputs, kept)
        scalars = (name for name in self.outputs if not self.outputs[name])
        numbers = ["delta_norm", "final_loss", *self.metrics, *scalars]
        _check_choice("rank_by", self.rank_by, numbers, "a variable with one number a run")

    def _learn_from(self, run: Runs, *, is_first: bool) -> None:
        function = self.keep.function
        trial = self._try(run, None if is_first and function is not None else 1)
        self.metrics = tuple(name for name in _METRICS if name in self.metrics or getattr(trial, name) is not None)
        samples = self.by_example[run.variant.data].measure(run, trial.weights, {"backend": "cpu"}, lambda: None)
        outputs = {} if function is None else functions.outputs(function, next(functions.runs_of(run, trial)))
        if is_first:
            self.samples, self.outputs = samples, functions.shapes(outputs)
        shapes = {name: sample.shape[1:] for name, sample in samples.items()} | functions.shapes(outputs)
        if shapes != (first := {name: sample.shape[1:] for name, sample in self.samples.items()} | self.outputs):
            raise ValueError(f"a run would keep the shapes {shapes}, but the first keeps {first}, and all must agree")

    def _try(self, run: Runs, most_steps: int | None = None) -> Result:
        place = self.place if self.here or self.place["backend"] not in ("cuda", "triton") else {"backend": "cpu"}
        data, held_out = self.data[run.variant.data], self.held_out[run.variant.data]
        return run.train(data, most_steps, held_out=held_out, progress=False, **place)

    def check_function(self, cell: Array, stored: dict[str, Array]) -> None:
        """Code can't be compared, so the function must give a cell's stored outputs again, unless it is random."""
        if self.keep.function is None or (self.place["backend"] == "triton" and not self.here):
            return
        one = self.design.runs(cell)
        run = next(functions.runs_of(one, self._try(one)))
        now, again = (functions.outputs(self.keep.function, run) for _ in range(2))
        stored = {name: stored[name].reshape(shape) for name, shape in self.outputs.items()}
        if functions.agree(now, again) and not functions.agree(now, stored):
            raise ValueError(
                f"function gives other values at {run.cell} than the store holds; restore it, or choose another folder"
            )

    @property
    def rank_by(self) -> str:
        return self.keep.rank_by or ("final_loss" if self.held_out[0] is None else "held_out_loss")

    @cached_property
    def by_example(self) -> list[ByExample]:
        return [ByExample.of(self.keep, data) for data in self.data]

    @cached_property
    def description(self) -> dict[str, Any]:
        """All that decides the values in the store."""
        keep = {name: value for name, value in vars(self.keep).items() if name not in ("function", "records", *DIMS)}
        keep |= {"rank_by": self.rank_by if self.keep.extremes else None} | self.by_example[0].describe()
        return description.describe_design(self.design) | {
            "triton_precision": self.place["precision"] if self.place["backend"] == "triton" else None,
            "data": description.describe_each(self.design, self.data),
            "held_out": description.describe_each(self.design, self.held_out),
            "keep": keep,
            "outputs": self.outputs,
        }

    def shard_variables(self, grid: Grid) -> dict[str, layout.Variable]:
        by_example = variables_like(layout.Variable(self.design.axes, grid.shape, grid.shard), self.samples)
        return by_example | layout.shard_variables(self.design, self.keep, grid, self.metrics, self.outputs)

    def variables(self, grid: Grid) -> dict[str, layout.Variable]:
        return layout.summary_variables(self.design, self.keep, grid) | self.shard_variables(grid)

    def operations(self, runs: Runs) -> int:
        """Roughly what one of them costs."""
        return runs.problem.operations(self.data[runs.variant.data], runs.batch_size)

    def train(self, runs: Runs, progress: Callable[[float], object] | bool, most_steps: int | None = None) -> Result:
        data, held_out = self.data[runs.variant.data], self.held_out[runs.variant.data]
        scored = held_out if self.keep.curves or runs.problem.stops_early else None
        return runs.train(data, most_steps, held_out=scored, progress=progress, **self.place)

    def measure(self, runs: Runs, result: Result, checkpoint: Callable[[], object]) -> dict[str, Array]:
        """A row for each run, by variable. `checkpoint` is called often, and stops the work by raising."""
        with np.errstate(all="ignore"):  # a run about to diverge overflows
            rows = self._built_in(runs, result, checkpoint)
        rows |= self.by_example[runs.variant.data].measure(runs, result.weights, self.place, checkpoint)
        if self.keep.function is not None:
            rows |= functions.rows(self.keep.function, self.outputs, runs, result, checkpoint)
        return rows

    def _built_in(self, runs: Runs, result: Result, checkpoint: Callable[[], object]) -> dict[str, Array]:
        keep, problem, healthy = self.keep, runs.problem, result.diverged_at < 0
        rows = {
            "delta_norm": np.where(healthy, _native.norms(result.deltas), np.nan),
            "final_loss": np.where(healthy, _last_recorded(result.loss), np.nan),
            "diverged_at": result.diverged_at,
        }
        if problem.stops_early:
            rows["stopped_at"] = result.stopped_at
        if (held_out := self.held_out[runs.variant.data]) is not None:
            scores = evaluate(problem.net, result.weights, held_out, progress=lambda _: checkpoint(), **self.place)
            found = {name: getattr(scores, name.removeprefix("held_out_")) for name in self.metrics}
            rows |= {name: values for name, values in found.items() if values is not None}
        if keep.curves:
            curves = {name: getattr(result, name) for name in ("loss", *self.metrics)}
            rows |= {f"{name}_curve": problem.padded(each, np.nan) for name, each in curves.items() if each is not None}
        if keep.deltas:
            rows["deltas"] = result.deltas
        if keep.projection:
            threads = self.place["threads"]
            rows["projection"] = sums.project(result.deltas, healthy, keep.projection, keep.projection_seed, threads)
        return rows


def _last_recorded(loss: Array) -> Array:
    """A short order, or a run that stops early, ends in intervals with no examples."""
    last: Array = loss[np.arange(len(loss)), -1 - np.argmax(~np.isnan(loss[:, ::-1]), axis=1)]
    return last


def _check_choice(name: str, value: str, choices: list[str], kind: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, but must be {kind}: {', '.join(choices) or 'this sweep has none'}")
