"""Trains a store's runs again, to the same bits."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._array_likes import as_array
from .._convert import Array
from .._data import Dataset, checked_data, matched
from .._execution import Progress
from .._result import Result
from . import description, sources
from .design import Design, Runs, leader_of
from .reading import created
from .store import SweepStore


def retrain(
    store: str | os.PathLike[str],
    data: Dataset | str | float | Mapping[Any, Dataset] | None = None,
    *,
    held_out: Dataset | None = None,
    record_every: int | None = None,
    record_at: Iterable[int] | None = None,
    snapshot_every: int | None = None,
    snapshot_at: Iterable[int] | None = None,
    threads: int | None = None,
    progress: Progress = None,
    storage_options: Mapping[str, Any] | None = None,
    **cell: ArrayLike,
) -> Result:
    """Train one cell again, to the same bits. Each axis is a keyword: `retrain(store, data, seed=3, order=17)`.

    The other options are as in `train`, and the records are by default the sweep's. Runs that stop early need the
    sweep's own `held_out` and records.

    Args:
        data: The data that the cell was trained on, which also tells its position along the axis `data`; or
            `{name: data}`, if several are alike. A store that a spec made keeps its data, held-out rows included, and
            needs only the name of one among several.
    """
    opened = created(store, storage_options)
    design = opened.design()
    place, data, held_out = examples_for(opened, design, data, held_out)
    if "data" in design.names:
        cell = cell | {"data": design.names["data"][place]}
    run = design.runs(_cell(design, cell))
    asked = {"record_every": record_every, "record_at": record_at}
    records: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    if records and run.problem.stops_early:
        raise ValueError(f"the runs of {opened.location} stop early, so {min(records)} would change where they stop")
    options = records | {"snapshot_every": snapshot_every, "snapshot_at": snapshot_at}
    return train_again(opened, run, data, held_out, threads=threads, progress=progress, **options)


def examples_for(
    store: SweepStore, design: Design, data: Any, held_out: Dataset | None
) -> tuple[int, Dataset, Dataset | None]:
    """The position along `data`, and the examples: those given, or else those that the store keeps."""
    names = design.names.get("data", np.array([]))
    if isinstance(data, Mapping) and len(data) == 1:
        ((name, given),) = data.items()
        return _place_of(store, design, checked_data(given), _position("data", names, name)), given, held_out
    if isinstance(data, str) and not len(names):
        raise ValueError(f"data is {data!r}, but {store.location} has one data set, which has no name; leave it out")
    if data is not None and not (len(names) and np.isscalar(data)):
        return _place_of(store, design, checked_data(data)), data, held_out
    if data is None and len(names) > 1:
        raise ValueError(f"{store.location} has several data sets; give one of {names.tolist()} as data")
    place = 0 if data is None else _position("data", names, data)
    kept = sources.examples(store, place)
    return place, kept[0], kept[1] if held_out is None else held_out


def train_again(store: SweepStore, runs: Runs, data: Dataset, held_out: Dataset | None, **options: Any) -> Result:
    store.check_arithmetic()
    if runs.problem.stops_early:
        held_out = None if held_out is None else matched(held_out, data, "held_out")
        stored = description.data_entry(store.description, "held_out", runs.variant.data)
        if found := description.differences({"held_out": stored}, {"held_out": description.describe_data(held_out)}):
            raise ValueError(f"the runs of {store.location} stop early, so they need the sweep's own held_out: {found}")
    precision = store.description["triton_precision"]
    place: dict[str, Any] = {} if precision is None else {"backend": "triton", "precision": precision}
    return runs.train(data, held_out=held_out, **place, **options)


def _place_of(store: SweepStore, design: Design, data: Dataset, named: int | None = None) -> int:
    given, places = description.describe_data(data) or {}, range(design.lengths.get("data", 1))
    stored = {k: description.data_entry(store.description, "data", k) or {} for k in places if named in (None, k)}
    found = {place: description.differences(each, given) for place, each in stored.items()}
    if not (same := [place for place in found if not found[place]]):
        why = f"it is none of {design.names['data'].tolist()}" if len(found) > 1 else max(found.values())
        raise ValueError(f"data is not what {store.location} was trained on: {why}")
    if len(same) > 1:
        names = design.names["data"][same].tolist()
        raise ValueError(f"data is that of each of {names}; say which, as in data={{{names[0]!r}: data}}")
    return same[0]


def _cell(design: Design, named: Mapping[str, ArrayLike]) -> Array:
    """`(axes, 1)`. Any setting along an axis gives the position on it."""
    wanted = [axis for axis in design.axes if axis != "data"]
    given = {dim for name in named if name in design.coordinates for dim in design.coordinates[name].dims[-1:]}
    if set(design.axes) - given or set(named) - set(design.coordinates):
        names = ", ".join(name for name in named if name != "data") or "nothing"
        raise TypeError(
            f"a cell of this sweep is given by {', '.join(map(leader_of, wanted)) or 'nothing'}, got {names}"
        )
    positions: dict[str, int] = {}
    for name in sorted(named, key=lambda name: (len(design.coordinates[name].dims), name not in design.axes)):
        dims, values = design.coordinates[name]
        along = np.atleast_1d(values[tuple(positions[dim] for dim in dims[:-1])])
        if dims and dims[-1] in positions:  # a second setting on the axis must agree with the first
            _position(name, along[[positions[dims[-1]]]], named[name])
        else:
            positions |= dict.fromkeys(dims[-1:], _position(name, along, named[name]))
    return np.array([positions[axis] for axis in design.axes], np.int64).reshape(-1, 1)


def _position(name: str, values: Array, value: ArrayLike) -> int:
    """The rate 0.05 also finds a float32's 0.05."""
    wanted = np.asarray(value) if values.dtype.kind == "U" else as_array(value, name)
    if not wanted.ndim and (wanted.dtype.kind in "iuf" or values.dtype.kind == "U"):
        if values.dtype.kind == "f":
            close = [place for place, one in enumerate(values.tolist()) if math.isclose(one, wanted, rel_tol=1e-6)]
            if close:
                return min(close, key=lambda place: values[place] != wanted and abs(values[place] - wanted))
        elif wanted.item() in (labels := values.tolist()):
            return int(labels.index(wanted.item()))
    shown = np.array2string(values, separator=", ", threshold=8)
    raise ValueError(f"{name} is {value!r}, but must be one of the sweep's values: {shown}")
