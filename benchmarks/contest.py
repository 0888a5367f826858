"""Times contestants side by side. Each has a process of its own, and they take turns, so noise hits all alike."""

from __future__ import annotations

import importlib
import multiprocessing
import os
import resource
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .workloads import AnyWorkload, Array, make_inputs

# Float32 runs drift apart, most of all where a ReLU flips. Another order or optimizer is off by 0.1 or more.
TOLERANCE = 0.02
CHECKED_RUNS = 8


@dataclass(frozen=True)
class Entry:
    """One way for a contestant to do a job. Only `run` is timed; `deltas` turns its result into `(runs, P)`."""

    label: str
    run: Callable[[], Any]
    deltas: Callable[[Any], Array]
    share: float = 1  # of the runs that `run` trains, the first ones, if it takes them strictly one after another


@dataclass(frozen=True)
class Contestant:
    name: str
    module: str
    function: str  # (workload, inputs, **options) -> list[Entry]
    options: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    tolerance: float = TOLERANCE


@dataclass
class Score:
    label: str
    seconds: float
    difference: float  # from the first contestant's deltas: relative, the median over the checked runs
    peak_bytes: int


class _Lane:
    """The state of a contestant's process."""

    entry: Entry

    @classmethod
    def prepare(cls, contestant: Contestant, workload: AnyWorkload) -> tuple[str, Array]:
        os.environ.update(contestant.environment)
        module = importlib.import_module(f".{contestant.module}", __package__)
        entries = getattr(module, contestant.function)(workload, make_inputs(workload), **contestant.options)
        if len(entries) > 1:
            entries.sort(key=lambda entry: min(_seconds(entry.run) for _ in range(2)))  # the first one compiles
        cls.entry = entries[0]
        checked = np.unique(np.linspace(0, workload.runs - 1, CHECKED_RUNS).astype(int))
        deltas = cls.entry.deltas(cls.entry.run())
        return cls.entry.label, deltas[checked[checked < len(deltas)]]

    @classmethod
    def time(cls) -> float:
        """The best of several short calls: on a virtual machine the first may wait for memory that sat idle."""
        times = [_seconds(cls.entry.run)]
        while sum(times) < (1 if len(times) == 1 else 0.25):
            times.append(_seconds(cls.entry.run))
        return min(times) / cls.entry.share

    @staticmethod
    def peak_bytes() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = run()
    seconds = time.perf_counter() - start
    del result  # freed off the clock
    return seconds


class Contest:
    def __init__(self, contestants: Iterable[Contestant]) -> None:
        context = multiprocessing.get_context("forkserver")
        self._lanes = [(contestant, ProcessPoolExecutor(1, context)) for contestant in contestants]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for _contestant, process in self._lanes:
            process.shutdown()

    def hold(
        self, workload: AnyWorkload, rounds: int, each_round: Callable[[], None] = lambda: None
    ) -> dict[str, Score]:
        """Checks that everyone reaches the same weights, then keeps the best time of each."""
        scores: dict[str, Score] = {}
        expected = None
        for contestant, process in self._lanes:
            label, deltas = process.submit(_Lane.prepare, contestant, workload).result()
            expected = deltas if expected is None else expected
            sizes = np.maximum(np.linalg.norm(expected[: len(deltas)], axis=1), 1e-30)
            difference = float(np.median(np.linalg.norm(deltas - expected[: len(deltas)], axis=1) / sizes))
            if not difference <= contestant.tolerance:
                raise AssertionError(f"{contestant.name} is off by {difference:.2g} on {workload}")
            scores[contestant.name] = Score(label, np.inf, difference, 0)
        for _ in range(rounds):
            each_round()
            for contestant, process in self._lanes:
                time.sleep(0.05)  # the last contestant's threads may still be spinning
                score = scores[contestant.name]
                score.seconds = min(score.seconds, process.submit(_Lane.time).result())
                score.peak_bytes = process.submit(_Lane.peak_bytes).result()
        return scores
