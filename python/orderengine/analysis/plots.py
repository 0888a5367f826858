"""Pictures of the analyses. Each function returns a Matplotlib figure, and none needs a display."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .. import _convert
from .._convert import Array
from .._text import counted, printable
from .charts import AS_TEXT, COLOURS, GREY, MOST_TICKS, chart, shown_names
from .intervals import CONFIDENCE, bootstrap
from .readings import THEN, books_of
from .shelf import default_names
from .summaries import orders_read
from .sums import average

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

_MOST_ORDERS = 24
_GAP_ROWS = 4  # for the orders between the best and the worst
_LONGEST_LABEL = 48
_ENDS_SHOWN = 4  # books at each end of an order that is too long even in letters
_MOST_WRITTEN = 10  # books whose cells have room for text


def spread_note(seeds: int, marks: str, kind: str) -> str:
    """What a picture's points and whiskers are."""
    if seeds == 1:
        return "One seed, so no intervals"
    return f"Means of {counted(seeds, 'seed')}; {marks} are {CONFIDENCE:.0%} {kind} intervals"


def plot_heat_map(result: xarray.Dataset, measure: str = "pair_commutator") -> Figure:
    """A books x books measure of `commute`: `pair_commutator`, `book_cosine` or `alone_loss`."""
    if measure not in result or set(result[measure].dims) != {"book", "other", "seed"}:
        raise ValueError(
            f"measure is {measure!r}, but must be 'pair_commutator' (with pairs=True), 'book_cosine' or 'alone_loss'"
        )
    cells = bootstrap(result[measure].transpose("book", "other", "seed").values, intervals=False)
    labels = ("trained on", "scored on") if measure == "alone_loss" else ("book", "book")
    title = f"{measure.replace('_', ' ').capitalize()}, mean of {counted(result.sizes['seed'], 'seed')}"
    names = shown_names(result["book"].values)
    margin = 0.08 * max(map(len, names))  # inches
    figure, axes = chart(title, *labels, height=5.3 + 0.7 * margin, width=6.8 + margin)
    image = axes.imshow(cells[..., 0], cmap="Blues")
    figure.colorbar(image)
    every = -(-len(names) // MOST_TICKS)
    axes.set_xticks(range(0, len(names), every), names[::every], rotation=45, ha="right", **AS_TEXT)
    axes.set_yticks(range(0, len(names), every), names[::every], **AS_TEXT)
    if len(names) <= _MOST_WRITTEN:
        for row, column in np.ndindex(len(names), len(names)):
            mean, _, _, diverged = cells[row, column]
            text = f"{mean:.3g}" + (f"\n{diverged:.0f} diverged" if diverged else "")
            colour = "white" if np.asarray(image.norm(mean)) > 0.6 else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=min(10, 70 / len(names)))
    elif (lost := cells[..., 3]).any():
        note = f"up to {lost.max():.0f} diverged"
        axes.plot(*np.nonzero(lost.T), "x", color=COLOURS[5], markersize=min(6, 150 / len(names)), label=note)
        figure.legend(loc="outside lower center", frameon=False)
    return figure


def _order_labels(orders: Array, books: Array) -> tuple[list[str], list[str]]:
    """Labels that leave room for the picture, and the lines of a key to them."""
    readings = [books_of(order, books) for order in orders]
    in_full = [THEN.join(shown_names(reading)) for reading in readings]
    if max(map(len, in_full)) <= _LONGEST_LABEL:
        return in_full, []
    names = list(dict.fromkeys([*map(str, books), *readings[0]]))
    defaults = default_names(len(names))
    codes = {name: default.removeprefix("book ") for name, default in zip(names, defaults, strict=True)}
    key = ["Books are read from left to right."]
    if codes[names[0]].isdigit():
        key = [f"The first and last {_ENDS_SHOWN} of {len(names):,} books, numbered from 0 as given."]
        ends = [[codes[name] for name in reading] for reading in readings]
        return [" ".join([*one[:_ENDS_SHOWN], "...", *one[-_ENDS_SHOWN:]]) for one in ends], key
    if names != defaults:
        entries = (
            f"{codes[name]}: {shown}".replace(" ", "\N{NO-BREAK SPACE}")
            for name, shown in zip(names, shown_names(names), strict=True)
        )
        key += textwrap.wrap("   ".join(entries), 100, break_on_hyphens=False)
    return [" ".join(codes[name] for name in reading) for reading in readings], key


