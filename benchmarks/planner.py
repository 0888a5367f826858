"""How much time the planner's choice of kernel loses against the best, on the random shapes."""

from __future__ import annotations

import sys
from pathlib import Path

from . import machine, output
from .costs import best_seconds
from .ours import chosen_kernel, whole_call
from .shapes import sample
from .workloads import Workload, make_inputs


def _choice_and_times(workload: Workload, cores: int, rounds: int) -> tuple[str, dict[str, float]]:
    """A kernel that would leave nearly all its lanes or threads idle is not tried."""
    inputs = make_inputs(workload)
    chosen = chosen_kernel(workload, inputs)
    worth_trying = {"tiles": True, "lanes": workload.runs > cores, "crew": workload.runs <= 3 * cores}
    kernels = [kernel for kernel, is_worth in worth_trying.items() if is_worth or kernel == chosen]
    calls = (whole_call(workload, inputs, backend="cpu", kernel=kernel)[0].run for kernel in kernels)
    return chosen, dict(zip(kernels, best_seconds(*calls, rounds=rounds), strict=True))


def run(seeds: range, rounds: int, out: Path) -> None:
    hardware = machine.describe()
    losses = {}
    for seed in seeds:
        workload = sample(seed, hardware["cores"])
        chosen, times = _choice_and_times(workload, hardware["cores"], rounds)
        losses[seed] = times[chosen] / min(times.values()) - 1
        each = ", ".join(f"{kernel} {seconds * 1e3:.1f} ms" for kernel, seconds in times.items())
        print(f"{seed:3} {losses[seed]:4.0%} with {chosen}: {each}; {workload}", file=sys.stderr)
    output.save_json(out / "planner.json", {"machine": hardware, "losses": losses})
    over = sum(loss > 0.1 for loss in losses.values())
    output.print_table(
        ["Shapes", "That lose over 10%", "Largest loss"], [[str(len(losses)), str(over), f"{max(losses.values()):.0%}"]]
    )
