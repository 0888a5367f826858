"""A sweep of a million runs beside bare `train`, at ten times the runs, on Dask workers, and grown by a tenth."""

from __future__ import annotations

import multiprocessing
import resource
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import orderengine as oe

from . import machine, output

ORDERS = SEEDS = 1000
_SEEDS_A_CALL = 20


def _problem(orders: int = ORDERS) -> tuple[oe.MLP, oe.Dataset, oe.Orders]:
    x = np.random.default_rng(0).standard_normal((200, 2))
    data = oe.Dataset(x, x[:, 0] * x[:, 1] > 0)
    return oe.MLP([2, 16, 16, 2]), data, oe.orders.shuffled(len(data), epochs=5, seeds=range(orders))


def _bare(seeds: int, _: Path) -> float:
    """Only the calls of `train` are timed, on inputs that are ready."""
    net, data, orders = _problem()
    tiled = orders[np.tile(np.arange(ORDERS), _SEEDS_A_CALL)]
    init = net.init(np.repeat(np.arange(_SEEDS_A_CALL), ORDERS))
    began = time.perf_counter()
    for _call in range(seeds // _SEEDS_A_CALL):
        oe.train(net, data, tiled, init=init, optimizer=oe.SGD(lr=0.05), progress=False)
    return time.perf_counter() - began


def _sweep(seeds: int, out: Path, orders: int = ORDERS, **options: Any) -> float:
    oe.sweep(*_problem(2), optimizer=oe.SGD(), progress=False)  # the imports of xarray and Zarr, which some do late
    began = time.perf_counter()
    oe.sweep(*_problem(orders), init_seeds=range(seeds), optimizer=oe.SGD(lr=0.05), out=out, progress=False, **options)
    return time.perf_counter() - began


def _dask(seeds: int, out: Path) -> float:
    from distributed import Client  # noqa: PLC0415

    with Client(n_workers=oe.info()["threads"], threads_per_worker=1, dashboard_address=None) as client:
        _sweep(1, out.with_suffix(".warm"), client=client)  # the workers' imports
        return _sweep(seeds, out, client=client)


def _grow(seeds: int, out: Path) -> float:
    """Along the orders, so that every shard changes. The time is scaled to as many new runs as the store had."""
    shutil.copytree(out.with_name(out.name.replace("grow", "sweep")), out)
    return 10 * _sweep(seeds, out, ORDERS + ORDERS // 10, grow=True)


def _measure(way: str, seeds: int, out: Path) -> tuple[float, float]:
    seconds = {"train": _bare, "sweep": _sweep, "dask": _dask, "grow": _grow}[way](seeds, out)  # type: ignore[operator]
    return seeds * ORDERS / seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _in_new_process(way: str, seeds: int, out: Path) -> tuple[float, float]:
    """Runs a second, and peak memory in MiB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, way, seeds, out).result()


def run(rounds: int, out: Path) -> None:
    found: dict[str, list[tuple[float, float]]] = {"train": [], "sweep": [], "grow": [], "dask": []}
    with tempfile.TemporaryDirectory(dir=out) as name:
        folder = Path(name)
        for turn in range(rounds):
            for way, figures in found.items():
                figures.append(_in_new_process(way, SEEDS, folder / f"{way}{turn}"))
        if not oe.sweeps.load(folder / "sweep0").identical(oe.sweeps.load(folder / "dask0")):
            raise SystemExit("the workers' store differs from the local one")
        found["sweep, 10 times the runs"] = [_in_new_process("sweep", 10 * SEEDS, folder / "large")]
        disk = sum(path.stat().st_size for path in (folder / "sweep0").rglob("*") if path.is_file()) / (SEEDS * ORDERS)

    speeds = {way: statistics.median(speed for speed, _ in figures) for way, figures in found.items()}
    rows = [
        [
            way,
            f"{speeds[way]:,.0f}",
            ", ".join(f"{speed:,.0f}" for speed, _ in figures),
            ", ".join(f"{own[0] / bare[0]:.0%}" for own, bare in zip(figures, found["train"], strict=True))
            if len(figures) == rounds
            else "",
            f"{max(memory for _, memory in figures):.0f}" if way.startswith(("sweep", "grow")) else "",
        ]
        for way, figures in found.items()
    ]
    output.print_table(["Way", "Runs a second", "In each round", "Of bare train", "Peak MiB"], rows)
    print(f"The store takes {disk:.1f} bytes a run.")
    output.save_json(out / "sweeps.json", {"machine": machine.describe("zarr", "dask"), "rounds": found, "disk": disk})
