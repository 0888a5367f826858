"""Seeded random shapes, beside tuned JAX."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from . import machine, output
from .contest import Contest
from .table import JAX_TUNED, OURS, summarize
from .workloads import Workload

# Each class of shapes: its largest width, its largest batch and its fewest runs. A shape counts in the last it fits.
CLASSES = {
    "any shape": (600, 256, 1),
    "batch up to 64": (600, 64, 1),
    "widths up to 64, batch up to 8, hundreds of runs": (64, 8, 200),
    "widths up to 16, batch up to 8, hundreds of runs": (16, 8, 200),
}


def class_of(workload: Workload) -> str:
    return [
        name
        for name, (widest, batch, runs) in CLASSES.items()
        if max(workload.widths) <= widest and workload.batch <= batch and workload.runs >= runs
    ][-1]


def sample(seed: int, cores: int) -> Workload:
    """Half of the widths are uniform and half log-uniform; the steps make the job about 30 ms long."""
    random = np.random.default_rng(seed)

    def between(lowest: int, highest: int) -> int:
        return round(float(np.exp(random.uniform(np.log(lowest), np.log(highest)))))

    kind = (0, 1, 0, 1, 2, 3)[seed % 6]
    widest, batch, fewest = list(CLASSES.values())[kind]
    depth = int(random.integers(1, 6))
    widths = [
        between(1, widest) if random.random() < 0.5 else int(random.integers(widest)) + 1 for _ in range(depth + 1)
    ]
    widths[-1] = max(2, widths[-1])  # one class would have no gradient
    workload = Workload(
        f"shape {seed}",
        tuple(widths),
        between(65 if kind == 0 else 1, batch),
        str(random.choice(["sgd", "momentum", "adam"])),
        cores * between(fewest // cores, 500)
        if fewest > 1
        else int(random.choice([1, cores, cores, 3 * cores, 16 * cores])),
        1,
        str(random.choice(["relu", "relu", "tanh", "gelu_tanh", "sigmoid"])),
    )
    step = workload.flops + workload.runs * (20 * workload.net.n_params + 3000 * workload.batch)
    return replace(workload, steps=int(np.clip(3e9 / step, 20, 400)))


def run(seeds: range, rounds: int, out: Path) -> None:
    hardware = machine.describe("jax")
    rows = []
    with Contest([OURS, replace(JAX_TUNED, tolerance=0.05)]) as contest:
        for seed in seeds:
            workload = sample(seed, hardware["cores"])
            rows.append(
                {"class": class_of(workload), **summarize(workload, contest.hold(workload, rounds), [JAX_TUNED])}
            )
            speed = rows[-1]["contestants"][OURS.name]["gflops"]
            print(f"{seed:3} {rows[-1]['times_fastest_peer']:6.2f}x {speed:6.1f} GFLOP/s  {workload}", file=sys.stderr)
            output.save_json(out / "shapes.json", {"machine": hardware, "rows": rows})
    classes = {name: found for name in CLASSES if (found := [row for row in rows if row["class"] == name])}
    table = []
    for name, found in classes.items():
        ratios = [row["times_fastest_peer"] for row in found]
        table.append([name, str(len(ratios)), *(f"{pick(ratios):.2f}" for pick in (np.min, np.median, np.max))])
    output.print_table(["Times tuned JAX", "Shapes", "Lowest", "Median", "Highest"], table)
    _draw(classes, out / "shapes.svg")


def _draw(classes: dict[str, list[dict[str, Any]]], path: Path) -> None:
    figure, axes = output.new_chart("Random shapes", "Operations in one step of one run", "Times tuned JAX")
    for (name, rows), colour, marker in zip(classes.items(), output.COLOURS, "os^D", strict=False):
        sizes = [Workload(**{**row["workload"], "runs": 1, "steps": 1}).flops for row in rows]
        ratios = [row["times_fastest_peer"] for row in rows]
        axes.scatter(sizes, ratios, s=20, color=colour, marker=marker, label=name)
    axes.axhline(1, color="black", linestyle=":")
    axes.set(xscale="log", yscale="log")
    axes.set_yticks([1, 2, 3, 5, 10, 20], ["1", "2", "3", "5", "10", "20"])
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None})
