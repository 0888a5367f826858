"""python -m benchmarks [PART]; --help lists the parts."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from .contest import Contest
from .gpu import FULL_CARD
from .workloads import SPARSE_WORKLOADS, WORKLOADS


def _module(name: str) -> ModuleType:
    """Each part needs only its own packages, and most keep PyTorch out of this process."""
    return importlib.import_module(f".{name}", __package__)


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        "table": lambda: _module("table").run(workloads, options.rounds, options.out),
        "shapes": lambda: _module("shapes").run(range(*options.seeds), options.rounds, options.out),
        "planner": lambda: _module("planner").run(range(*options.seeds), options.rounds, options.out),
        "account": lambda: _module("account").run(workloads, options.rounds, options.out),
        "transformers": lambda: _module("transformer_table").run(None, options.rounds, options.out),
        "random-transformers": lambda: _module("transformer_table").run(range(20), options.rounds, options.out),
        "gpt2": lambda: _module("gpt2").run(options.rounds, options.out),
        "costs": lambda: _module("costs").run(options.out),
        "recipes": lambda: _module("recipes").run(options.rounds, options.out),
        "best-order": lambda: _module("best_order").run(options.out),
        "influence": lambda: _module("influence").run(options.rounds, options.out),
        "steps": lambda: _module("steps").run(options.rounds, options.out),
        "sweeps": lambda: _module("sweeps").run(options.rounds, options.out),
        "precision": lambda: _module("precision").run(options.out),
        "limits": lambda: _module("limits").run(options.out),
        "reading": lambda: _module("reading").run(options.out),
        "gpu": lambda: _module("gpu").beside_peers(workloads, options.rounds, options.out, rehearse=options.rehearse),
        "gpu-runs": lambda: _module("gpu").by_count_of_runs(workloads, options.rounds, options.out),
    }
    every = (*WORKLOADS, *SPARSE_WORKLOADS)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run it with nothing else running.")
    parser.add_argument("part", nargs="?", default="table", choices=list(parts))
    parser.add_argument("--only", nargs="+", choices=[workload.name for workload in every], help="workloads")
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 60), metavar=("START", "STOP"), help="of shapes")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contestant gets")
    parser.add_argument("--rehearse", action="store_true", help="two runs and steps, and the GPU's peers on the CPU")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="the folder for JSON and charts")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    workloads = [workload for workload in every if not options.only or workload.name in options.only]
    if options.part.startswith("gpu"):
        workloads = [
            replace(workload, runs=FULL_CARD[workload.name]) for workload in workloads if workload in WORKLOADS
        ]
    if options.rehearse:
        workloads = [replace(workload, runs=2, steps=2) for workload in workloads]
    parts[options.part]()
    sys.exit("\n".join(Contest.failures) or None)


if __name__ == "__main__":
    main()
