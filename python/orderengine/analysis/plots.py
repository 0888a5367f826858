"""Pictures of the analyses. Each function returns a Matplotlib figure, and none needs a display."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._convert import Array
from .._text import printable
from .intervals import CONFIDENCE, bootstrap

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")  # Okabe and Ito's, for colour blindness

_MOST_ORDERS = 24
_AS_TEXT = {"parse_math": False, "usetex": False}  # for the names of books


def _chart(title: str, x_label: str, y_label: str, height: float = 4.5) -> tuple[Figure, Axes]:
    from matplotlib.figure import Figure  # noqa: PLC0415

    figure = Figure(figsize=(7, height), layout="constrained")
    axes = figure.subplots()
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    return figure, axes


def _names(labels: Iterable[object]) -> list[str]:
    return [printable(str(label)) for label in labels]


def plot_heat_map(result: xarray.Dataset, measure: str = "pair_commutator") -> Figure:
    """A books x books measure of `commute`: `pair_commutator`, `book_cosine` or `alone_loss`."""
    if measure not in result or set(result[measure].dims) != {"book", "other", "seed"}:
        raise ValueError(
            f"measure is {measure!r}, but must be 'pair_commutator' (with pairs=True), 'book_cosine' or 'alone_loss'"
        )
    cells = bootstrap(result[measure].transpose("book", "other", "seed").values)
    labels = ("trained on", "scored on") if measure == "alone_loss" else ("book", "book")
    figure, axes = _chart(f"{measure.replace('_', ' ').capitalize()}, mean over seeds", *labels, height=5.5)
    image = axes.imshow(cells[..., 0], cmap="Blues")
    figure.colorbar(image)
    names = _names(result["book"].values)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", **_AS_TEXT)
    axes.set_yticks(range(len(names)), names, **_AS_TEXT)
    for row, column in np.ndindex(len(names), len(names)):
        mean, _, _, diverged = cells[row, column]
        text = (f"{mean:.3g}" if len(names) <= 10 else "") + (f"\n{diverged:.0f} diverged" if diverged else "")
        axes.text(
            column,
            row,
            text,
            ha="center",
            va="center",
            color="white" if np.asarray(image.norm(mean)) > 0.6 else "black",
        )
    return figure


def plot_orders(result: xarray.Dataset) -> Figure:
    """The loss of each order of `commute`, best first, beside mixing and the merges. Of many, the best and worst."""
    by_order = bootstrap(result["order_loss"].values.mean(axis=1))
    ranked = np.argsort(by_order[:, 0])
    if len(ranked) > _MOST_ORDERS:
        ranked = np.r_[ranked[: _MOST_ORDERS // 2], ranked[-_MOST_ORDERS // 2 :]]
    others = result["loss"].sel(arm=["mixed", *result["merge"].values])
    rows = np.vstack([by_order[ranked], bootstrap(others.values.mean(axis=1))])
    names = _names([*result["order"].values[ranked], *others["arm"].values])
    title = f"{len(ranked)} of {len(by_order)} orders, with {CONFIDENCE:.0%} intervals over seeds"
    figure, axes = _chart(title, f"loss on {result.attrs['scored_on']}, mean of the books", "", 1.5 + 0.25 * len(rows))
    colours = [COLOURS[index >= len(ranked)] for index in range(len(rows))]
    axes.hlines(range(len(rows)), rows[:, 1], rows[:, 2], colors=colours)
    axes.scatter(rows[:, 0], range(len(rows)), c=colours)
    notes = [f"{name} ({lost:.0f} diverged)" if lost else name for name, lost in zip(names, rows[:, 3], strict=True)]
    axes.set_yticks(range(len(rows)), notes, **_AS_TEXT)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    return figure


def plot_frontier(result: xarray.Dataset) -> Figure:
    """The loss of `train_parallel` against the workers, a line for each `merge_every`, beside one reader."""
    loss = result["loss"]
    loss = loss.expand_dims([axis for axis in ("workers", "merge_every") if axis not in loss.dims])
    workers = loss["workers"].values
    figure, axes = _chart("Sharing one reader's steps", "workers", "loss, mean over runs")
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
    axes.set_xticks(workers, _names(workers))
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
    paths = np.asarray(snapshots, np.float64)
    if paths.ndim != 3 or (labels is not None and len(labels) != len(paths)):
        raise ValueError(f"snapshots has shape {paths.shape}, but must be (runs, snapshots, P), with one label a run")
    is_finite = np.asarray(np.isfinite(paths).all(axis=2))
    if not is_finite.any():
        raise ValueError("every run diverged before its first snapshot")
    places = np.full((*is_finite.shape, 2), np.nan)
    places[is_finite], shares = _principal_plane(paths[is_finite])
    lost = int((~is_finite[:, -1]).sum())
    axis_labels = (f"component {index} ({share:.0%} of the variance)" for index, share in enumerate(shares, 1))
    figure, axes = _chart(
        "Trajectories" + (f" ({lost} diverged)" if lost else ""), next(axis_labels), next(axis_labels)
    )
    names = [""] * len(paths) if labels is None else _names(labels)
    colours, lines = dict(zip(dict.fromkeys(names), cycle(COLOURS), strict=False)), {}
    for path, name in zip(places, names, strict=True):
        (lines[name],) = axes.plot(*path.T, "o-", markevery=[-1], color=colours[name], linewidth=1)
    if labels is not None:
        for text in axes.legend(list(lines.values()), list(lines)).get_texts():
            text.update(_AS_TEXT)
    return figure
