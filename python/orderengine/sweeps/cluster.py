"""Runs shards on the workers of a Dask client."""

from __future__ import annotations

import itertools
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import distributed
from distributed.comm.core import CommClosedError

from .._convert import Array
from .donors import Donor
from .grid import Grid
from .job import SweepJob
from .local import Stop
from .location import Location
from .shards import Shard
from .store import SweepStore
from .summaries import write_summaries

_TASKS_A_THREAD = 2
_SECONDS_BETWEEN_COUNTS = 2.0


class _JobPlugin(distributed.WorkerPlugin):
    """The scheduler gives a plugin to each worker once, and to those that join or restart, unlike scattered data."""

    def __init__(self, job: SweepJob, location: Location, grid: Grid, donors: list[Donor]) -> None:
        self.job, self.location, self.grid, self.donors = job, location, grid, donors
        self._store: SweepStore | None = None

    def setup(self, worker: distributed.Worker) -> None:
        self.stop = Stop()

    def teardown(self, worker: distributed.Worker) -> None:
        self.stop.set()

    def store(self) -> SweepStore:
        if self._store is None:
            try:
                store = SweepStore.open(self.location)
            except FileNotFoundError:
                raise FileNotFoundError(f"a worker can't see {self.location}; use a shared folder or a URL") from None
            store.check_same(self.job)
            self._store = store
        return self._store


def _plugin(name: str) -> _JobPlugin:
    plugin = distributed.get_worker().plugins[name]
    assert isinstance(plugin, _JobPlugin)
    return plugin


def _shard_task(name: str, shard: int) -> None:
    plugin = _plugin(name)
    store = plugin.store()
    if not store.has_shard(shard):  # Dask repeats the tasks of a lost worker, even those that had written
        store.write_shard(shard, _values_task(name, shard))


def _values_task(name: str, number: int) -> dict[str, Array]:
    plugin = _plugin(name)
    shard = Shard(plugin.job, plugin.grid, number, plugin.donors)
    return shard.values(shard.train(plugin.stop.check), plugin.stop.check)


def _summary_task(name: str) -> None:
    write_summaries(_plugin(name).job, _plugin(name).store())


def count_threads(client: Any) -> int:
    """At least 1, since a cluster's workers may still be in the queue."""
    if not isinstance(client, distributed.Client):
        raise TypeError(f"client must be a distributed.Client, got {type(client).__name__}")
    return max(1, sum(client.nthreads().values()))


def run_on(
    client: Any,
    job: SweepJob,
    store: SweepStore,
    donors: list[Donor],
    costs: dict[int, float],
    report: Callable[[float], object],
) -> None:
    """As `run_here`. A store in memory is written here, and any other by the workers."""
    name, shared = f"orderengine-{uuid.uuid4().hex}", store.location.name is not None
    waiting, flying = iter(sorted(costs, key=lambda shard: -costs[shard])), dict[Any, int]()  # dear ones first
    finishing = distributed.as_completed(loop=client.loop)
    client.register_plugin(_JobPlugin(job, store.location, store.grid, donors), name=name)
    try:
        counted_at, done = -_SECONDS_BETWEEN_COUNTS, 0.0
        for _ in costs:
            if time.monotonic() - counted_at >= _SECONDS_BETWEEN_COUNTS:
                most, counted_at = _TASKS_A_THREAD * count_threads(client), time.monotonic()
            for shard in itertools.islice(waiting, max(0, most - len(flying))):
                future = client.submit(_shard_task if shared else _values_task, name, shard, key=(name, shard))
                flying[future] = shard
                finishing.add(future)
            future = next(finishing)
            values, shard = future.result(), flying.pop(future)
            if not shared:
                store.write_shard(shard, values)
            report(done := done + costs[shard])
        if not store.has_summaries:
            client.submit(_summary_task, name, key=name).result() if shared else write_summaries(job, store)
    except (CancelledError, distributed.KilledWorker, CommClosedError) as error:
        raise ConnectionError("the cluster was lost, or a shard's workers kept dying; run the sweep again") from error
    finally:
        if client.status == "running":
            client.cancel(list(flying))
            client.unregister_worker_plugin(name)
