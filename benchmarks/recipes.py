"""What each recipe costs, as the time of a job with it over the time without."""

from __future__ import annotations

import functools
import timeit
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import orderengine as oe

from . import machine, output
from .costs import Call
from .ours import optimizer_of
from .workloads import EXAMPLES, TRANSFORMERS, WORKLOADS, AnyWorkload, Workload, make_inputs

NAMED = {workload.name: workload for workload in (*WORKLOADS, *TRANSFORMERS)}


def time_ratio(call: Call, plain: Call, turns: int) -> float:
    """The median over turns, each of which times both, since the machine's speed drifts."""
    seconds = [[timeit.timeit(each, number=1) for each in (plain, call, call, plain)] for _ in range(turns)]
    return float(np.median([(first + second) / (before + after) for before, first, second, after in seconds]))


def _recipes(workload: AnyWorkload, turns: int) -> dict[str, float]:
    inputs, plain = make_inputs(workload), optimizer_of(workload)
    job = workload.net, oe.Dataset(inputs.x, inputs.y), inputs.orders
    train = functools.partial(
        oe.train, *job, init=inputs.init, optimizer=plain, batch_size=workload.batch, backend="cpu"
    )
    weights = np.random.default_rng(0).random((workload.runs, EXAMPLES), np.float32)
    *_, last_matrix = (name for name, shape in workload.net.shapes.items() if len(shape) == 2)
    recipes: dict[str, dict[str, Any]] = {
        "Clipping": {"optimizer": plain._but(clip_norm=0.1)},
        "Cosine schedule": {"optimizer": plain._but(schedule=oe.schedules.cosine(warmup=5))},
        "Example weights": {"example_weights": weights},
        "Label smoothing": {"label_smoothing": 0.1},
        "Only the last layer learns": {"optimizer": plain._but(lr_scale={"*": 0, last_matrix: 1})},
    }
    if workload.batch > 1:  # at batch 1 it takes a hundred times as long
        recipes["Muon"] = {"optimizer": oe.Muon(workload.lr)}
    return {name: time_ratio(functools.partial(train, **recipe), train, turns) for name, recipe in recipes.items()}


def _stopping(workload: Workload, turns: int) -> dict[str, float]:
    """Nine runs in ten stop at the first of ten records: in a sweep, and in a call where each tenth run goes on."""
    inputs = make_inputs(replace(workload, runs=1, steps=1))
    orders = oe.orders.with_replacement(EXAMPLES, workload.steps * workload.batch, seeds=range(workload.runs))
    net, data = workload.net, oe.Dataset(inputs.x, inputs.y)
    settings: dict[str, Any] = {"optimizer": optimizer_of(workload), "batch_size": workload.batch, "backend": "cpu"}
    sweep: Callable[..., object] = functools.partial(oe.sweep, net, data, progress=False)
    train = functools.partial(
        oe.train, net, data, orders, init=inputs.init, record_every=workload.steps // 10, **settings
    )
    limits = np.r_[0, 1e3 * np.arange(1, 10)]
    tenth = orders[: workload.runs // 10]
    return {
        "sweep": time_ratio(
            lambda: sweep(tenth, stop_at_loss=limits, **settings), lambda: sweep(orders, **settings), turns
        ),
        "train": time_ratio(lambda: train(stop_at_loss=np.resize(limits, workload.runs)), train, turns),
    }


def run(rounds: int, out: Path) -> None:
    costs = {name: _recipes(NAMED[name], rounds) for name in ("makemore", "mnist1d", "toy")}
    toy, _, _, mnist1d, *_ = WORKLOADS
    longer = replace(toy, runs=4000, steps=20_000), replace(mnist1d, runs=120, steps=400)
    stopping = {workload.name: _stopping(workload, -(-rounds // 4)) for workload in longer}
    output.save_json(out / "recipes.json", {"machine": machine.describe(), "costs": costs, "stopping": stopping})
    rows = [
        [recipe, *(f"{each[recipe]:.2f}" if recipe in each else "" for each in costs.values())]
        for recipe in costs["makemore"]
    ]
    output.print_table(["Time with it, over the time without", *(f"`{name}`" for name in costs)], rows)
    shares = [[f"`{name}`", *(f"{share:.0%}" for share in each.values())] for name, each in stopping.items()]
    output.print_table(["Share of the full time, if nine runs in ten stop", "`sweep`", "`train`"], shares)
