"""The named workloads on a GPU: beside JAX and PyTorch, and alone at awkward counts of runs."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from . import machine, output
from .contest import Contest, Contestant, fastest
from .table import OURS, summarize
from .workloads import Workload

FULL_CARD = {
    "toy": 65536,
    "online": 16384,
    "digits": 4224,
    "mnist1d": 1056,
    "fedavg": 528,
    "wide": 132,
    "characters": 528,
}
AWKWARD_RUNS = (1, 8, 67, 133)  # an H100 has 132 multiprocessors
_ON_DEMAND = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # the contestants share the GPU's memory
_LOOSE = 0.3  # TF32 keeps 10 bits of each factor

CUDA = Contestant(OURS.name, "ours", "on_gpu", {"backend": "cuda"})
TRITON = Contestant("triton", "ours", "on_gpu", {"backend": "triton"})
TRITON_TF32 = Contestant("triton TF32", "ours", "on_gpu", {"backend": "triton", "precision": "tf32"}, tolerance=_LOOSE)
EXACT_PEERS = (
    Contestant("JAX", "jax_peers", "vmap", {"platform": "cuda"}, _ON_DEMAND),
    Contestant("torch graph", "torch_peers", "graphed"),
)
TF32_PEERS = (
    Contestant("JAX TF32", "jax_peers", "vmap", {"platform": "cuda", "precision": "tensorfloat32"}, _ON_DEMAND, _LOOSE),
    Contestant("torch graph TF32", "torch_peers", "graphed", {"tf32": True}, tolerance=_LOOSE),
)


def _without_a_gpu(contestant: Contestant) -> Contestant:
    """For a rehearsal: Triton's interpreter and the peers take arrays on the host."""
    if contestant.module == "ours":
        return contestant if contestant is CUDA else replace(contestant, function="whole_call")
    return replace(contestant, function="vmap", options={})


def beside_peers(workloads: Sequence[Workload], rounds: int, out: Path, *, rehearse: bool = False) -> None:
    contestants = [CUDA, TRITON, *EXACT_PEERS, TRITON_TF32, *TF32_PEERS]
    if rehearse:
        contestants = list(map(_without_a_gpu, contestants))
    hardware = machine.describe("jax", "torch") | {"gpu": machine.gpu_name()}
    rows, table = [], []
    with Contest(contestants, compile_together=True) as contest:
        for workload in workloads:
            scores = contest.hold(workload, rounds)
            at_tf32 = fastest(scores, TF32_PEERS) / scores[TRITON_TF32.name].seconds
            row = summarize(workload, scores, EXACT_PEERS)
            rows.append(row | {"triton_times_fastest_tf32_peer": at_tf32})
            output.save_json(out / "gpu.json", {"machine": hardware, "rows": rows})
            speeds = [f"{score['gflops']:,.0f}" for score in row["contestants"].values()]
            table.append([workload.name, *speeds, f"{row['times_fastest_peer']:.2f}", f"{at_tf32:.2f}"])
            print(*table[-1], file=sys.stderr)
    print(hardware)
    names = [contestant.name for contestant in contestants]
    output.print_table(["GFLOP/s", *names, "cuda over float32 peers", "triton over TF32 peers"], table)


def by_count_of_runs(workloads: Sequence[Workload], rounds: int, out: Path) -> None:
    hardware = machine.describe() | {"gpu": machine.gpu_name()}
    rows, table = [], []
    with Contest([CUDA]) as contest:
        for workload in workloads:
            speeds = []
            for runs in (*AWKWARD_RUNS, workload.runs):
                sized = replace(workload, runs=runs)
                score = contest.hold(sized, rounds)[CUDA.name]
                speeds.append(sized.flops / score.seconds / 1e9)
                rows.append({"workload": asdict(sized), **asdict(score), "gflops": speeds[-1]})
            output.save_json(out / "gpu-runs.json", {"machine": hardware, "rows": rows})
            table.append([workload.name, *(f"{speed:,.1f}" for speed in speeds), f"{workload.runs:,}"])
            print(*table[-1], file=sys.stderr)
    print(hardware)
    output.print_table(["GFLOP/s, by runs", *map(str, AWKWARD_RUNS), "A full card", "which is"], table)
