"""What a sweep would cost, from a timed sample of it."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from .._convert import Array, Seeds
from .._data import Dataset
from .._network import AnyNetwork
from .._optimizer_base import Optimizer
from ..orders import Orders
from . import budget, sources
from .grid import Grid, cells
from .job import SweepJob
from .keep import Keep

_SAMPLE_SECONDS = 0.2
_FIRST_SAMPLE = 64
_GROWTH = 4


@dataclass(frozen=True)
class Estimate:
    """The cost of a sweep on this machine.

    Attributes:
        memory_bytes: Of the shards in flight. Python, the libraries and the data come on top.
        disk_bytes: Before compression, which saves little.
        seconds: Scaled from a sample that was trained and measured, but not written.
    """

    axes: dict[str, int]
    runs: int
    shards: int
    memory_bytes: int
    disk_bytes: int
    seconds: float


def estimate(
    net: AnyNetwork | Mapping[Any, AnyNetwork],
    data: Dataset | Mapping[Any, Dataset],
    orders: Orders | ArrayLike | Mapping[Any, Orders | ArrayLike],
    *,
    init_seeds: Seeds = 0,
    init_scheme: str = "pytorch",
    init: ArrayLike | Mapping[Any, ArrayLike] | None = None,
    optimizer: Optimizer | Mapping[Any, Optimizer],
    batch_size: ArrayLike = 1,
    held_out: Dataset | Mapping[Any, Dataset] | None = None,
    label_smoothing: ArrayLike = 0,
    example_weights: ArrayLike | None = None,
    patience: ArrayLike | None = None,
    stop_at_loss: ArrayLike | None = None,
    paired: Sequence[str] | Sequence[Sequence[str]] | None = None,
    keep: Keep | None = None,
    dtype: DTypeLike = "float32",
    backend: str = "auto",
    precision: str = "ieee",
    threads: int | None = None,
    device: int | None = None,
    memory: int | str | None = None,
    shard_runs: int | None = None,
) -> Estimate:
    """Check the arguments of `sweep`, and say what it would cost. Nothing is written."""
    job = SweepJob.of(locals())
    grid = budget.divide(job, memory, shard_runs)
    firsts = job.design.first_cells()
    return Estimate(
        dict(zip(job.design.axes, grid.shape, strict=True)),
        grid.runs,
        len(grid),
        grid.shard_runs * budget.bytes_a_run(job),
        sum(variable.nbytes for variable in job.variables(grid).values()) + sources.size(job),
        sum(_seconds_a_run(job, grid, first) for first in firsts) * grid.runs / len(firsts),
    )


def _seconds_a_run(job: SweepJob, grid: Grid, first: Array) -> float:
    """The sample grows, first in steps and then in runs, until it takes long enough or is a whole shard."""
    one = job.design.runs(first)
    all_steps = one.problem.orders.n_steps(one.batch_size)
    runs, steps = _FIRST_SAMPLE, min(all_steps, one.problem.records)
    while True:
        sample = job.design.runs(first + cells(Grid.divide(grid.shard, runs).block(0)))
        began = time.perf_counter()
        result = job.train(sample, False, steps)
        training = result.timings.training
        if steps < all_steps and training < _SAMPLE_SECONDS:
            steps = min(all_steps, _GROWTH * steps)
            continue
        job.measure(sample, result, lambda: None)
        seconds = time.perf_counter() - began
        if seconds >= _SAMPLE_SECONDS or runs >= grid.shard_runs:
            return (seconds + training * (all_steps / steps - 1)) / len(sample)
        runs *= _GROWTH
