"""What a sweep would cost, from a timed sample of it."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

from numpy.typing import ArrayLike, DTypeLike

from .._convert import Seeds
from .._data import Dataset
from .._network import AnyNetwork
from .._optimizer_base import Optimizer
from ..orders import Orders
from . import budget
from .grid import Grid, block_shape
from .job import Job
from .keep import Keep
from .layout import spliced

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
    net: AnyNetwork,
    data: Dataset,
    orders: Orders | ArrayLike,
    *,
    init_seeds: Seeds = 0,
    init_scheme: str = "pytorch",
    optimizer: Optimizer,
    batch_size: ArrayLike = 1,
    held_out: Dataset | None = None,
    label_smoothing: ArrayLike = 0,
    example_weights: ArrayLike | None = None,
    patience: ArrayLike | None = None,
    stop_at_loss: ArrayLike | None = None,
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
    recipe = {
        "optimizer": optimizer,
        "example_weights": example_weights,
        "label_smoothing": label_smoothing,
        "patience": patience,
        "stop_at_loss": stop_at_loss,
    }
    problem = net, orders, init_seeds, init_scheme, recipe, batch_size, dtype
    place = {"backend": backend, "precision": precision, "threads": threads, "device": device}
    job = Job.of(data, held_out, keep, *problem, here=True, **place)
    grid = budget.divide(job, memory, shard_runs)
    sizes = range(len(job.problem.batch_sizes))
    return Estimate(
        dict(zip(job.problem.axes, grid.shape, strict=True)),
        grid.runs,
        len(grid),
        grid.shard_runs * budget.bytes_a_run(job),
        sum(variable.nbytes for variable in job.variables(grid).values()),
        sum(_seconds_a_run(job, grid, index) for index in sizes) * grid.runs / len(sizes),
    )


def _seconds_a_run(job: Job, grid: Grid, batch_index: int) -> float:
    """The sample grows, first in steps and then in runs, until it takes long enough or is a whole shard."""
    all_steps = job.problem.orders.n_steps(job.problem.batch_sizes[batch_index])
    runs, steps = _FIRST_SAMPLE, min(all_steps, job.problem.records)
    while True:
        block = Grid.divide(grid.shard, runs).block(0)
        if "batch_size" in job.problem.axes:
            block = spliced(block, 0, slice(batch_index, batch_index + 1))
        began = time.perf_counter()
        result = job.train(block, False, steps)
        training = result.timings.training
        if steps < all_steps and training < _SAMPLE_SECONDS:
            steps = min(all_steps, _GROWTH * steps)
            continue
        job.measure(block, result, lambda: None)
        seconds = time.perf_counter() - began
        if seconds >= _SAMPLE_SECONDS or runs >= grid.shard_runs:
            return (seconds + training * (all_steps / steps - 1)) / math.prod(block_shape(block))
        runs *= _GROWTH
