"""The named workloads, beside every peer on the CPU."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from . import machine, output
from .contest import Contest, Contestant, Score, fastest
from .workloads import AnyWorkload, Workload

OURS = Contestant("orderengine", "ours", "whole_call", {"backend": "cpu"})
OURS_AVX2 = Contestant("orderengine AVX2", "ours", "whole_call", {"backend": "cpu"}, {"ORDERENGINE_ISA": "avx2"}, 0)
JAX_TUNED = Contestant("JAX tuned", "jax_peers", "tuned")
PEERS = (JAX_TUNED, Contestant("JAX vmap", "jax_peers", "vmap"), Contestant("torch.func", "torch_peers", "vmap"))


def summarize(workload: AnyWorkload, scores: dict[str, Score], peers: Sequence[Contestant]) -> dict[str, Any]:
    return {
        "workload": asdict(workload),
        "times_fastest_peer": fastest(scores, peers) / scores[OURS.name].seconds,
        "contestants": {
            name: {
                **asdict(score),
                "gflops": workload.flops / score.seconds / 1e9,
                "runs_a_second": workload.runs / score.seconds,
            }
            for name, score in scores.items()
        },
    }


def geometric_mean(ratios: Sequence[float]) -> float:
    """NaN if one is missing."""
    return float(np.exp(np.mean(np.log(ratios))))


def run(workloads: Sequence[Workload], rounds: int, out: Path) -> None:
    hardware = machine.describe("jax", "torch")
    contestants = (OURS, *([OURS_AVX2] if hardware["isa"] == "avx512" else []), *PEERS)
    rows = [_measure(workload, contestants, rounds, hardware) for workload in workloads]
    mean = geometric_mean([row["times_fastest_peer"] for row in rows if row["workload"]["features"] == "normal"])
    results = {"machine": hardware, "geometric_mean": mean, "rows": rows}
    output.save_json(out / "table.json", results)
    print(f"{hardware}\nGeometric mean of the ratios on dense inputs: {mean:.2f}.\n")
    _print(rows, [contestant.name for contestant in contestants])
    _draw(rows, f"{hardware['cores']} cores, {hardware['isa']}", out / "table.svg")


def _measure(
    workload: Workload, contestants: Sequence[Contestant], rounds: int, hardware: dict[str, Any]
) -> dict[str, Any]:
    print(f"{workload.name}: {workload}", file=sys.stderr)
    peaks: list[float] = []  # the clock speed drifts, so the peak takes its turn like a contestant
    with Contest(contestants) as contest:  # new processes, so that peak memory is this workload's
        scores = contest.hold(
            workload, rounds, lambda: peaks.append(machine.peak_gflops(hardware["isa"], hardware["cores"]))
        )
    row = summarize(workload, scores, PEERS)
    return row | {"peak_gflops": max(peaks), "share_of_peak": row["contestants"][OURS.name]["gflops"] / max(peaks)}


def _print(rows: list[dict[str, Any]], names: list[str]) -> None:
    output.print_table(
        ["GFLOP/s", *names, "Times the fastest peer", "Peak", "Share of peak", "Runs a second"],
        [
            [
                row["workload"]["name"],
                *(f"{row['contestants'][name]['gflops']:.1f}" for name in names),
                f"{row['times_fastest_peer']:.2f}",
                f"{row['peak_gflops']:.0f}",
                f"{row['share_of_peak']:.0%}",
                f"{row['contestants'][OURS.name]['runs_a_second']:,.0f}",
            ]
            for row in rows
        ],
    )
    output.print_table(
        ["Peak MiB", *names, "Largest difference"],
        [
            [
                row["workload"]["name"],
                *(f"{row['contestants'][name]['peak_bytes'] / 2**20:.0f}" for name in names),
                f"{np.fmax.reduce([score['difference'] for score in row['contestants'].values()]):.1e}",
            ]
            for row in rows
        ],
    )


def _draw(rows: list[dict[str, Any]], hardware: str, path: Path) -> None:
    figure, axes = output.new_chart(f"Training speed ({hardware})", "Workload", "Useful GFLOP/s")
    names = list(rows[0]["contestants"])
    width = 0.8 / len(names)
    for index, name in enumerate(names):
        places = np.arange(len(rows)) + (index - (len(names) - 1) / 2) * width
        speeds = [row["contestants"][name]["gflops"] for row in rows]
        bars = axes.bar(places, speeds, width, label=name, color=output.COLOURS[index])
        if name == OURS.name:
            axes.bar_label(bars, [f"{row['times_fastest_peer']:.1f}\N{MULTIPLICATION SIGN}" for row in rows])
    middles = np.arange(len(rows))
    peaks = [row["peak_gflops"] for row in rows]
    axes.hlines(peaks, middles - 0.4, middles + 0.4, color="black", linestyle=":", label="multiply-add peak")
    axes.set_xticks(range(len(rows)), [row["workload"]["name"] for row in rows])
    figure.legend(loc="outside lower center", ncols=len(names) + 1, frameon=False)
    figure.savefig(path, metadata={"Date": None})
