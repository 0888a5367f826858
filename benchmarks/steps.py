"""An ensemble's step, from Python beside JAX, and from C."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from . import machine, output
from .contest import Contest, Contestant
from .workloads import WORKLOADS

CONTESTANTS = (Contestant("orderengine", "ours", "stepped"), Contestant("JAX", "jax_peers", "stepped"))
RUNS = (1, 64, 4096)


def _from_c() -> list[float]:
    """Microseconds a step: of the smallest network, and for each count of runs, of `toy` without and with a block."""
    flags = json.loads(subprocess.check_output([sys.executable, "-m", "orderengine", "config", "--json"]))
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "step"), Path(__file__).with_name("step.cpp")
        compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-O2"]
        subprocess.run([*compiler, source, *flags["cflags"], *flags["libs"], "-o", program], check=True)
        return [float(line) for line in subprocess.check_output([program, *map(str, RUNS)]).split()]


def run(rounds: int, out: Path) -> None:
    overhead, *from_c = _from_c()
    rows = []
    with Contest(CONTESTANTS) as contest:
        for runs, native, normed in zip(RUNS, from_c[::2], from_c[1::2], strict=True):
            workload = replace(WORKLOADS[0], runs=runs, steps=500)
            ours, jax = (score.seconds / workload.steps * 1e6 for score in contest.hold(workload, rounds).values())
            rows.append(
                {"runs": runs, "c": native, "python": ours, "jax": jax, "times_jax": jax / ours, "c_normed": normed}
            )
    output.save_json(out / "steps.json", {"machine": machine.describe("jax"), "overhead": overhead, "rows": rows})
    output.print_table(
        [
            "Networks",
            "From C, µs",
            "From Python, µs",
            "JAX, µs",
            "Times JAX, from Python",
            "With a norm and a skip, from C, µs",
        ],
        [[f"{row['runs']:,}", *(f"{value:.1f}" for value in list(row.values())[1:])] for row in rows],
    )
    print(f"A step of one 1-2 network, from C: {overhead:.2f} µs")
