"""One shard's work: what it takes over from earlier stores, what it trains, and the values that it then has."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

from .._convert import Array
from .._result import Result
from . import layout, sums
from .donors import Donor
from .grid import Grid, block_shape, cells
from .job import SweepJob


class Shard:
    """Its rows are the cells of its block, in C order."""

    def __init__(self, job: SweepJob, grid: Grid, number: int, donors: Iterable[Donor] = ()) -> None:
        self._job, self._block = job, grid.block(number)
        self._shape, self._axis = block_shape(self._block), job.design.axis(job.keep.mean_over)
        self._rows: dict[str, Array] = {}
        self._nodes: sums.Nodes = {}
        every = cells(self._block)
        first = job.design.runs(every[:, :1])
        self._params, self._wanted = first.problem.net.n_params, np.ones(math.prod(self._shape), bool)
        for donor in donors:
            if gift := donor.gift(self._block, first.variant.net, self._axis if not job.keep.deltas else None):
                self._fill(gift.has, gift.rows)
                self._nodes = sums.merged(self._nodes, gift.nodes)
                self._wanted &= ~gift.has
        if self._axis is not None and not job.keep.deltas:  # a run whose delta is in no known sum is trained again
            covered = np.zeros(self._shape, bool)
            for (start, length), node in self._nodes.items():
                np.moveaxis(covered, self._axis, 0)[start : start + length] |= ~np.isnan(node.runs[..., 0])
            self._wanted |= ~covered.ravel()
        self._runs = job.design.runs(every if self._wanted.all() else every[:, self._wanted]) if self.trains else None

    @property
    def trains(self) -> bool:
        return bool(self._wanted.any())

    def train(self, progress: Callable[[float], object]) -> Result | None:
        return None if self._runs is None else self._job.train(self._runs, progress)

    def values(self, result: Result | None, checkpoint: Callable[[], object]) -> dict[str, Array]:
        """By variable, in the block's shape. A variable that its runs lack is left out."""
        if self._runs is not None and result is not None:
            self._fill(self._wanted, self._job.measure(self._runs, result, checkpoint))
        values = {name: rows.reshape((*self._shape, *rows.shape[1:])) for name, rows in self._rows.items()}
        if self._axis is not None:
            with np.errstate(all="ignore"):
                values |= self._moments(self._axis, result)
        return values | {layout.FINISHED: np.ones(self._shape, bool)}

    def _fill(self, chosen: Array, rows: dict[str, Array]) -> None:
        if chosen.all():
            self._rows |= rows
            return
        for name, some in rows.items():
            if name not in self._rows:
                blank = np.nan if some.dtype.kind == "f" else 0
                self._rows[name] = np.full((len(chosen), *some.shape[1:]), blank, some.dtype)
            self._rows[name][chosen] = some

    def _moments(self, axis: int, result: Result | None) -> dict[str, Array]:
        counts = (self._rows["diverged_at"] < 0).astype(np.float64)
        if "deltas" not in self._rows:
            self._fill(self._wanted, {"deltas": np.empty((0, self._params)) if result is None else result.deltas})
            counts[~self._wanted] = np.nan
        deltas = np.moveaxis(self._rows["deltas"].reshape((*self._shape, -1)), axis, 0)
        tree = sums.Tree(deltas, np.moveaxis(counts.reshape(self._shape), axis, 0), self._nodes)
        whole, pieces = tree.whole_and_pieces()
        values = dict(zip(layout.PARTIAL, whole, strict=True))
        if len(pieces) > 1:
            values |= {name: np.stack(each, -2) for name, *each in zip(layout.TAIL, *pieces, strict=True)}
        return {name: np.expand_dims(array, axis) for name, array in values.items()}
