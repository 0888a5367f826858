"""python -m benchmarks [PART]; --help lists the parts."""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Callable
from pathlib import Path

from . import costs, gpu, limits, shapes, steps, sweeps, table, transformer_table
from .workloads import WORKLOADS


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        "table": lambda: table.run(workloads, options.rounds, options.out),
        "shapes": lambda: shapes.run(range(*options.seeds), options.rounds, options.out),
        "transformers": lambda: transformer_table.run(None, options.rounds, options.out),
        "random-transformers": lambda: transformer_table.run(range(20), options.rounds, options.out),
        "costs": lambda: costs.run(options.out),
        "steps": lambda: steps.run(options.rounds, options.out),
        "sweeps": lambda: sweeps.run(options.rounds, options.out),
        # The others keep PyTorch out of this process.
        "precision": lambda: importlib.import_module(".precision", __package__).run(options.out),
        "limits": lambda: limits.run(options.out),
        "reading": lambda: importlib.import_module(".reading", __package__).run(options.out),
        "gpu": lambda: gpu.run(workloads, options.rounds, options.out),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run it with nothing else running.")
    parser.add_argument("part", nargs="?", default="table", choices=list(parts))
    parser.add_argument("--only", nargs="+", choices=[workload.name for workload in WORKLOADS], help="workloads")
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 60), metavar=("START", "STOP"), help="of shapes")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contestant gets")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="the folder for JSON and charts")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    workloads = [workload for workload in WORKLOADS if not options.only or workload.name in options.only]
    parts[options.part]()


if __name__ == "__main__":
    main()
