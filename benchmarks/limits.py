"""Time and peak memory at a usual size, and with one thing at a time made ten times as large."""

from __future__ import annotations

import contextlib
import io
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

import orderengine as oe
from orderengine import cli
from orderengine.studies import kit

from .output import print_table, save_json

_CONTEXT = _DIM = 8


@dataclass(frozen=True)
class _Size:
    runs: int = 100
    width: int = 64
    depth: int = 2  # hidden layers
    vocabulary: int = 100
    examples: int = 10_000


def _train(size: _Size) -> None:
    tokens = np.random.default_rng(0).integers(size.vocabulary, size=size.examples + _CONTEXT)
    data = oe.Dataset(np.lib.stride_tricks.sliding_window_view(tokens[:-1], _CONTEXT), tokens[_CONTEXT:])
    net = oe.MLP([_CONTEXT * _DIM, *[size.width] * size.depth, size.vocabulary], embedding=(size.vocabulary, _DIM))
    orders = oe.orders.shuffled(size.examples, seeds=range(size.runs))
    result = oe.train(net, data, orders, init=net.init(0), optimizer=oe.SGD(0.01), batch_size=32, backend="cpu")
    if (result.diverged_at >= 0).any():
        raise RuntimeError("a run diverged, and so stopped early")


@dataclass(frozen=True)
class _TransformerSize:
    context: int = 32
    layers: int = 2
    vocabulary: int = 100


def _train_transformer(size: _TransformerSize) -> None:
    tokens = np.random.default_rng(0).integers(size.vocabulary, size=(400, size.context + 1))
    net = oe.Transformer(size.vocabulary, size.context, dim=64, heads=4, layers=size.layers)
    data, orders = oe.Dataset(tokens[:, :-1], tokens[:, 1:]), oe.orders.shuffled(len(tokens), seeds=range(8))
    result = oe.train(net, data, orders, init=net.init(0), optimizer=oe.AdamW(1e-3), batch_size=8, backend="cpu")
    if (result.diverged_at >= 0).any():
        raise RuntimeError("a run diverged, and so stopped early")


def _trace(steps: int) -> None:
    data, held_out = kit.hold_out(kit.digits(), 1200)
    net, orders = oe.MLP([64, 64, 10], activation="tanh"), oe.orders.with_replacement(1200, 20 * steps, seeds=range(8))
    found = oe.influence(net, data, orders, init=net.init(0), optimizer=oe.SGD(0.02), batch_size=20, target=held_out)
    if np.isnan(found.value).any():
        raise RuntimeError("a run diverged, and so stopped early")


def _search(books: int) -> None:
    """Its budget pays for 100 whole orders."""
    data, held_out = kit.hold_out(kit.digits(), 1400)
    shelf = [data[start : start + 20] for start in range(0, 20 * books, 20)]
    search = partial(oe.analysis.best_order, optimizer=oe.SGD(0.1), carry_optimizer=False, batch_size=4)
    search(oe.MLP([64, 32, 10]), shelf, target=held_out, budget=100 * books)


def _commute(books: list[Path]) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main(["commute", *map(str, books)]):
            raise RuntimeError("orderengine commute failed")


def _write_book(path: Path, megabytes: int, seed: int) -> Path:
    """Made-up words with accents, at Zipf's frequencies. One megabyte of them is repeated."""
    random = np.random.default_rng(seed)
    letters = list("abcdefghijklmnopqrstuvwxyzéè")
    words = ["".join(random.choice(letters, random.integers(2, 9))) for _ in range(5000)]
    lines = (" ".join(words[rank] for rank in line) for line in random.zipf(1.2, (30_000, 12)) % len(words))
    block = "\n".join(lines).encode()[: 10**6].decode(errors="ignore").encode().ljust(10**6, b".")
    with path.open("wb") as file:
        file.writelines([block] * megabytes)
    return path


def _measure(job: Callable[[], None]) -> dict[str, float]:
    start, cpu_start = time.perf_counter(), time.process_time()
    job()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "peak_megabytes": int(peak) * 1024 / 1e6}


def run(out: Path) -> None:
    jobs: dict[str, Callable[[], None]] = {}
    for kind, train, usual in (("MLP", _train, _Size()), ("Transformer", _train_transformer, _TransformerSize())):
        jobs[f"`{kind}`, usual"] = partial(train, usual)  # type: ignore[arg-type]
        for name, value in vars(usual).items():
            jobs[f"`{kind}`, {name} {10 * value:,}"] = partial(train, replace(usual, **{name: 10 * value}))  # type: ignore[arg-type]
    jobs |= {f"`influence`, {steps:,} steps": partial(_trace, steps) for steps in (5_000, 50_000)}
    jobs |= {f"`best_order`, {books} books": partial(_search, books) for books in (7, 70)}
    with tempfile.TemporaryDirectory() as folder:
        for megabytes in (1, 100):
            books = [_write_book(Path(folder, f"{megabytes}-{seed}.txt"), megabytes, seed) for seed in range(2)]
            jobs[f"`orderengine commute`, two books of {megabytes} MB"] = partial(_commute, books)
        # A process for each, so that the peak is its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            results = {name: pool.submit(_measure, job).result() for name, job in jobs.items()}
    save_json(out / "limits.json", results)
    print_table(
        ["Job", "Seconds", "CPU seconds", "Peak MB"],
        [
            [name, f"{row['seconds']:.1f}", f"{row['cpu_seconds']:.1f}", f"{row['peak_megabytes']:,.0f}"]
            for name, row in results.items()
        ],
    )
