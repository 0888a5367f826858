"""Pictures of an `Influence`. Each is of one target, and the mean over the runs that stayed finite."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _convert
from .._convert import Array
from .._influence import Influence
from .._text import counted
from .charts import AS_TEXT, COLOURS, GREY, MOST_TICKS, chart, shown_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COLUMNS = 200  # so that each is the mean of enough steps to be seen


def plot_probes(influence: Influence, target: Any = None) -> Figure:
    """`by_probe`, as a map of probes by time. Blue is where reading that probe would have lowered the target.

    Args:
        target: One of `influence.target_names`; by default the first.
    """
    by_probe, note = _of_target(influence, "by_probe", target)
    if not by_probe.shape[1]:
        raise ValueError("influence has no probes; pass probes= to orderengine.influence")
    edges, cells = _in_columns(by_probe.mean(axis=0))
    names = shown_names(influence.probe_names)
    figure, axes = chart("What reading each probe would have done", "step", "", min(9, 2.2 + 0.3 * len(names)), 8)
    reach = float(np.quantile(np.abs(cells), 0.99)) or 1
    mesh = axes.pcolormesh(edges, np.arange(len(names) + 1) - 0.5, cells, cmap="RdBu_r", vmin=-reach, vmax=reach)
    figure.colorbar(mesh, label="change of the target\nby the probe's weight", extend="both")
    every = -(-len(names) // MOST_TICKS)
    axes.set_yticks(range(0, len(names), every), names[::every], **AS_TEXT)
    axes.invert_yaxis()
    figure.supxlabel(f"Blue lowers the target. {note}", fontsize=9, color=GREY, **AS_TEXT)
    return figure


def plot_influence(influence: Influence, target: Any = None) -> Figure:
    """How much one visit matters at each moment of the run. A rise of many powers of ten towards the start is chaos.

    Args:
        target: One of `influence.target_names`; by default the first.
    """
    by_slot, note = _of_target(influence, "by_slot", target)
    visits = np.nonzero(by_slot)
    steps, totals = visits[1] // influence.batch_size, influence.by_rate.shape[2]
    figure, axes = chart("Influence over the run", "step", "mean size of a visit's influence")
    for is_kind, label, colour in (
        (by_slot[visits] < 0, "helped", COLOURS[0]),
        (by_slot[visits] > 0, "hurt", COLOURS[5]),
    ):
        sums = [np.bincount(steps[is_kind], each, totals) for each in (np.abs(by_slot[visits][is_kind]), None)]
        edges, (sizes, counts) = _in_columns(np.array(sums))
        centres = (edges[:-1] + edges[1:]) / 2
        axes.plot(
            centres[counts > 0], sizes[counts > 0] / counts[counts > 0], color=colour, label=f"visits that {label}"
        )
    axes.set_yscale("log" if len(steps) else "linear")
    axes.legend()
    figure.supxlabel(note, fontsize=9, color=GREY, **AS_TEXT)
    return figure


def _of_target(influence: Influence, field: str, target: Any) -> tuple[Array, str]:
    """The finite runs' rows, and what to say of them."""
    names = _convert.instance(influence, Influence, "influence", "what orderengine.influence returns").target_names
    if target is not None and target not in names:
        raise ValueError(f"target is {target!r}, but must be one of {names[:8]}")
    place = 0 if target is None else names.index(target)
    rows = getattr(influence, field)[:, place]
    is_finite = np.isfinite(influence.value[:, place]) & np.isfinite(rows).all(axis=tuple(range(1, rows.ndim)))
    if not is_finite.any() or not influence.by_rate.shape[2]:
        raise ValueError("influence has no steps, or every run or its derivative diverged")
    lost = "" if is_finite.all() else f"; {(~is_finite).sum()} diverged"
    return rows[
        is_finite
    ], f"Target {shown_names([names[place]])[0]}, mean of {counted(int(is_finite.sum()), 'run')}{lost}."


def _in_columns(by_step: Array) -> tuple[Array, Array]:
    """The edges of stretches of the last axis, and the mean over each."""
    edges = np.linspace(0, by_step.shape[-1], min(by_step.shape[-1], _MOST_COLUMNS) + 1).astype(int)
    return edges, np.add.reduceat(by_step, edges[:-1], axis=-1) / np.diff(edges)
