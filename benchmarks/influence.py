"""What `influence` costs, in trainings and beside JAX, and its memory over a long run."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import orderengine as oe

from . import machine, output
from .contest import Contest, Contestant, Entry
from .ours import optimizer_of
from .recipes import NAMED, time_ratio
from .workloads import TARGET_EXAMPLES, AnyWorkload, Inputs, Workload, make_inputs

OURS = Contestant("orderengine", "influence", "by_example")
JAX = Contestant("JAX", "jax_peers", "influence")
IMAGES = Workload("images", (784, 128, 64, 10), 50, "momentum", 4, 500, "tanh")


def _calls(
    workload: AnyWorkload, inputs: Inputs
) -> tuple[functools.partial[oe.Result], functools.partial[oe.Influence]]:
    data = oe.Dataset(inputs.x, inputs.y)
    settings: dict[str, Any] = {
        "init": inputs.init,
        "optimizer": optimizer_of(workload),
        "batch_size": workload.batch,
        "backend": "cpu",
    }
    train = functools.partial(oe.train, workload.net, data, inputs.orders, progress=False, **settings)
    return train, functools.partial(oe.influence, *train.args, target=data[:TARGET_EXAMPLES], **train.keywords)


def by_example(workload: AnyWorkload, inputs: Inputs) -> list[Entry]:
    return [Entry("", _calls(workload, inputs)[1], lambda found: np.asarray(found.by_example[:, 0]))]


def _in_trainings(workload: AnyWorkload, rounds: int) -> list[float]:
    """The cost of the first target, and of each further one."""
    train, influence = _calls(workload, make_inputs(workload))
    three = functools.partial(influence, target=[influence.keywords["target"]] * 3)
    first = time_ratio(influence, train, rounds)
    return [first, (time_ratio(three, train, rounds) - first) / 2]


def run(rounds: int, out: Path) -> None:
    hardware = machine.describe("jax")
    images = replace(IMAGES, runs=2 * hardware["cores"])
    workloads = [
        images,
        replace(images, name="images, Adam", optimizer="adam"),
        replace(NAMED["digits"], runs=128),
        replace(NAMED["toy"], runs=512),
        replace(NAMED["makemore"], runs=hardware["cores"]),
    ]
    costs = {workload.name: _in_trainings(workload, rounds) for workload in workloads}
    with Contest([OURS, JAX]) as contest:
        scores = contest.hold(images, rounds)
    with Contest([OURS]) as contest:
        long = contest.hold(replace(images, runs=1, steps=100_000), 1)[OURS.name]
    jax = scores[JAX.name]
    figures = {
        "`images`, times JAX": f"{jax.seconds / scores[OURS.name].seconds:.2f} ({jax.label})",
        "One run of 100,000 steps": f"{long.seconds:.0f} s, and {long.peak_bytes / 2**20:.0f} MiB for the process",
    }
    output.save_json(out / "influence.json", {"machine": hardware, "trainings": costs, "figures": figures})
    rows = [[f"`{name}`", *(f"{cost:.1f}" for cost in each)] for name, each in costs.items()]
    output.print_table(["Trainings", "One target", "Each further one"], rows)
    output.print_table(["What", "Measured"], list(figures.items()))
