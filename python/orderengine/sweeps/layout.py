"""The arrays of a sweep's store."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .._convert import Array
from .grid import Grid
from .keep import Keep
from .problem import AXES, Problem

_T = TypeVar("_T")

FINISHED = "finished"
UNFINISHED = -2
NAN_IF_DIVERGED = (
    *("delta_norm", "final_loss", "held_out_loss", "held_out_accuracy"),
    *("deltas", "projection", "predictions", "example_losses"),
)
PARTIAL = ("partial/runs", "partial/mean", "partial/squares")
_RESERVED = (
    *AXES,
    *("finished", "diverged_at", "final_loss", "deltas", "projection", "loss_curve", "parameter", "component"),
    *("record", "step", "place", "order_seed", "partial", "problem"),
)
_RESERVED_PREFIXES = ("delta_", "held_out_", "best_", "worst_")


@dataclass(frozen=True)
class Variable:
    """An array whose first axes are some of the sweep's, in chunks of `chunk`, and whose others are whole."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: str = "float64"

    def by(self, dtype: str = "float64", **sizes: int) -> Variable:
        """With another type, and more axes."""
        more = tuple(sizes.values())
        return Variable((*self.dims, *sizes), (*self.shape, *more), (*self.chunk, *more), dtype)

    @property
    def fill(self) -> float | int | bool:
        """What an unwritten chunk reads as."""
        return {"f": math.nan, "i": UNFINISHED, "u": 0, "b": False}[np.dtype(self.dtype).kind]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def shard_variables(
    problem: Problem, keep: Keep, grid: Grid, metrics: tuple[str, ...], outputs: Mapping[str, tuple[int, ...]]
) -> dict[str, Variable]:
    """Those that have one chunk for each shard. `finished` is the last."""
    cell, params = Variable(problem.axes, grid.shape, grid.shard), problem.net.n_params
    variables = dict.fromkeys(("delta_norm", "final_loss", *metrics), cell) | {"diverged_at": cell.by("int64")}
    if problem.stops_early:
        variables["stopped_at"] = cell.by("int64")
    if keep.deltas:
        variables["deltas"] = cell.by(problem.dtype, parameter=params)
    if keep.projection:
        variables["projection"] = cell.by(problem.dtype, component=keep.projection)
    if keep.curves:
        variables |= {f"{name}_curve": cell.by(record=problem.records) for name in ("loss", *metrics)}
    for name, shape in outputs.items():
        variables[name] = cell.by("float64", **{f"{name}_{axis}": size for axis, size in enumerate(shape)})
    if keep.mean_over is not None:
        axis = problem.axes.index(keep.mean_over)
        node = Variable(problem.axes, spliced(grid.shape, axis, grid.counts[axis]), spliced(grid.shard, axis, 1))
        variables |= {PARTIAL[0]: node.by(one=1)} | dict.fromkeys(PARTIAL[1:], node.by(parameter=params))
    return variables | {FINISHED: cell.by("bool")}


def summary_variables(problem: Problem, keep: Keep, grid: Grid) -> dict[str, Variable]:
    """Those that are written once every shard is."""
    variables, params = {}, problem.net.n_params
    if keep.mean_over is not None:
        axis = problem.axes.index(keep.mean_over)
        rest = Variable(spliced(problem.axes, axis), spliced(grid.shape, axis), spliced(grid.shard, axis))
        variables["delta_count"] = rest.by("int64")
        variables["delta_mean"] = variables["delta_variance"] = rest.by(parameter=params)
    if keep.extremes:
        places = min(keep.extremes, grid.runs)
        rank = Variable(("place",), (places,), (places,))
        for end in ("best", "worst"):
            variables[f"{end}_score"] = rank
            variables[f"{end}_deltas"] = rank.by(problem.dtype, parameter=params)
            variables |= {f"{end}_{name}": rank.by(problem.settings[name].dtype.name) for name in problem.axes}
    return variables


def coordinates(problem: Problem, keep: Keep) -> dict[str, tuple[tuple[str, ...], Array]]:
    """The dimensions and values of each. A setting with a single value has no dimension."""
    found: dict[str, tuple[tuple[str, ...], Array]] = {
        name: ((name,), values) if name in problem.axes else ((), values.reshape(()))
        for name, values in problem.settings.items()
    }
    if (seeds := problem.order_seeds) is not None:
        found["order_seed"] = ("order",), seeds
    if keep.curves:
        ends = (problem.record_steps(problem.orders.n_steps(size)) for size in problem.batch_sizes)
        steps = np.concatenate([problem.padded(np.array([row]), 0) for row in ends])
        found["step"] = (("batch_size", "record"), steps) if len(steps) > 1 else (("record",), steps[0])
    return found


def check_output_names(problem: Problem, outputs: Mapping[str, tuple[int, ...]], kept: list[str]) -> None:
    """`kept` are names that only some sweeps use."""
    taken = {
        *_RESERVED,
        *kept,
        *(f"{name}_{axis}".casefold() for name in outputs for axis in range(len(outputs[name]))),
    }
    taken |= {*problem.settings, *(["stopped_at"] if problem.stops_early else [])}
    for name, shape in outputs.items():
        if name.casefold() in taken or name.casefold().startswith(_RESERVED_PREFIXES):
            raise ValueError(f"function returned the name {name!r}, but the sweep uses that; choose another")
        if 0 in shape:
            raise ValueError(f"function returned an empty array as {name!r}, but needs at least one number")
        taken.add(name.casefold())  # some file systems ignore case


def spliced(items: tuple[_T, ...], axis: int, *replacement: _T) -> tuple[_T, ...]:
    return (*items[:axis], *replacement, *items[axis + 1 :])
