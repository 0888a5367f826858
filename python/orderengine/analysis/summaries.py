"""The result of `commute` as text."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np

from .._convert import Array
from .._text import columns, counted, number, printable
from .intervals import CONFIDENCE, bootstrap
from .readings import books_of
from .sums import average

if TYPE_CHECKING:
    import xarray


def orders_read(result: xarray.Dataset) -> tuple[str, bool]:
    """How many orders `commute`'s result has, in words, and whether they are only a sample."""
    count = result.sizes["order"]
    # A selection may have left books out, and names with arrows may be read as too few.
    books = result["book"].values
    possible = math.factorial(max(len(books), len(books_of(result["order"].values[0], books))))
    if count == possible:
        return counted(count, "order"), False
    of = f"{possible:,}" if possible < 10**15 else f"{Decimal(possible):.1e}"
    return f"a sample of {count:,} of the {of} orders", True


def summary(result: xarray.Dataset) -> str:
    """The main figures of `commute`'s result, with their intervals and the seeds that diverged."""
    seeds = result.sizes["seed"]

    def row(label: str, values: Array) -> list[str]:
        mean, low, high, diverged = bootstrap(values)
        interval = "-" if np.isnan(low) else f"{number(low)} to {number(high)}"
        return [
            f"  {printable(label)}",
            "-" if np.isnan(mean) else number(mean),
            interval,
            f"{diverged:.0f} of {seeds}",
        ]

    def each(name: str, axis: str, label: str = "{}") -> list[list[str]]:
        return [
            row(label.format(item), values)
            for item, values in zip(result[axis].values, result[name].values, strict=True)
        ]

    def heading(title: str) -> list[str]:
        return [title, "mean", f"{CONFIDENCE:.0%} interval", "diverged"]

    by_order = average(result["order_loss"].values, 1)
    means = bootstrap(by_order, intervals=False)[:, 0]
    read, is_sample = orders_read(result)
    notes = []
    rows = [heading(f"Loss on {result.attrs['scored_on']}, mean of the books")]
    rows += [
        row(str(arm), average(losses, 0))
        for arm, losses in zip(result["arm"].values, result["loss"].values, strict=True)
    ]
    if len(means) > 2 and np.isfinite(means).any():
        for word, index in ("best", np.nanargmin(means)), ("worst", np.nanargmax(means)):
            order = printable(str(result["order"].values[index]))
            rows.append(row(f"{word} of the sample" if is_sample else f"{word}: {order}", by_order[index]))
            if is_sample:  # of many books, whose names would stretch the table
                notes.append(f"The {word} of the sample: {order}")
    rows += [heading("Distance from the order given"), row("reversed", result["commutator"].values[1])]
    rows += each("control_distance", "control", "{} control") + each("merge_distance", "merge", "{} merge")
    rows += [row("starting weights", result["delta_norm"].values[0]), heading("Reversed against the order given")]
    rows += [
        row(name.replace("_", " "), result[name].values[1])
        for name in ("relative_commutator", "cosine", "disagreement")
        if name in result
    ]
    rows.append(row("forgetting of the first book, as given", result["forgetting"].values[0, 0]))
    lost = int(result["diverged"].sum())
    counts = read, counted(seeds, "seed"), f"{counted(lost, 'run')} diverged"
    optimizer = "carried" if result.attrs["carry_optimizer"] else "reset"
    opening = f"{printable(str(result['order'].values[0]))}: {', '.join(counts)}; optimizer {optimizer} between books"
    return "\n".join([opening, "", *columns(rows), *([""] if notes else []), *notes])
