"""Opens a store: its results, how far it has come, and any one of its runs."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray
from numpy.typing import ArrayLike

from .._array_likes import as_array
from .._convert import Array
from .._data import Dataset, data_handle, matched
from .._execution import Progress
from .._result import Result
from . import description, metadata
from .grid import block_shape
from .location import Location
from .store import SweepStore


@dataclass(frozen=True)
class Status:
    """How far a sweep has come. It is `complete` once its summaries over all shards are written too."""

    axes: dict[str, int]
    runs: int
    finished_runs: int
    diverged_runs: int
    shards: int
    finished_shards: int
    complete: bool


def status(
    store: str | os.PathLike[str], *, verify: bool = False, storage_options: Mapping[str, Any] | None = None
) -> Status:
    """How far the sweep in a store has come. It may be running.

    Args:
        verify: Read every file too, and raise a `ValueError` that names the damaged ones.
    """
    opened = SweepStore.open(Location.of(store, storage_options))
    if verify:
        opened.check_metadata()
        opened.check_chunks()
    grid, missing = opened.grid, set(opened.missing_shards())
    blocks = [grid.block(shard) for shard in range(len(grid)) if shard not in missing]
    return Status(
        dict(zip(opened.array("finished").metadata.dimension_names or (), grid.shape, strict=True)),
        grid.runs,
        sum(math.prod(block_shape(block)) for block in blocks),
        sum(int((opened.read("diverged_at", block) >= 0).sum()) for block in blocks),
        len(grid),
        len(blocks),
        not missing and opened.has_summaries and opened.is_created,
    )


def load(
    store: str | os.PathLike[str],
    *,
    unfinished: bool = False,
    chunks: dict[str, int] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> xarray.Dataset:
    """A sweep's results, which are read when they are used.

    Args:
        unfinished: Open it though runs are missing. Their `finished` is False, `diverged_at` -2 and the rest NaN.
        chunks: As in `xarray.open_zarr`. `{}` gives Dask arrays, for work on results that don't fit in memory.
    """
    opened = _created(store, storage_options)
    if not unfinished and ((missing := opened.missing_shards()) or not opened.has_summaries):
        lack = f"{len(missing):,} of its {len(opened.grid):,} shards" if missing else "its summaries"
        raise ValueError(f"{opened.location} lacks {lack}; run the sweep again, or pass unfinished=True")
    return dataset(opened, chunks)


def dataset(store: SweepStore, chunks: dict[str, int] | None = None) -> xarray.Dataset:
    """When xarray adds an array it replaces the root's attributes, so ours are taken from the record."""
    consolidated = store.group.metadata.consolidated_metadata is not None
    results: xarray.Dataset = xarray.open_zarr(
        store.group.store, chunks=chunks, zarr_format=3, consolidated=consolidated
    )
    coordinates = [name for name in store.attributes["constants"] if name in results.data_vars]
    return results.set_coords(coordinates).assign_attrs({name: store.attributes[name] for name in metadata.VERSIONS})


def retrain(
    store: str | os.PathLike[str],
    data: Dataset,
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
    """
    opened = _created(store, storage_options)
    opened.check_arithmetic()
    data_handle(data)
    if found := description.differences(opened.description["data"], description.describe_data(data) or {}):
        raise ValueError(f"data is not what {opened.location} was trained on: {found}")
    problem = description.rebuild(opened.description, opened.read)
    asked = {"record_every": record_every, "record_at": record_at}
    records: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    if problem.stops_early:
        if records:
            raise ValueError(
                f"the runs of {opened.location} stop early, so {min(records)} would change where they stop"
            )
        held_out = None if held_out is None else matched(held_out, data, "held_out")
        stored, given = {"held_out": opened.description["held_out"]}, {"held_out": description.describe_data(held_out)}
        if found := description.differences(stored, given):
            raise ValueError(
                f"the runs of {opened.location} stop early, so they need the sweep's own held_out: {found}"
            )
    if set(problem.axes) - set(cell) or set(cell) - set(problem.settings):
        wanted = ", ".join(problem.axes) or "nothing"
        raise TypeError(f"a cell of this sweep is given by {wanted}, got {', '.join(cell) or 'nothing'}")
    positions = {name: _position(name, problem.settings[name], value) for name, value in cell.items()}
    precision = opened.description["triton_precision"]
    place: dict[str, Any] = {} if precision is None else {"backend": "triton", "precision": precision}
    where = np.array([positions[name] for name in problem.axes], np.int64).reshape(-1, 1)
    options = records | place | {"snapshot_every": snapshot_every, "snapshot_at": snapshot_at}
    return problem.train(data, where, held_out=held_out, threads=threads, progress=progress, **options)


def _position(name: str, values: Array, value: ArrayLike) -> int:
    """The rate 0.05 also finds a float32's 0.05."""
    wanted = as_array(value, name)
    if not wanted.ndim and wanted.dtype.kind in "iuf":
        if values.dtype.kind == "f":
            close = [place for place, one in enumerate(values.tolist()) if math.isclose(one, wanted, rel_tol=1e-6)]
            if close:
                return min(close, key=lambda place: values[place] != wanted and abs(values[place] - wanted))
        elif wanted.item() in (labels := values.tolist()):
            return int(labels.index(wanted.item()))
    shown = np.array2string(values, separator=", ", threshold=8)
    raise ValueError(f"{name} is {value!r}, but must be one of the sweep's values: {shown}")


def _created(store: str | os.PathLike[str], storage_options: Mapping[str, Any] | None) -> SweepStore:
    opened = SweepStore.open(Location.of(store, storage_options))
    if not opened.is_created:
        raise ValueError(
            f"{opened.location} was stopped while it was being created, or has lost a chunk; run the sweep again"
        )
    return opened
