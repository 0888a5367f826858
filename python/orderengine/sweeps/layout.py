"""The arrays of a sweep's store."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import quote

import numpy as np

from .._convert import Array
from .design import Coordinate, Design
from .grid import Grid
from .keep import Keep
from .problem import AXES

_T = TypeVar("_T")

FINISHED = "finished"
UNFINISHED = -2
NAN_IF_DIVERGED = (
    *("delta_norm", "final_loss", "held_out_loss", "held_out_accuracy"),
    *("deltas", "projection", "predictions", "example_losses"),
)
PARTIAL = ("partial/runs", "partial/mean", "partial/squares")
TAIL = ("partial/tail_runs", "partial/tail_mean", "partial/tail_squares")
_RESERVED = (
    *AXES,
    *("finished", "diverged_at", "final_loss", "deltas", "projection", "loss_curve", "parameter", "component"),
    *("record", "step", "place", "order_seed", "partial", "problem"),
)
_RESERVED_PREFIXES = ("delta_", "held_out_", "best_", "worst_")


@dataclass(frozen=True)
class Variable:
    """An array whose first axes are some of the sweep's, in chunks of `chunk`, and whose others are whole.

    Attributes:
        share: If it is one network's share of a variable, that variable's name and the network's position.
    """

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: str = "float64"
    share: tuple[str, int] | None = None

    def by(self, dtype: str = "float64", /, **sizes: int) -> Variable:
        """With another type, and more axes."""
        more = tuple(sizes.values())
        return Variable((*self.dims, *sizes), (*self.shape, *more), (*self.chunk, *more), dtype)

    def without(self, dim: str | None) -> Variable:
        if dim not in self.dims:
            return self
        axis = self.dims.index(dim)
        return Variable(spliced(self.dims, axis), spliced(self.shape, axis), spliced(self.chunk, axis), self.dtype)

    @property
    def fill(self) -> object:
        """What an unwritten chunk reads as."""
        return {"f": math.nan, "i": UNFINISHED, "u": 0, "b": False, "U": ""}[np.dtype(self.dtype).kind]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def type_name(values: Array) -> str:
    return "str" if values.dtype.kind == "U" else values.dtype.name


def _by_parameter(design: Design, name: str, variable: Variable, dtype: str = "float64") -> dict[str, Variable]:
    """Networks differ in their number of weights, so each of a dictionary has an array of its own."""
    sizes = {variant.net: problem.net.n_params for variant, problem in design.problems.items()}
    if "net" not in design.names:
        return {name: variable.by(dtype, parameter=sizes[0])}
    shares, rest = {}, variable.without(design.axis_of.get("net"))
    for net, label in enumerate(design.names["net"].tolist()):
        suffix = quote(str(label), safe="")
        shares[f"{name}_{suffix}"] = replace(rest.by(dtype, **{f"parameter_{suffix}": sizes[net]}), share=(name, net))
    return shares


def shard_variables(
    design: Design, keep: Keep, grid: Grid, metrics: tuple[str, ...], outputs: Mapping[str, tuple[int, ...]]
) -> dict[str, Variable]:
    """Those that have one chunk for each shard. `finished` is the last."""
    cell, problem = Variable(design.axes, grid.shape, grid.shard), design.first
    variables = dict.fromkeys(("delta_norm", "final_loss", *metrics), cell) | {"diverged_at": cell.by("int64")}
    if problem.stops_early:
        variables["stopped_at"] = cell.by("int64")
    if keep.deltas:
        variables |= _by_parameter(design, "deltas", cell, problem.dtype)
    if keep.projection:
        variables["projection"] = cell.by(problem.dtype, component=keep.projection)
    if keep.curves:
        variables |= {f"{name}_curve": cell.by(record=problem.records) for name in ("loss", *metrics)}
    for name, shape in outputs.items():
        variables[name] = cell.by("float64", **{f"{name}_{axis}": size for axis, size in enumerate(shape)})
    if (axis := design.axis(keep.mean_over)) is not None:
        node = Variable(design.axes, spliced(grid.shape, axis, grid.counts[axis]), spliced(grid.shard, axis, 1))
        kinds = {PARTIAL: node}
        if (pieces := tail_pieces(grid, axis)) > 1:
            kinds[TAIL] = node.by(piece=pieces)
        for (runs, mean, squares), each in kinds.items():
            variables |= {runs: each.by(one=1)} | _by_parameter(design, mean, each)
            variables |= _by_parameter(design, squares, each)
    return variables | {FINISHED: cell.by("bool")}


def tail_pieces(grid: Grid, axis: int) -> int:
    """How many powers of two make up the last shard along the axis. A longer axis joins them in another order."""
    return (grid.shape[axis] - (grid.counts[axis] - 1) * grid.shard[axis]).bit_count()


def summary_variables(design: Design, keep: Keep, grid: Grid) -> dict[str, Variable]:
    """Those that are written once every shard is."""
    variables = {}
    if keep.mean_over is not None:
        rest = Variable(design.axes, grid.shape, grid.shard).without(design.axis_of[keep.mean_over])
        variables["delta_count"] = rest.by("int64")
        variables |= _by_parameter(design, "delta_mean", rest) | _by_parameter(design, "delta_variance", rest)
    if keep.extremes:
        places = min(keep.extremes, grid.runs)
        rank = Variable(("place",), (places,), (places,))
        varied = {name: type_name(values) for name, (dims, values) in design.coordinates.items() if dims}
        for end in ("best", "worst"):
            variables[f"{end}_score"] = rank
            variables |= _by_parameter(design, f"{end}_deltas", rank, design.first.dtype)
            variables |= {f"{end}_{name}": rank.by(dtype) for name, dtype in varied.items()}
    return variables


def coordinates(design: Design, keep: Keep) -> dict[str, Coordinate]:
    found = dict(design.coordinates)
    seeds = [problem.order_seeds for problem in design.problems.values()]
    if seeds[0] is not None and all(each is not None and np.array_equal(seeds[0], each) for each in seeds):
        found["order_seed"] = Coordinate((design.axis_of["order"],), seeds[0])
    if keep.curves:
        found["step"] = _record_steps(design)
    return found


def _record_steps(design: Design) -> Coordinate:
    """They differ by batch size, and may by data set."""
    rows = []
    for runs in map(design.runs, design.first_cells()):
        problem = runs.problem
        rows.append(problem.padded(np.array([problem.record_steps(problem.orders.n_steps(runs.batch_size))]), 0))
    steps = np.reshape(rows, (*(design.shape[axis] for axis in design.apart), -1))
    kept = [design.axis(name) for name in ("data", "batch_size")]
    chosen = tuple(slice(None) if axis in kept else 0 for axis in design.apart)
    return Coordinate((*(design.axes[axis] for axis in design.apart if axis in kept), "record"), steps[chosen])


def check_output_names(design: Design, outputs: Mapping[str, tuple[int, ...]], kept: list[str]) -> None:
    """`kept` are names that only some sweeps use."""
    own_axes = (f"{name}_{axis}".casefold() for name in outputs for axis in range(len(outputs[name])))
    taken = {*_RESERVED, *kept, *own_axes, *design.coordinates, *(["stopped_at"] if design.first.stops_early else [])}
    prefixes = _RESERVED_PREFIXES + (("deltas_", "parameter_") if "net" in design.names else ())
    for name, shape in outputs.items():
        if name.casefold() in taken or name.casefold().startswith(prefixes):
            raise ValueError(f"function returned the name {name!r}, but the sweep uses that; choose another")
        if 0 in shape:
            raise ValueError(f"function returned an empty array as {name!r}, but needs at least one number")
        taken.add(name.casefold())  # some file systems ignore case


def spliced(items: tuple[_T, ...], axis: int, *replacement: _T) -> tuple[_T, ...]:
    return (*items[:axis], *replacement, *items[axis + 1 :])
