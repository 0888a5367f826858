"""The names of a table's columns, by which two data sets are brought into one order."""

from __future__ import annotations

import reprlib
from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

Columns: TypeAlias = tuple[Hashable, ...]


def columns_of(table: Any) -> Columns | None:
    """The labels of a data frame or an Arrow table."""
    for attribute in ("column_names", "columns"):  # Arrow's `columns` are the values
        if hasattr(type(table), attribute):  # pandas lends its own labels to an instance as attributes
            return tuple(getattr(table, attribute))
    return None


def _are_default(columns: Columns) -> bool:
    """Whether they are the 0, 1, 2, ... of a frame that nobody has named."""
    return columns == tuple(range(len(columns)))


def leading(candidates: Iterable[Columns | None]) -> Columns | None:
    """Those that set the order for all: the first names, or else the first default labels."""
    return min((columns for columns in candidates if columns is not None), key=_are_default, default=None)


def positions(given: Columns | None, wanted: Columns | None, name: str) -> list[int] | None:
    """Where each wanted column is among those given; None if they are to stay as they lie."""
    if given is None or wanted is None or given == wanted:
        return None
    places, known = {label: place for place, label in enumerate(given)}, set(wanted)
    if places.keys() != known:
        if _are_default(given) or _are_default(wanted):
            return None
        missing = [label for label in wanted if label not in places]
        extra = [label for label in given if label not in known]
        faults = [f"lacks the columns {reprlib.repr(missing)}"] if missing else []
        faults += [f"has the extra columns {reprlib.repr(extra)}"] if extra else []
        raise ValueError(
            f"{name} {' and '.join(faults)}, but columns are matched by name; rename them, or pass arrays to go by "
            "position"
        )
    if not len(given) == len(wanted) == len(places):
        repeated = [label for label in places if given.count(label) > 1 or wanted.count(label) > 1]
        raise ValueError(
            f"{name} has its columns in another order, and they can't be matched since {reprlib.repr(repeated)} "
            "name several; rename them"
        )
    return [places[label] for label in wanted]
