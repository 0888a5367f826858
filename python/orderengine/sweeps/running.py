"""`sweep` itself."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike, DTypeLike

from .. import _native
from .._convert import Seeds
from .._data import Dataset
from .._execution import Execution, Progress
from .._extras import require
from .._network import AnyNetwork
from .._optimizer_base import Optimizer
from .._sizes import format_size, parse_size
from ..orders import Orders
from . import budget
from .job import Job
from .keep import Keep
from .local import run_here
from .location import Location
from .reading import dataset
from .store import SweepStore

if TYPE_CHECKING:
    import distributed
    import xarray


def sweep(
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
    out: str | os.PathLike[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    client: distributed.Client | None = None,
    progress: Progress = None,
) -> xarray.Dataset:
    """Train every combination of seed, order, optimizer value and batch size. The same call resumes it.

    A single value adds no axis. `dtype`, `backend`, `precision`, `threads`, `device` and `progress` are as in `train`.

    Args:
        orders: Its runs make the axis `order`.
        init_seeds: The axis `seed`, whose weights are `net.init(seed, init_scheme)`. It is a run's dropout seed too.
        optimizer: Each array in it is an axis of that name, such as `lr` or `clip_norm`. The others are `beta1` and
            `beta2`, `lr_scale_0` for the first pattern, `schedule_warmup` and the like, and `schedule` for the rows of
            a matrix.
        batch_size: One, or a list for the axis `batch_size`.
        held_out: Data on which each run's final weights are scored. Named columns are matched to those of `data`.
        label_smoothing, example_weights, patience, stop_at_loss: As in `train`. Several values, or rows of weights, are
            an axis. A run is judged at each of `keep.records` records, and the result gains `stopped_at`.
        keep: What to keep besides `delta_norm`, `final_loss`, the held-out metrics and `diverged_at`.
        memory: For the shards in flight, in bytes or as text; 256 MiB by default. On a cluster it is for each thread.
        shard_runs: At most so many runs a shard; by default a few seconds' work. It changes no result.
        out: The folder or fsspec URL of a Zarr store. Without it the results stay in memory.
        storage_options: For the URL's file system.
        client: A Dask client. Each of its workers' threads then takes a shard at a time.

    Returns:
        The store's contents, which are read when they are used.
    """
    location = Location.of(out, storage_options)
    workers = 0
    if client is not None:
        require("distributed", "dask", "a sweep on a cluster")
        from . import cluster  # noqa: PLC0415

        workers, threads = cluster.count_threads(client), 1 if threads is None else threads
    recipe = {
        "optimizer": optimizer,
        "example_weights": example_weights,
        "label_smoothing": label_smoothing,
        "patience": patience,
        "stop_at_loss": stop_at_loss,
    }
    problem = net, orders, init_seeds, init_scheme, recipe, batch_size, dtype
    place = {"backend": backend, "precision": precision, "threads": threads, "device": device}
    job = Job.of(data, held_out, keep, *problem, here=client is None, **place)
    grid = budget.divide(job, memory, shard_runs, workers)
    if out is None:
        kept = sum(variable.nbytes for variable in job.variables(grid).values())
        _native.check_memory(2 * kept, "the results of a sweep without out=")

    shown = Execution("sweep", progress=progress)
    with shown:
        store = SweepStore.claim(location, job, grid)
        needed = store.grid.shard_runs * budget.bytes_a_run(job)
        if memory is not None and needed > parse_size(memory):
            size = format_size(needed)
            warnings.warn(f"{location} keeps its shards, which need {size}: more than memory allows", stacklevel=2)
        missing = store.missing_shards()
        store.check_function(job, missing)

        def report(done: float) -> None:
            if shown.listener is not None:
                shown.listener(1 - (len(missing) - done) / len(store.grid))

        report(0)
        if client is None:
            run_here(job, store, missing, report)
        else:
            cluster.run_on(client, job, store, missing, report)
    return dataset(store).load() if out is None else dataset(SweepStore.open(location))
