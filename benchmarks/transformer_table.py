"""The transformer workloads and seeded random ones, beside tuned JAX and a PyTorch process a core."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from . import machine, output
from .contest import Contest, Contestant
from .table import JAX_TUNED, OURS, geometric_mean, summarize
from .workloads import TRANSFORMERS, TransformerWorkload

PEERS = (JAX_TUNED, Contestant("PyTorch", "torch_transformer", "process_a_core"))


def sample(seed: int, cores: int) -> TransformerWorkload:
    """Every fifth has one run alone, and every fifth a context of 256. The steps make about 5 GFLOP."""
    random = np.random.default_rng(seed)

    def between(lowest: int, highest: int) -> int:
        return round(float(np.exp(random.uniform(np.log(lowest), np.log(highest)))))

    context = 256 if seed % 5 == 1 else between(2, 128)
    heads = between(1, 6)
    workload = TransformerWorkload(
        f"transformer {seed}",
        vocabulary=between(8, 300),
        context=context,
        dim=heads * 4 * between(2, min(16, 48 // heads)),
        heads=heads,
        layers=between(1, 3),
        batch=between(2, min(64, 2048 // context)),
        runs=1 if seed % 5 == 0 else cores * between(1, 8),
        steps=1,
    )
    return replace(workload, steps=int(np.clip(5e9 / workload.flops, 4, 50)))


def run(seeds: range | None, rounds: int, out: Path) -> None:
    """The named workloads, or random ones for these seeds."""
    hardware = machine.describe("jax", "torch")
    workloads = TRANSFORMERS if seeds is None else [sample(seed, hardware["cores"]) for seed in seeds]
    rows, peaks = [], []
    with Contest([OURS, *PEERS]) as contest:
        for workload in workloads:
            rows.append(summarize(workload, contest.hold(workload, rounds), PEERS))
            peaks.append(machine.peak_gflops(hardware["isa"], hardware["cores"]))
            speeds = "".join(f"{score['gflops']:7.1f}" for score in rows[-1]["contestants"].values())
            print(f"{rows[-1]['times_fastest_peer']:5.2f}x {speeds} GFLOP/s  {workload}", file=sys.stderr)
    ratios = [row["times_fastest_peer"] for row in rows]
    mean = geometric_mean(ratios)
    results = {"machine": hardware, "peak_gflops": max(peaks), "geometric_mean": mean, "rows": rows}
    output.save_json(out / ("transformers.json" if seeds is None else "random-transformers.json"), results)
    print(f"{hardware}, peak {max(peaks):.0f} GFLOP/s")
    print(f"The ratios' geometric mean is {mean:.2f}, and the lowest {np.min(ratios):.2f}.\n")
    output.print_table(
        ["GFLOP/s", *rows[0]["contestants"], "Times the fastest peer"],
        [
            [
                row["workload"]["name"],
                *(f"{score['gflops']:.1f}" for score in row["contestants"].values()),
                f"{ratio:.2f}",
            ]
            for row, ratio in zip(rows, ratios, strict=True)
        ],
    )
