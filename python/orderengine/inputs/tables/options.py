"""What a user may settle about a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Whatever is None or empty is found out. Messages call these `data.target` and so on.

    Attributes:
        target, features, ignore: Columns of the training file, by name or by number from 1.
        header: The number of its row, or whether there is one.
        missing_values: The cells that mean "no value", besides an empty one.
        categorical: The inputs that are categories, or True for all that are words.
        allows_gaps: Whether an input's missing value is read as NaN, for someone else to fill.
    """

    target: Sequence[str | int] = ()
    features: Sequence[str | int] = ()
    ignore: Sequence[str | int] = ()
    separator: str | None = None
    decimal: str | None = None
    header: bool | int | None = None
    encoding: str | None = None
    missing_values: Sequence[str] | None = None
    categorical: Sequence[str | int] | bool = ()
    allows_gaps: bool = False
