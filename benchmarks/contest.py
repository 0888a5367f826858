"""Times contestants side by side. Each has a process of its own, and they take turns, so noise hits all alike."""

from __future__ import annotations

import importlib
import math
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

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
    """A contestant that failed has NaN for its numbers."""

    label: str = ""
    seconds: float = math.nan
    difference: float = math.nan  # from the first sound contestant's deltas: relative, the median over the checked runs
    peak_bytes: float = math.nan
    failure: str | None = None


def fastest(scores: dict[str, Score], contestants: Iterable[Contestant]) -> float:
    """The least time among those that did not fail."""
    return float(np.fmin.reduce([scores[contestant.name].seconds for contestant in contestants]))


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
    """With `compile_together`, contestants prepare at the same time. That suits only those with one entry each."""

    failures: ClassVar[list[str]] = []  # of all contests

    def __init__(self, contestants: Iterable[Contestant], *, compile_together: bool = False) -> None:
        self._contestants = list(contestants)
        self._processes = {contestant.name: _new_process() for contestant in self._contestants}
        self._compile_together = compile_together

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.shutdown()

    def hold(
        self, workload: AnyWorkload, rounds: int, each_round: Callable[[], None] = lambda: None
    ) -> dict[str, Score]:
        """Checks that everyone reaches the same weights, then keeps the best time of each."""
        scores: dict[str, Score] = {}
        expected = None
        for contestant, prepared in zip(self._contestants, self._prepare(workload), strict=True):
            with self._at_own_risk(contestant.name, workload, scores):
                label, deltas = prepared.result()
                expected = deltas if expected is None else expected
                scores[contestant.name] = Score(label, math.inf, _difference(deltas, expected, contestant.tolerance))
        for _ in range(rounds):
            each_round()
            for name, score in scores.items():
                if score.failure:
                    continue
                time.sleep(0.05)  # the last contestant's threads may still be spinning
                with self._at_own_risk(name, workload, scores):
                    score.seconds = min(score.seconds, self._processes[name].submit(_Lane.time).result())
                    score.peak_bytes = self._processes[name].submit(_Lane.peak_bytes).result()
        return scores

    def _prepare(self, workload: AnyWorkload) -> list[Future[tuple[str, Array]]]:
        futures = []
        for contestant in self._contestants:
            futures.append(self._processes[contestant.name].submit(_Lane.prepare, contestant, workload))
            if not self._compile_together:
                wait(futures)
        return futures

    @contextmanager
    def _at_own_risk(self, name: str, workload: AnyWorkload, scores: dict[str, Score]) -> Iterator[None]:
        """A failure costs one score. The process is replaced, since it may be dead or its GPU context spoiled."""
        try:
            yield
        except Exception as error:
            scores[name] = Score(failure=f"{type(error).__name__}: {error}")
            self.failures.append(f"{name} failed on {workload}: {scores[name].failure}")
            print(self.failures[-1], error.__cause__ or "", file=sys.stderr)
            self._processes[name].shutdown()
            self._processes[name] = _new_process()


def _new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))


def _difference(deltas: Array, expected: Array, tolerance: float) -> float:
    runs = min(len(deltas), len(expected))
    sizes = np.maximum(np.linalg.norm(expected[:runs], axis=1), 1e-30)
    difference = float(np.median(np.linalg.norm(deltas[:runs] - expected[:runs], axis=1) / sizes))
    if not difference <= tolerance:
        raise AssertionError(f"its deltas are off by {difference:.2g}")
    return difference
