"""The cycles that a step takes, beside the least that each part of this machine allows."""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from . import machine, output
from .ours import chosen_kernel, whole_call
from .workloads import Workload, make_inputs

MOMENTS = {"sgd": 0, "momentum": 1, "adam": 2, "adamw": 2}
UPDATE_OPERATIONS = {"sgd": 1, "momentum": 5, "adam": 12, "adamw": 17}  # a weight, as core/rules rounds and flushes
FIRST_CACHE_BYTES = 16 << 10
LIMITS = ("Arithmetic", "Loads and stores", "Cache traffic")


def _least_seconds(workload: Workload, state_bytes: int, isa: str, cores: int) -> dict[str, float]:
    """Of one step of one run, on all cores. Activations, the loss, padding and copies count as free."""
    weights = workload.net.n_params
    passed_back = sum(a * b for a, b in itertools.pairwise(workload.widths[0 if workload.embedding else 1 :]))
    operations = workload.batch * (2 * weights + passed_back) + UPDATE_OPERATIONS[workload.optimizer] * weights
    rewritten = weights * (1 + MOMENTS[workload.optimizer])

    def moving(size: int) -> float:
        """The update can share its sweep with a forward pass, but not with the backward pass too."""
        rewrites, reads = (machine.rate(loop, isa, cores, size) for loop in ("rewrite_all", "read_all"))
        return rewritten / rewrites + passed_back / reads

    arithmetic = operations / machine.rate("multiply_add", isa, cores)
    if MOMENTS[workload.optimizer] == 2:
        arithmetic = max(arithmetic, weights / machine.rate("root_and_divide", isa, cores, FIRST_CACHE_BYTES))
    return dict(zip(LIMITS, (arithmetic, moving(FIRST_CACHE_BYTES), moving(state_bytes)), strict=True))


def _account(workload: Workload, rounds: int, isa: str, cores: int) -> dict[str, float]:
    """A cycle is the time of two bare multiply-adds of vectors on one core."""
    inputs = make_inputs(workload)
    kernel = chosen_kernel(workload, inputs)
    lanes = machine.VECTOR_BYTES[isa] // 4
    state_bytes = 4 * workload.net.n_params * (1 + MOMENTS[workload.optimizer]) * (lanes if kernel == "lanes" else 1)
    train = whole_call(workload, inputs, backend="cpu")[0].run
    turns = []
    for _ in range(rounds):
        start = time.perf_counter()
        train()
        taken = (time.perf_counter() - start) / (workload.runs * workload.steps)
        cycle = 2 * lanes / machine.rate("multiply_add", isa, cores)
        turns.append({"Taken": taken, "cycle": cycle, **_least_seconds(workload, state_bytes, isa, cores)})
    best = {name: min(turn[name] for turn in turns) for name in turns[0]}
    return {"KiB of state": state_bytes / 1024} | {name: best[name] / best["cycle"] for name in ("Taken", *LIMITS)}


def run(workloads: Sequence[Workload], rounds: int, out: Path) -> None:
    hardware = machine.describe()
    dense = [workload for workload in workloads if workload.features == "normal"]
    rows = {workload.name: _account(workload, rounds, hardware["isa"], hardware["cores"]) for workload in dense}
    output.save_json(out / "account.json", {"machine": hardware, "cycles": rows})
    output.print_table(
        ["Cycles a step of one run", *next(iter(rows.values())), "Largest, as a share of those taken"],
        [
            [
                name,
                *(f"{value:,.0f}" for value in row.values()),
                f"{np.max([row[k] for k in LIMITS]) / row['Taken']:.0%}",
            ]
            for name, row in rows.items()
        ],
    )
