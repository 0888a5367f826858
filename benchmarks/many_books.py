"""python -m benchmarks.many_books [COUNT ...]: the time and peak memory of `oe.commute` on many tiny books."""

from __future__ import annotations

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import orderengine as oe

from .output import print_table


def _measure(count: int) -> list[str]:
    """The books and the network are so small that the bookkeeping is all that shows."""
    x = np.random.default_rng(0).standard_normal((count, 8, 4))
    books = [oe.Dataset(rows, rows[:, :3].argmax(axis=1)) for rows in x]
    began = time.process_time()
    oe.commute(oe.MLP([4, 6, 3]), books, optimizer=oe.SGD(0.05), carry_optimizer=False, batch_size=4, threads=1)
    seconds = time.process_time() - began
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return [f"{count:,}", f"{seconds:.1f}", f"{int(peak) * 1024 / 1e6:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[60, 200, 600], metavar="COUNT", help="of books")
    counts = parser.parse_args().counts
    # A process for each, so that the peak is its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        print_table(["Books", "CPU seconds", "Peak MB"], list(pool.map(_measure, counts)))


if __name__ == "__main__":
    main()
