"""Four kinds of plot. Each holds its data, with the seeds on the last axis, and draws means with 95% intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._text import counted
from ...analysis.charts import COLOURS
from ...analysis.intervals import estimate, samples_of
from ...analysis.plots import spread_note
from .measures import rounded

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANEL_INCHES = (4.8, 3.8)
_INK = "#222222"
_MOST_MARKED = 12
_LEGEND_WIDTH = 62
_ANY = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Rows:
    """A point for each of `rows`. Each series is `(rows, seeds)`, and the first one's means are written out.

    `within` is the least and the most that the quantity can be, where the whiskers are cut off.
    """

    title: str
    x_label: str
    y_label: str
    rows: Sequence[str]
    series: Mapping[str, ArrayLike]
    _: KW_ONLY
    within: tuple[float, float] = _ANY

    def __post_init__(self) -> None:
        self._note()  # checks the shapes

    def _note(self) -> str:
        return _spread(_seeds(self.title, self.series, rows=len(self.rows)), "whiskers")

    def _draw(self, axes: Axes) -> None:
        places = np.arange(len(self.rows))
        colours = cycle([_INK, *COLOURS] if len(self.series) > 1 else COLOURS)
        for index, (label, values) in enumerate(self.series.items()):
            mean, low, high, lost = _summary(values, self.within)
            offset = 0.24 * ((index + 1) // 2) * (-1) ** index
            colour, marker, size = next(colours), "o^vsD"[index % 5], 4 if index else 6
            reach = np.stack([mean - low, high - mean])
            axes.errorbar(mean, places + offset, xerr=reach, fmt=marker, color=colour, ms=size, capsize=2, label=label)
            if index == 0:
                notes = [_written(*pair) for pair in zip(mean, lost, strict=True)]
                margin = axes.secondary_yaxis("right")
                margin.set_ticks(places, notes)
                margin.tick_params(length=0)
                margin.spines[:].set_visible(False)
        for place in places[::2]:
            axes.axhspan(place - 0.5, place + 0.5, color="#F3F3F3", linewidth=0, zorder=0)
        axes.set_yticks(places, self.rows)
        axes.set_ylim(len(places) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=5)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x")


@dataclass(frozen=True, eq=False)
class Curves:
    """A line for each series, which is `(len(x), seeds)`. `marks` names places along x; `within` is as for `Rows`."""

    title: str
    x_label: str
    y_label: str
    x: ArrayLike
    series: Mapping[str, ArrayLike]
    _: KW_ONLY
    log_x: bool = False
    log_y: bool = False
    marks: Mapping[str, float] | None = None
    within: tuple[float, float] = _ANY

    def __post_init__(self) -> None:
        self._note()  # checks the shapes

    @property
    def _places(self) -> NDArray[Any]:
        """Numbers, or else the words or dates that Matplotlib can put along an axis."""
        try:
            return samples_of(self.x, "x")
        except TypeError:
            return np.asarray(self.x)

    def _note(self) -> str:
        return _spread(_seeds(self.title, self.series, x=len(self._places)), "bands")

    def _draw(self, axes: Axes) -> None:
        x, is_positive = self._places, False
        looks = zip(cycle(COLOURS), cycle(["-", "--", "-.", ":"]), cycle("os^D"))
        for (label, values), (colour, dashes, marker) in zip(self.series.items(), looks, strict=False):
            mean, low, high, lost = _summary(values, self.within)
            is_positive |= bool((mean > 0).any())
            note = f" (up to {lost.max():.0f} lost)" if lost.any() else ""
            shown = marker if len(x) <= _MOST_MARKED else ""
            axes.plot(x, mean, color=colour, linestyle=dashes, marker=shown, markersize=4, label=label + note)
            axes.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0)
        _mark(axes, self.marks)
        for axis, scale, is_log in (
            (axes.xaxis, axes.set_xscale, self.log_x),
            (axes.yaxis, axes.set_yscale, self.log_y and is_positive),
        ):
            if is_log:
                scale("log")
                axis.set_major_formatter("{x:g}")  # the usual one writes mathematics, which is switched off
                axis.set_minor_formatter("")
        if self.log_x and len(x) <= _MOST_MARKED:
            axes.set_xticks(x)
        axes.minorticks_off()
        axes.grid()


@dataclass(frozen=True, eq=False)
class Points:
    """One quantity against another. Each series is `(2, points, seeds)`, with x first; `marks` is as for `Curves`.

    With `linear_within`, both axes are logarithmic beyond that distance from 0.
    """

    title: str
    x_label: str
    y_label: str
    series: Mapping[str, ArrayLike]
    _: KW_ONLY
    linear_within: tuple[float, float] | None = None
    marks: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        self._note()  # checks the shapes

    def _note(self) -> str:
        counts = set()
        for label, values in self.series.items():
            points = (*samples_of(values, repr(label)).shape, 0, 0)[1]
            counts.update(_seeds(self.title, {label: values}, coordinates=2, points=points))
        return _spread(sorted(counts), "whiskers")

    def _draw(self, axes: Axes) -> None:
        for (label, values), colour, marker in zip(self.series.items(), cycle(COLOURS), cycle("os^D"), strict=False):
            mean, low, high, lost = _summary(values)
            x_reach, y_reach = np.stack([mean - low, high - mean], axis=1)
            note = f" (up to {lost.max():.0f} lost)" if lost.any() else ""
            look: dict[str, Any] = {"fmt": marker, "color": colour, "ms": 3.5, "linewidth": 0.7}
            axes.errorbar(mean[0], mean[1], y_reach, x_reach, label=label + note, **look)
        _mark(axes, self.marks, height=0.78)
        sides = (axes.xaxis, axes.set_xscale), (axes.yaxis, axes.set_yscale)
        for (axis, scale), within in zip(sides, self.linear_within or (), strict=False):
            if 0 < within < np.inf:
                scale("symlog", linthresh=10 ** np.floor(np.log10(within)), linscale=0.5)
                axis.set_major_formatter("{x:g}")
        axes.autoscale()
        axes.minorticks_off()
        axes.grid()


@dataclass(frozen=True, eq=False)
class Grid:
    """A map of `(rows, columns, seeds)` values, coloured from 0 to 1. A cross marks a cell with a lost seed."""

    title: str
    x_label: str
    y_label: str
    columns: Sequence[str]
    rows: Sequence[str]
    colour_label: str
    values: ArrayLike

    def __post_init__(self) -> None:
        self._note()  # checks the shapes

    def _note(self) -> str:
        (seeds,) = _seeds(self.title, {"values": self.values}, rows=len(self.rows), columns=len(self.columns))
        return f"Means of {counted(seeds, 'seed')}" if seeds > 1 else "One seed"

    def _draw(self, axes: Axes) -> None:
        mean, _, _, lost = _summary(self.values)
        cells = axes.pcolormesh(mean, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.4)
        extend = "max" if (mean > 1).any() else "neither"
        axes.figure.colorbar(cells, label=self.colour_label, extend=extend)
        if lost.any():
            rows, columns = np.nonzero(lost)
            axes.plot(columns + 0.5, rows + 0.5, "x", color=COLOURS[5], label=f"up to {lost.max():.0f} lost")
        named = [index for index, column in enumerate(self.columns) if column]
        axes.set_xticks(np.add(named, 0.5), [self.columns[index] for index in named])
        axes.set_yticks(np.arange(len(self.rows)) + 0.5, self.rows)
        axes.spines[:].set_visible(False)


Panel: TypeAlias = Rows | Curves | Points | Grid


def style() -> AbstractContextManager[None]:
    """Ours alone: a user's own style could send the names of books through TeX."""
    import matplotlib.style  # noqa: PLC0415

    ours = {
        "text.parse_math": False,
        "svg.hashsalt": "orderengine",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": "#E0E0E0",
    }
    return matplotlib.style.context(["default", ours])


