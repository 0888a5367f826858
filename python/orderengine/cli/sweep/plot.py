"""A sweep's findings as a picture."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

from ..._text import counted, in_font
from ...analysis.charts import COLOURS, GREY
from .report import guesses, name_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ...sweeps import Findings


def draw(found: Findings) -> Figure:
    from matplotlib.figure import Figure  # noqa: PLC0415

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    scores, shares = figure.subplots(1, 2, width_ratios=(3, 2))
    _draw_scores(scores, found)
    _draw_shares(shares, found)
    for axes in (scores, shares):
        axes.invert_yaxis()
        axes.grid(axis="x", color="#E0E0E0")
        axes.set_axisbelow(True)
        axes.tick_params(axis="y", length=0)
        axes.spines[["top", "right", "left"]].set_visible(False)
    return figure


def _draw_scores(axes: Axes, found: Findings) -> None:
    labels = []
    for row, setting in enumerate(found.best):
        score = setting.scores[found.measure]
        axes.plot(score.mean, row, "o", color=COLOURS[0])
        if score.interval:
            axes.plot(score.interval, (row, row), "|-", color=COLOURS[0], markersize=8)
        labels.append(name_of(setting) + (f" ({setting.diverged:,} diverged)" if setting.diverged else ""))
    for label, guess in guesses(found).items():
        if found.measure in guess:
            axes.plot(guess[found.measure], len(labels), "D", color=GREY)
            labels.append(label)
    axes.set_yticks(range(len(labels)), [textwrap.fill(in_font(label), 40, max_lines=3) for label in labels])
    axes.set_xlabel(f"{found.measure}: mean and 95% interval over seeds and orders")
    title = f"The best {len(found.best)} of {counted(found.settings, 'setting')}"
    axes.set_title(title if found.best else "Every run diverged", loc="left")


def _draw_shares(axes: Axes, found: Findings) -> None:
    groups = {"all runs": found.variance}
    if found.settings > 1 and len(found.variance_at_best) > 1:
        groups["at the best setting"] = found.variance_at_best
    sources, height = list(found.variance), 0.8 / len(groups)
    for place, (label, shares) in enumerate(groups.items()):
        rows = [sources.index(name) - 0.4 + (place + 0.5) * height for name in shares]
        bars = axes.barh(rows, [100 * share for share in shares.values()], height, color=COLOURS[place], label=label)
        axes.bar_label(bars, fmt="%.0f%%", padding=3)
    axes.set_yticks(range(len(sources)), sources)
    axes.set(xlim=(0, 112), xlabel=f"share of the variance of {found.measure}, in %")
    axes.set_title("What does the score depend on?", loc="left")
    if len(groups) > 1:
        axes.legend(frameon=False)
