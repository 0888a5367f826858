"""Runs shards in this process."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from .._result import Result
from .donors import Donor
from .job import SweepJob
from .shards import Shard
from .store import SweepStore
from .summaries import write_summaries


class Stop(threading.Event):
    def check(self, _: object = None) -> None:
        if self.is_set():
            raise CancelledError


def run_here(
    job: SweepJob, store: SweepStore, donors: list[Donor], costs: dict[int, float], report: Callable[[float], object]
) -> None:
    """While the engine trains a shard, a thread measures and writes the one before.

    Args:
        costs: The shards to make, with each one's cost. `report` hears the sum of what is done.
    """
    stop, done = Stop(), 0.0

    def finish(number: int, shard: Shard, result: Result | None) -> None:
        store.write_shard(number, shard.values(result, stop.check))

    with ThreadPoolExecutor(1, "orderengine-sweep") as writer:
        writing: Future[None] = writer.submit(stop.check)
        try:
            for number, cost in costs.items():
                if not store.has_shard(number):  # or a twin has made it
                    if job.place["backend"] == "triton":  # whose interpreter can't run on two threads at once
                        writing.result()
                    shard = Shard(job, store.grid, number, donors)
                    result = shard.train(lambda part, done=done, cost=cost: report(done + part * cost))  # type: ignore[misc]
                    writing.result()
                    writing = writer.submit(finish, number, shard, result)
                    del shard, result
                done += cost
            writing.result()
        finally:
            stop.set()
    if not store.has_summaries:
        write_summaries(job, store)