def draw(panels: Sequence[Panel]) -> Figure:
    from matplotlib.figure import Figure  # noqa: PLC0415
    from matplotlib.layout_engine import ConstrainedLayoutEngine  # noqa: PLC0415

    with style():
        width, height = _PANEL_INCHES
        layout = ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.06)
        figure = Figure(figsize=(width * len(panels), height), layout=layout)
        for panel, part in zip(panels, figure.subfigures(1, len(panels), squeeze=False)[0], strict=True):
            axes = part.subplots()
            part.suptitle(panel.title, fontsize=11, fontweight="bold")
            axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
            axes.set_title(panel._note(), fontsize=8.5, color="#555555")
            panel._draw(axes)
            if labels := axes.get_legend_handles_labels()[1]:
                per_row = _labels_a_row(labels)
                part.legend(loc="outside lower center", ncols=per_row, frameon=False, fontsize=9, columnspacing=1)
    return figure


def _mark(axes: Axes, marks: Mapping[str, float] | None, height: float = 0.5) -> None:
    for label, place in (marks or {}).items():
        if place == place:  # not NaN; it may be a word or a date
            axes.axvline(place, color=_INK, linewidth=0.8, linestyle=":")
            along = axes.get_xaxis_transform()
            axes.text(place, height, label, transform=along, rotation=90, ha="right", va="center", fontsize=9)


def _labels_a_row(labels: Sequence[str]) -> int:
    widths = [len(label) + 6 for label in labels]  # with the marker, in characters
    return len(labels) if sum(widths) <= _LEGEND_WIDTH else 2 if 2 * max(widths) <= _LEGEND_WIDTH else 1


def _seeds(title: str, series: Mapping[str, ArrayLike], **sizes: int) -> list[int]:
    """The counts of seeds among the series, rising. It refuses a series that doesn't fit its labels."""
    counts = set()
    for label, values in series.items():
        name = f"{label!r} in {title!r}" if label else repr(title)
        shape = samples_of(values, name).shape
        if shape[:-1] != tuple(sizes.values()):
            wanted = ", ".join(f"{size} for {axis}" for axis, size in sizes.items())
            raise ValueError(f"{name} has shape {shape}, but must be ({wanted}, seeds)")
        counts.add(shape[-1])
    return sorted(counts)


def _spread(seeds: Sequence[int], marks: str) -> str:
    """One column is a line to compare with, beside series that have seeds."""
    counts = [count for count in seeds if count > 1] or seeds
    note = spread_note(counts[-1], marks, "t") if counts else ""
    return note.replace(" of ", f" of {counts[0]:,} to ", 1) if len(counts) > 1 else note


def _summary(values: ArrayLike, within: tuple[float, float] = _ANY) -> NDArray[np.float64]:
    """The mean, the interval's ends and the count of lost seeds, along a new first axis."""

    def row(samples: NDArray[np.float64]) -> NDArray[np.float64]:
        found = estimate(samples)
        return np.array([found.mean, *(found.interval or (None, None)), found.diverged], np.float64)

    mean, low, high, lost = np.moveaxis(np.apply_along_axis(row, -1, samples_of(values, "values")), -1, 0)
    return np.stack(
        [mean, np.minimum(mean, np.maximum(low, within[0])), np.maximum(mean, np.minimum(high, within[1])), lost]
    )


def _written(mean: float, lost: float) -> str:
    return "\n".join(([] if np.isnan(mean) else [rounded(mean)]) + ([f"{lost:.0f} lost"] if lost else []))
