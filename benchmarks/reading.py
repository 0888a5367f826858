"""Time and peak memory of reading a spec's CSV file of 47 MB, saved in several ways."""

from __future__ import annotations

import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from orderengine.cli.spec import read_spec

from .limits import _measure
from .output import print_table, save_json

_BYTES = 47 * 10**6
_SPEC = '[data]\npath = "table.csv"\nheld_out = 0.2\n[net]\nhidden = [8]\n'


def _measurements() -> pd.DataFrame:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(2000, 20)).round(6)).add_prefix("x")
    return table.assign(tree=random.choice(["oak", "ash", "érable"], len(table)))


def _pixels() -> pd.DataFrame:
    random = np.random.default_rng(0)
    return pd.DataFrame(random.integers(256, size=(200, 784))).add_prefix("x").assign(digit=np.arange(200) % 10)


_TABLES: dict[str, Callable[[], str]] = {
    "20 columns of decimals, and labels": lambda: _measurements().to_csv(index=False),
    "With semicolons and decimal commas": lambda: _measurements().to_csv(index=False, sep=";", decimal=","),
    "With cells aligned by spaces": lambda: _measurements().to_string(index=False) + "\n",
    "784 columns of pixels": lambda: _pixels().to_csv(index=False),
}


def _write(path: Path, table: str) -> None:
    """Its rows are repeated."""
    header, _, rows = table.encode().partition(b"\n")
    with path.open("wb") as file:
        file.writelines([header, b"\n", *[rows] * round(_BYTES / len(rows))])


def _read(spec: Path) -> None:
    read_spec(spec)


def run(out: Path) -> None:
    results = {}
    # A process for each, so that the peak is its own.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        (spec := Path(folder, "spec.toml")).write_text(_SPEC)
        for name, table in _TABLES.items():
            _write(Path(folder, "table.csv"), table())
            results[name] = pool.submit(_measure, partial(_read, spec)).result()
    save_json(out / "reading.json", results)
    print_table(
        ["Table", "CPU seconds", "Peak MB"],
        [[name, f"{row['cpu_seconds']:.1f}", f"{row['peak_megabytes']:,.0f}"] for name, row in results.items()],
    )
