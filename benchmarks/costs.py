"""The rest of a call, and how time and memory grow with runs, steps and cores."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import orderengine as oe

from . import machine, output
from .contest import Contest
from .ours import whole_call
from .table import OURS
from .workloads import EXAMPLES, WORKLOADS, Workload, make_inputs

TOY, ONLINE, DIGITS, MNIST1D, _, WIDE, CHARACTERS = WORKLOADS
Call = Callable[[], object]


def best_seconds(*calls: Call, rounds: int = 7) -> list[float]:
    """The calls take turns."""
    best = [np.inf] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            start = time.perf_counter()
            call()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def _training(workload: Workload, **options: object) -> Call:
    return whole_call(workload, make_inputs(workload), backend="cpu", **options)[0].run


def _data(workload: Workload) -> oe.Dataset:
    inputs = make_inputs(workload)
    return oe.Dataset(inputs.x, inputs.y)


def _around_training() -> dict[str, str]:
    net, data = TOY.net, _data(TOY)
    idle = functools.partial(oe.train, net, data, np.zeros((1, 1), int), init=net.init(0), optimizer=oe.SGD())
    lazy = oe.orders.shuffled(200, epochs=1, seeds=range(TOY.runs))
    train = functools.partial(oe.train, net, data, init=net.init(0), optimizer=oe.SGD(TOY.lr), backend="cpu")
    from_lazy, from_array = best_seconds(functools.partial(train, lazy), functools.partial(train, lazy.to_array()))
    large = oe.orders.shuffled(60_000, seeds=range(200))
    x, y = np.ones((60_000, 784), np.float32), np.zeros(60_000, np.int64)
    frame = pd.DataFrame(np.ones((20_000, 19))).assign(flag=True)
    from_frame = best_seconds(lambda: oe.Dataset(frame, y[:20_000]))[0]
    visits, books = (
        oe.orders.blocks([50, 50], np.arange(100_000) % 2, seeds=0),
        oe.orders.alternating([50] * 100_000, seeds=0),
    )
    many = " and ".join(f"{seconds:.2f}" for seconds in best_seconds(visits.to_array, books.to_array))
    return {
        "A `train` call of one step": f"{best_seconds(idle, rounds=5000)[0] * 1e6:.0f} µs",
        "`net.init` of `toy` for a million seeds": f"{best_seconds(lambda: net.init(range(10**6)), rounds=3)[0]:.2f} s",
        "`toy` on lazy orders, over the time on their array": f"{from_lazy / from_array:.2f}",
        "Expanding shuffles of 60,000": f"{12 / best_seconds(large.to_array)[0]:.0f} million indices a second",
        "Expanding `blocks` of 100,000 visits, and `alternating` of 100,000 books, of 50 examples each": f"{many} s",
        "Copying and checking 60,000 x 784 inputs": f"{best_seconds(lambda: oe.Dataset(x, y))[0] * 1e3:.0f} ms",
        "The same for a 20,000 x 20 data frame with a column of booleans": f"{from_frame * 1e3:.0f} ms",
    }


def _queries() -> dict[str, str]:
    figures = {}
    for workload, runs in ((TOY, 1024), (DIGITS, 64), (CHARACTERS, 16)):
        arguments = workload.net, workload.net.init(range(runs)), _data(workload)
        calls = (functools.partial(query, *arguments, backend="cpu") for query in (oe.evaluate, oe.gradient))
        evaluate, gradient = best_seconds(*calls)
        forward = 2 * np.dot(workload.widths[:-1], workload.widths[1:]) * runs * EXAMPLES
        both = replace(workload, runs=runs, steps=1, batch=EXAMPLES).flops
        speeds = f"{forward / evaluate / 1e9:.0f} and {both / gradient / 1e9:.0f} GFLOP/s"
        figures[f"`evaluate` and `gradient`, {runs} runs of `{workload.name}`"] = speeds
    return figures


def _dead_units() -> dict[str, str]:
    """Units that die after the first step leave moments that decay for ever."""
    net, data, steps = DIGITS.net, _data(DIGITS), 5000
    train = functools.partial(oe.train, net, data, optimizer=oe.Adam(1e-4, (0.9, 0.98)), batch_size=4, backend="cpu")
    orders = oe.orders.with_replacement(EXAMPLES, 4 * steps, seeds=range(8))
    alive = train(orders, init=net.init(0), steps=(0, 10)).state
    dead = alive[:]
    net.unflatten(dead.weights)["layers.0.bias"][:, ::2] = -100
    times = best_seconds(*(functools.partial(train, orders, init=state) for state in (dead, alive)), rounds=3)
    return {f"{steps:,} Adam steps with half a layer dead, over the time with none": f"{times[0] / times[1]:.2f}"}


def _zeros() -> dict[str, str]:
    """Fashion-MNIST's pixels are half zeros, and MNIST's four fifths."""
    pixels = Workload("pixels", (784, 96, 10), 1, "sgd", 16, 2000)
    inputs, figures = make_inputs(pixels), {}
    train = functools.partial(oe.train, pixels.net, orders=inputs.orders, init=inputs.init, optimizer=oe.SGD(0.01))
    for share in (0.5, 0.8):
        x = np.where(np.random.default_rng(1).random(inputs.x.shape) < share, 0, np.abs(inputs.x) / 4)
        calls = (functools.partial(train, oe.Dataset(each, inputs.y), backend="cpu") for each in (x + 0.001, x))
        dense, sparse = best_seconds(*calls)
        figures[f"784-96-10 at batch 1 with {share:.0%} zeros, over its speed with none"] = f"{dense / sparse:.2f}"
    return figures


def _growth() -> dict[str, str]:
    figures = {}
    small = replace(DIGITS, runs=64)
    for what, large in (("runs", replace(small, runs=640)), ("steps", replace(small, steps=1000))):
        scores = []
        for workload in (small, large):
            with Contest([OURS]) as contest:
                scores.append(contest.hold(workload, 5)[OURS.name])
        arrays = [4 * job.runs * (3 * job.net.n_params + job.steps * job.batch) for job in (small, large)]
        figures[f"Ten times the {what} of `digits`"] = (
            f"{scores[1].seconds / scores[0].seconds:.1f} times the time; "
            f"{(scores[1].peak_bytes - scores[0].peak_bytes) / 2**20:.0f} MiB more memory, "
            f"for {(arrays[1] - arrays[0]) / 2**20:.0f} MiB more of orders and outputs"
        )
    return figures


def _cores(cores: int, isa: str) -> dict[str, str]:
    figures = {}
    for workload in (TOY, ONLINE, DIGITS, MNIST1D, replace(WIDE, runs=1)):
        one, every = best_seconds(_training(workload, threads=1), _training(workload, threads=cores), rounds=9)
        name = f"`{workload.name}`" if workload.runs > 1 else "one run of `wide`"
        figures[f"{cores} cores over one, {name}"] = f"{one / every:.2f}"
    bare = machine.peak_gflops(isa, cores) / machine.peak_gflops(isa, 1)
    return {**figures, f"{cores} cores over one, bare multiply-adds": f"{bare:.2f}"}


def run(out: Path) -> None:
    hardware = machine.describe()
    figures = _around_training() | _queries() | _dead_units() | _zeros() | _growth()
    figures |= _cores(hardware["cores"], hardware["isa"])
    output.save_json(out / "costs.json", {"machine": hardware, "figures": figures})
    output.print_table(["What", "Measured"], list(figures.items()))