def plot_orders(result: xarray.Dataset) -> Figure:
    """The loss of each order of `commute`, best first, beside mixing and the merges.

    Of many orders it names the best and the worst, and draws the others' means small, between them.
    """
    by_order = bootstrap(average(result["order_loss"].values, 1))
    ranked, between = np.argsort(by_order[:, 0], kind="stable"), np.array([], int)
    half = _MOST_ORDERS // 2
    if len(ranked) > _MOST_ORDERS:
        ranked, between = np.r_[ranked[:half], ranked[-half:]], ranked[half:-half]
    others = result["loss"].sel(arm=["mixed", *result["merge"].values])
    rows = np.vstack([by_order[ranked], bootstrap(average(others.values, 1))])
    labels, key = _order_labels(result["order"].values[ranked], result["book"].values)
    labels += shown_names(others["arm"].values)
    labels = [
        f"{label} ({lost:.0f} diverged)" if lost else label for label, lost in zip(labels, rows[:, 3], strict=True)
    ]
    places = np.arange(len(rows))
    places[half:] += _GAP_ROWS if len(between) else 0

    title = f"{orders_read(result)[0].capitalize()}, best first"
    key = [f"{spread_note(result.sizes['seed'], 'whiskers', 'bootstrap')}.", *key]
    height, width = 1.5 + 0.25 * places[-1] + 0.17 * len(key), max(7.5, 5.5 + 0.085 * max(map(len, labels)))
    figure, axes = chart(title, f"loss on {result.attrs['scored_on']}, mean of the books", "", height, width)
    figure.supxlabel("\n".join(key), fontsize=9, color=GREY, **AS_TEXT)
    colours = [COLOURS[index >= len(ranked)] for index in range(len(rows))]
    axes.hlines(places, rows[:, 1], rows[:, 2], colors=colours)
    axes.scatter(rows[:, 0], places, c=colours)
    ticks: dict[float, str] = dict(zip(places.tolist(), labels, strict=True))
    if len(between):
        top, bottom = half - 0.5, half + _GAP_ROWS - 0.5
        axes.axhspan(top, bottom, color="#F0F0F0", linewidth=0, zorder=0)
        axes.plot(by_order[between, 0], np.linspace(top, bottom, len(between) + 2)[1:-1], ".", color=GREY, markersize=3)
        lost = int(by_order[between, 3].sum())
        note = f"\n({counted(lost, 'run')} diverged)" if lost else ""
        ticks[(top + bottom) / 2] = f"{counted(len(between), 'order')} between{note}"
    axes.set_yticks(sorted(ticks), [ticks[place] for place in sorted(ticks)], **AS_TEXT)
    axes.set_ylim(places[-1] + 0.5, -0.5)
    return figure


