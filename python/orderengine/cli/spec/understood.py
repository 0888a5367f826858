"""Tells what `orderengine sweep` understood of its data."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..._text import counted
from ...inputs.account import LeftOut
from ...inputs.errors import listed
from ...inputs.origin import Origin
from ...sweeps import sources
from ...sweeps.location import Location
from ...sweeps.store import SweepStore

_MOST_PARTS = 20
_UNKNOWN = "the store keeps no names of columns or classes; running its spec adds them"
Report = tuple[dict[str, Any], list[str]]  # the keys of --json, and the lines of text


def told(origins: Mapping[Any, Origin | None]) -> Report:
    """By the name of each data set, which is None for one that is alone."""
    if None in origins:
        return _told(origins[None])
    reports = {name: _told(origin) for name, origin in origins.items()}
    lines = [line for name, (_, own) in reports.items() for line in (f"data      {name}", *own)]
    return {"data_sets": {name: facts for name, (facts, _) in reports.items()}}, lines


def recalled(out: str) -> Report:
    store = SweepStore.open(Location.of(out, None))
    names = store.description.get("names", {}).get("data", [None])
    return told({name: sources.origin(store, place) for place, name in enumerate(names)})


def _told(origin: Origin | None) -> Report:
    if origin is None:
        return {"classes": None, "data": None, "notes": [_UNKNOWN]}, [f"data      unknown: {_UNKNOWN}"]
    facts = {
        "rows": origin.rows,
        "held_out_rows": origin.held_out_rows,
        "inputs": origin.account.inputs,
        "target": origin.account.target,
        "left_out": list(map(dataclasses.asdict, origin.account.left_out)),
    }
    if origin.plan is not None:
        facts["plan"] = list(map(dataclasses.asdict, origin.plan))
    return {"classes": origin.classes, "data": facts, "notes": origin.account.notes}, _lines(origin)


def _lines(origin: Origin) -> list[str]:
    account, classes = origin.account, origin.classes
    held_out = f", and {origin.held_out_rows:,} held out" if origin.held_out_rows else ""
    lines = [
        f"rows      {origin.rows:,} to train on{held_out}",
        f"inputs    {origin.width:,}: {listed(account.inputs)}",
    ]
    spread = [each for each in origin.plan or () if each.categories]
    lines += [f"one-hot   {each.name}: {listed(each.categories or ())}" for each in spread[:_MOST_PARTS]]
    if account.gaps:
        lines.append(f"filled    {account.gaps_in_words}")
    lines.append(f"target    {listed(account.target)}")
    if origin.vocabulary is not None:
        lines.append(f"classes   {counted(origin.vocabulary - 1, 'character')}, and one for all others")
    else:
        lines.append(f"classes   {len(classes):,}: {listed(classes)}" if classes else "classes   none")
    parts = [_in_words(part) for part in account.left_out] or ["nothing"]
    if len(parts) > _MOST_PARTS:
        parts[_MOST_PARTS:] = [f"{len(parts) - _MOST_PARTS:,} more, which --json lists"]
    return lines + [f"left out  {part}" for part in parts]


def _in_words(part: LeftOut) -> str:
    if part.rows:
        what = f"row {part.rows[0]}" if len(part.rows) == 1 else f"rows {listed(part.rows)}"
    elif part.column is not None:
        what = f"column {part.column}" + (f" ('{part.name}')" if part.name else "")
    else:
        what = f"'{part.name}'"
    return f"{what} of '{part.file}': {part.reason}"
