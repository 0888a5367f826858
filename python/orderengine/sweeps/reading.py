"""Opens a store: its results, and how far it has come."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import xarray

from . import growth, metadata, sources
from .grid import block_shape
from .location import Location
from .store import SweepStore


@dataclass(frozen=True)
class Status:
    """How far a sweep has come. It is `complete` once its summaries over all shards are written too.

    Attributes:
        growing: The same for each growth that has begun and not ended. Until it ends, the store stays as it was.
    """

    axes: dict[str, int]
    runs: int
    finished_runs: int
    diverged_runs: int
    shards: int
    finished_shards: int
    complete: bool
    growing: tuple[Status, ...] = ()


def status(
    store: str | os.PathLike[str], *, verify: bool = False, storage_options: Mapping[str, Any] | None = None
) -> Status:
    """How far the sweep in a store has come. It may be running.

    Args:
        verify: Read every file too, and raise a `ValueError` that names the damaged ones.
    """
    opened = SweepStore.open(Location.of(store, storage_options))
    return replace(_status(opened, verify), growing=tuple(_status(each, verify) for each in growth.unfinished(opened)))


def _status(opened: SweepStore, verify: bool) -> Status:
    if verify:
        opened.check_metadata()
        opened.check_chunks()
        for place in range(len(opened.description.get("names", {}).get("data", [None]))):
            if sources.origin(opened, place):
                sources.examples(opened, place)
    grid, missing = opened.grid, set(opened.missing_shards())
    blocks = [grid.block(shard) for shard in range(len(grid)) if shard not in missing]
    return Status(
        dict(zip(opened.axes, grid.shape, strict=True)),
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
    opened = created(store, storage_options)
    if not unfinished:
        check_complete(opened, ", or pass unfinished=True")
    return dataset(opened, chunks)


def check_complete(store: SweepStore, other_remedy: str = "") -> None:
    if (missing := store.missing_shards()) or not store.has_summaries:
        lack = f"{len(missing):,} of its {len(store.grid):,} shards" if missing else "its summaries"
        raise ValueError(f"{store.location} lacks {lack}; run the sweep again{other_remedy}")


def dataset(store: SweepStore, chunks: dict[str, int] | None = None) -> xarray.Dataset:
    """When xarray adds an array it replaces the root's attributes, so ours are taken from the record."""
    consolidated = store.group.metadata.consolidated_metadata is not None
    results: xarray.Dataset = xarray.open_zarr(
        store.group.store, chunks=chunks, zarr_format=3, consolidated=consolidated
    )
    coordinates = [name for name in store.attributes["constants"] if name in results.data_vars]
    return results.set_coords(coordinates).assign_attrs({name: store.attributes[name] for name in metadata.VERSIONS})


def created(store: str | os.PathLike[str], storage_options: Mapping[str, Any] | None) -> SweepStore:
    opened = SweepStore.open(Location.of(store, storage_options))
    opened.check_created()
    return opened