def plot_stages(result: xarray.Dataset, order: str | int = 0, measure: str | None = None) -> Figure:
    """Each book's score after each stage of one order, from `commute(stages=True)`. A dot marks where it was read.

    Args:
        order: A label or a place in `result.order`; by default the order given.
        measure: `"accuracy"` or `"loss"`; by default accuracy, if there is one.
    """
    measure = measure or ("accuracy" if "stage_accuracy" in result else "loss")
    if f"stage_{measure}" not in result:
        raise ValueError(f"result has no stage_{measure}; it needs commute(stages=True), and for accuracy classes")
    labels = result["order"].values.tolist()
    if isinstance(order, str) and order not in labels:
        raise ValueError(f"order is {order!r}, but must be one of the result's, such as {labels[0]!r}")
    place = labels.index(order) if isinstance(order, str) else _convert.integer(order, "order", 0, len(labels) - 1)
    reading = books_of(labels[place], result["book"].values)
    scores = bootstrap(
        result[f"stage_{measure}"].isel(order=place).sel(book=reading).transpose("book", "stage", "seed").values
    )
    figure, axes = chart("Every book after every stage", "after reading", f"{measure} on {result.attrs['scored_on']}")
    stages, names = np.arange(len(reading) + 1), shown_names(reading)
    lines = []
    for read_at, ((mean, low, high, _), colour) in enumerate(
        zip(scores.swapaxes(1, 2), cycle(COLOURS), strict=False), 1
    ):
        axes.fill_between(stages, low, high, color=colour, alpha=0.15, linewidth=0)
        lines += axes.plot(stages, mean, "o-", markevery=[read_at], color=colour)
    every = -(-len(stages) // MOST_TICKS)
    axes.set_xticks(stages[::every], ["nothing", *names][::every], rotation=30, ha="right", **AS_TEXT)
    if len(names) <= len(COLOURS):
        for text in figure.legend(lines, names, loc="outside right upper", frameon=False).get_texts():
            text.update(AS_TEXT)
    lost = f" Up to {scores[..., 3].max():.0f} diverged." if scores[..., 3].any() else ""
    note = f"{spread_note(result.sizes['seed'], 'bands', 'bootstrap')}. A dot marks the book just read.{lost}"
    figure.supxlabel(note, fontsize=9, color=GREY)
    return figure


def plot_frontier(result: xarray.Dataset) -> Figure:
    """The loss of `train_parallel` against the workers, a line for each `merge_every`, beside one reader."""
    loss = result["loss"]
    loss = loss.expand_dims([axis for axis in ("workers", "merge_every") if axis not in loss.dims])
    workers = loss["workers"].values
    figure, axes = chart("Sharing one reader's steps", "workers", f"loss, mean of {counted(loss.sizes['run'], 'run')}")
    for every, colour in zip(loss["merge_every"].values, cycle(COLOURS), strict=False):
        means, _, _, lost = bootstrap(loss.sel(merge_every=every).transpose("workers", "run").values).T
        axes.plot(
            workers,
            means,
            "o-",
            color=colour,
            label=f"merge every {every}" + (f" ({lost.sum():.0f} diverged)" if lost.any() else ""),
        )
    if "reader_loss" in result:
        mean, _, _, lost = bootstrap(result["reader_loss"].values)
        axes.axhline(
            mean, color="black", linestyle=":", label="one reader" + (f" ({lost:.0f} diverged)" if lost else "")
        )
    axes.set_xscale("log")
    axes.set_xticks(workers, shown_names(workers))
    axes.minorticks_off()
    axes.legend()
    return figure


def _principal_plane(points: Array) -> tuple[Array, Array]:
    """Each point's first two principal components, and their shares of the variance."""
    left, sizes, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    padding = max(0, 2 - len(sizes))
    shares = np.square(sizes) / max(np.square(sizes).sum(), np.finfo(float).tiny)
    return np.pad(left * sizes, ((0, 0), (0, padding)))[:, :2], np.pad(shares, (0, padding))[:2]


def plot_trajectories(snapshots: ArrayLike, labels: Sequence[str] | None = None) -> Figure:
    """`result.snapshots` in the plane of their first two principal components. Runs with one label share a colour."""
    paths = _convert.numbers(snapshots, "snapshots").astype(np.float64, copy=False)
    if paths.ndim != 3 or (labels is not None and len(labels) != len(paths)):
        raise ValueError(f"snapshots has shape {paths.shape}, but must be (runs, snapshots, P), with one label a run")
    is_finite = np.asarray(np.isfinite(paths).all(axis=2))
    if not is_finite.any():
        raise ValueError("every run diverged before its first snapshot")
    places = np.full((*is_finite.shape, 2), np.nan)
    places[is_finite], shares = _principal_plane(paths[is_finite])
    lost = int((~is_finite[:, -1]).sum())
    axis_labels = (f"component {index} ({share:.0%} of the variance)" for index, share in enumerate(shares, 1))
    figure, axes = chart("Trajectories" + (f" ({lost} diverged)" if lost else ""), next(axis_labels), next(axis_labels))
    names = [""] * len(paths) if labels is None else [printable(str(label)) for label in labels]
    colours, lines = dict(zip(dict.fromkeys(names), cycle(COLOURS), strict=False)), {}
    for path, name in zip(places, names, strict=True):
        (lines[name],) = axes.plot(*path.T, "o-", markevery=[-1], color=colours[name], linewidth=1)
    if labels is not None:
        for text in axes.legend(list(lines.values()), list(lines)).get_texts():
            text.update(AS_TEXT)
    return figure
