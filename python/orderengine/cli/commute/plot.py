"""The result of `commute` as a picture."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from ..._text import counted, drawable, number
from ...analysis.charts import COLOURS
from ...analysis.intervals import CONFIDENCE, Estimate
from .report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INK = "#222222"


def draw(report: Report) -> Figure:
    from matplotlib.figure import Figure  # noqa: PLC0415
    from matplotlib.layout_engine import ConstrainedLayoutEngine  # noqa: PLC0415

    figure = Figure(figsize=(12, 5.4), layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.12, wspace=0.06))
    loss_axes, distance_axes = figure.subplots(1, 2, width_ratios=(3, 2))
    figure.suptitle(report.headline, fontweight="bold")
    _draw_losses(loss_axes, report)
    _draw_distances(distance_axes, report)
    spread = f"whiskers: {CONFIDENCE:.0%} intervals over {report.seeds} seeds" if report.seeds > 1 else "one seed"
    legend_title = f"{counted(report.setup.steps, 'step')} a book; {spread}"
    if report.setup.model:
        legend_title = f"{drawable(report.setup.model['name'])}; {legend_title}"
    elif report.setup.transformer:
        legend_title = f"transformer; {legend_title}"
    figure.legend(loc="outside lower center", ncols=3, frameon=False, title=legend_title)
    return figure


def _draw_losses(axes: Axes, report: Report) -> None:
    # The untrained loss would squeeze the others together, so it is given in words.
    arms = [arm for arm in report.arm_labels if arm != "before"]
    means = [report.loss[arm] for arm in arms]
    _points(axes, means, 0, _INK, "o", "mean of the books")
    offsets = np.linspace(-0.22, 0.22, len(report.books))
    for (letter, book), offset, colour, marker in zip(
        report.books.items(), offsets, cycle(COLOURS), cycle("^svDP"), strict=False
    ):
        losses = [report.book_loss[letter][arm] for arm in arms]
        _points(axes, losses, offset, colour, marker, f"{letter}: {drawable(book.name)}")
    _rows(axes, [report.arm_labels[arm] for arm in arms], means)
    axes.set_title("How good is the model?", loc="left")
    before = number(report.loss["before"].mean)
    axes.set_xlabel(f"held-out loss (nats a {report.setup.unit}; {before} before training)")
    axes.set_ylabel("how the books are read")


def _draw_distances(axes: Axes, report: Report) -> None:
    distances = [report.distance[name] for name in report.distance_labels]
    axes.barh(range(len(distances)), [value.mean or 0 for value in distances], height=0.45, color="#C8C8C8")
    _points(axes, distances, 0, _INK, "o")
    _rows(axes, [label.replace(" control", "\ncontrol") for label in report.distance_labels.values()], distances)
    axes.set_xlim(left=0)
    axes.set_title(f"How far from {report.given}?", loc="left")
    axes.set_xlabel("Euclidean distance between final weights")
    axes.set_ylabel("run compared")


def _points(axes: Axes, values: Sequence[Estimate], offset: float, colour: str, marker: str, label: str = "") -> None:
    drawn = [(row + offset, value.mean, value.interval) for row, value in enumerate(values) if value.mean is not None]
    rows, means = [row for row, _, _ in drawn], [mean for _, mean, _ in drawn]
    axes.plot(means, rows, marker, color=colour, markersize=5, label=label, clip_on=not drawn)
    for row, _, interval in drawn:
        if interval:
            axes.plot(interval, (row, row), "|-", color=colour, linewidth=1.2, markersize=7)


def _rows(axes: Axes, labels: Sequence[str], values: Sequence[Estimate]) -> None:
    """Names each row on the left and gives its mean on the right."""
    rows = range(len(labels))
    axes.set_yticks(rows, labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    notes = [number(value.mean) + (f"\n{value.diverged} diverged" if value.diverged else "") for value in values]
    margin = axes.secondary_yaxis("right")
    margin.set_ticks(rows, notes)
    margin.tick_params(length=0)
    margin.spines[:].set_visible(False)
    for row in rows[::2]:
        axes.axhspan(row - 0.5, row + 0.5, color="#F5F5F5", zorder=0)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=4)  # small distances have long labels
    axes.grid(axis="x", color="#E0E0E0")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
