"""`sweep` itself."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike, DTypeLike

from .. import _convert, _native
from .._convert import Seeds
from .._data import Dataset
from .._execution import Execution, Progress
from .._extras import require
from .._network import AnyNetwork
from .._optimizer_base import Optimizer
from .._sizes import format_size, parse_size
from ..orders import Orders
from . import budget, growth, sources
from .donors import Donor
from .job import SweepJob
from .keep import Keep
from .local import run_here
from .location import Location
from .reading import dataset
from .store import SweepStore

if TYPE_CHECKING:
    import distributed
    import xarray


def sweep(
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
    out: str | os.PathLike[str] | None = None,
    grow: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    client: distributed.Client | None = None,
    progress: Progress = None,
) -> xarray.Dataset:
    """Train every combination of seed, order, optimizer value and batch size. The same call resumes it.

    Each array in an optimizer is an axis of that name, such as `lr` or `clip_norm`. The others are `beta1` and `beta2`,
    `lr_scale_0` for the first pattern, `schedule_warmup` and the like, and `schedule` for the rows of a matrix. A
    single value adds no axis. `dtype`, `backend`, `precision`, `threads`, `device` and `progress` are as in `train`.

    Args:
        net, data, optimizer: One each, or a dictionary of them, whose keys make an axis of that name.
        orders: Its runs make the axis `order`. It and `held_out` may be dictionaries like `data`.
        init_seeds: The axis `seed`, whose weights are `net.init(seed, init_scheme)`. It is a run's dropout seed too.
        init: Weights to start from instead, or rows of them for the axis `init`, or a dictionary like `net`.
        batch_size: One, or a list for the axis `batch_size`.
        held_out: Data on which each run's final weights are scored. Named columns are matched to those of `data`.
        label_smoothing, example_weights, patience, stop_at_loss: As in `train`. Several values, or rows of weights, are
            an axis. A run is judged at each of `keep.records` records, and the result gains `stopped_at`.
        paired: Settings that move together along the axis of the first, such as `("seed", "order")`, or several groups.
        keep: What to keep besides `delta_norm`, `final_loss`, the held-out metrics and `diverged_at`.
        memory: For the shards in flight, in bytes or as text; 256 MiB by default. On a cluster it is for each thread.
        shard_runs: At most so many runs a shard; by default a few seconds' work. It changes no result.
        out: The folder or fsspec URL of a Zarr store. Without it the results stay in memory.
        grow: If `out` holds a part of this sweep, train only the cells that it lacks.
        storage_options: For the URL's file system.
        client: A Dask client. Each of its workers' threads then takes a shard at a time.

    Returns:
        The store's contents, which are read when they are used.
    """
    given, location = dict(locals()), Location.of(out, storage_options)
    if _convert.flag(grow, "grow") and out is None:
        raise ValueError("grow=True needs out=, the store to grow")
    workers, run = 0, run_here
    if client is not None:
        require("distributed", "dask", "a sweep on a cluster")
        from . import cluster  # noqa: PLC0415

        workers, run = cluster.count_threads(client), functools.partial(cluster.run_on, client)
        given["threads"] = 1 if threads is None else threads
    job = SweepJob.of(given, here=client is None)
    grid = budget.divide(job, memory, shard_runs, workers)
    if out is None:
        kept = sum(variable.nbytes for variable in job.variables(grid).values())
        _native.check_memory(2 * kept, "the results of a sweep without out=")

    shown = Execution("sweep", progress=progress)

    def fill(store: SweepStore, donors: list[Donor]) -> None:
        needed = store.grid.shard_runs * budget.bytes_a_run(job)
        if memory is not None and needed > parse_size(memory):
            size = format_size(needed)
            warnings.warn(f"{location} keeps its shards, which need {size}: more than memory allows", stacklevel=4)
        store.check_function(job)
        if out is not None:
            sources.write(store, job)
        every = budget.costs(job, store.grid)
        costs = {shard: float(every[shard]) for shard in store.missing_shards()}
        total, left = float(every.sum()), sum(costs.values())

        def report(done: float) -> None:
            if shown.listener is not None:
                shown.listener(min(1.0, max(0.0, 1 - (left - done) / total)))

        report(0)
        run(job, store, donors, costs, report)

    with shown:
        store = growth.claim_and_fill(location, job, grid, grow, fill)
    return dataset(store).load() if out is None else dataset(store)
