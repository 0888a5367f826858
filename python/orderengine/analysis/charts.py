"""What all pictures share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .._text import printable, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")  # Okabe and Ito's, for colour blindness
GREY = "#666666"
MOST_TICKS = 26
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # for the names of books


def chart(title: str, x_label: str, y_label: str, height: float = 4.5, width: float = 7) -> tuple[Figure, Axes]:
    from matplotlib.figure import Figure  # noqa: PLC0415

    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    return figure, axes


def shown_names(labels: Iterable[object]) -> list[str]:
    return [shortened(printable(str(label))) for label in labels]
