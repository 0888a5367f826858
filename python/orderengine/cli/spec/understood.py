"""Tells what `orderengine sweep` understood of its data."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from ..._text import counted
from ...inputs.account import LeftOut
from ...inputs.errors import listed
from ...inputs.examples import Examples
from ...sweeps.description import describe_data
from ...sweeps.location import Location
from ...sweeps.store import SweepStore
from ..arguments import UsageError
from .sweep_spec import read_spec

_MOST_PARTS = 20
Report = tuple[dict[str, Any], list[str]]  # the keys of --json, and the lines of text


def told(examples: Examples) -> Report:
    return {"classes": examples.classes, "data": _facts(examples), "notes": examples.account.notes}, _lines(examples)


def recalled(spec: Path, out: str) -> Report:
    """A store keeps no names, so they come from the spec's data, if that is still what the store was trained on."""
    trained_on = SweepStore.open(Location.of(out, None)).description["data"]
    cause = "give its spec in place of the store"
    if spec.is_file():
        try:
            examples = read_spec(spec).examples
        except (UsageError, ValueError, TypeError, OSError, MemoryError) as error:  # the status is still worth having
            cause = str(error)
        else:
            if describe_data(examples.data) == trained_on:
                return told(examples)
            cause = f"the data of '{spec}' is not what it was trained on"
    note = f"a store keeps no names of columns or classes; {cause}"
    return {"classes": None, "data": None, "notes": [note]}, [f"data      unknown: {note}"]


def _facts(examples: Examples) -> dict[str, Any]:
    return {
        "rows": len(examples.data),
        "held_out_rows": len(examples.held_out or ()),
        "inputs": examples.account.inputs,
        "target": examples.account.target,
        "left_out": list(map(dataclasses.asdict, examples.account.left_out)),
    }


def _lines(examples: Examples) -> list[str]:
    account, classes = examples.account, examples.classes
    held_out = f", and {len(examples.held_out):,} held out" if examples.held_out else ""
    lines = [
        f"rows      {len(examples.data):,} to train on{held_out}",
        f"inputs    {examples.data.x.shape[1]:,}: {listed(account.inputs)}",
        f"target    {listed(account.target)}",
    ]
    if examples.vocabulary is not None:
        lines.append(f"classes   {counted(examples.vocabulary - 1, 'character')}, and one for all others")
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
