"""A sweep's Zarr store. docs/formats.md has the format."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import zarr
from zarr.storage import MemoryStore, StorePath

from .._convert import Array
from . import metadata
from .files import Files
from .grid import Block, Grid
from .job import Job
from .layout import FINISHED, NAN_IF_DIVERGED
from .location import Location
from .metadata import CREATED

_CELLS_COMPARED = 3
_DECODING_ERRORS = (RuntimeError, ValueError)


class SweepStore:
    """An open store of ours. Zarr reads it, and encodes what is to be written; only `files` writes."""

    def __init__(self, files: Files, location: Location) -> None:
        self.files, self.location = files, location
        self.attributes = metadata.read_record(files, location)
        self.description: dict[str, Any] = json.loads(self.attributes["description"])
        self.group = zarr.open_group(files.reader(), mode="r", zarr_format=3)
        self._arrays: dict[str, Any] = {}
        self.grid = Grid(self.array(FINISHED).shape, self.array(FINISHED).chunks)

    @classmethod
    def open(cls, location: Location) -> SweepStore:
        return cls(location.open(), location)

    @classmethod
    def claim(cls, location: Location, job: Job, grid: Grid) -> SweepStore:
        """Creates the job's store, or opens it with the shards that it has. Every step is safe to repeat."""
        files = location.open()
        metadata.settle_root(files, location, job, grid)
        store = cls(files, location)
        store.check_same(job)
        if (unsound := metadata.unsound_keys(files, store.attributes)) or not store.is_created:
            documents = metadata.documents(job, store.grid)
            for key in unsound:
                if key != CREATED:
                    files.put(key, documents[key])
            for name, (_, values) in metadata.constants(job).items():
                store.write(name, (), values)
            files.put(CREATED, documents[CREATED])
        return store

    @property
    def is_created(self) -> bool:
        return self.files.exists(CREATED) and self._are_whole(self.attributes["constants"])

    def check_arithmetic(self) -> None:
        metadata.check_arithmetic(self.attributes, self.location)

    def check_same(self, job: Job) -> None:
        metadata.check_same(self.attributes, self.location, job)

    def check_metadata(self) -> None:
        if damaged := [key for key in metadata.unsound_keys(self.files, self.attributes) if self.files.exists(key)]:
            raise metadata.damage(self.location, damaged)

    def check_function(self, job: Job, missing: list[int]) -> None:
        """Compares the last cells of a few finished shards."""
        done = np.setdiff1d(np.arange(len(self.grid)), missing) if job.outputs else ()
        for some in np.array_split(done, _CELLS_COMPARED):
            if len(some):
                cell = tuple(slice(span.stop - 1, span.stop) for span in self.grid.block(some[-1]))
                job.check_function(cell, {name: self.read(name, cell) for name in job.outputs})

    def array(self, name: str) -> Any:
        if name not in self._arrays:
            self._arrays[name] = self.group[name]
        return self._arrays[name]

    def read(self, name: str, block: Block = ()) -> Array:
        try:
            return np.asarray(self.array(name)[block])
        except _DECODING_ERRORS:
            self.check_chunks([name])
            raise

    def check_chunks(self, names: Iterable[str] | None = None) -> None:
        """Decodes every chunk of these arrays, or of all, and names those that are damaged."""
        damaged = []
        for name in names or metadata.array_names(self.attributes):
            array = self.array(name)
            for position in np.ndindex(array.cdata_shape):
                try:
                    array[self.chunk(name, position)]
                except _DECODING_ERRORS:
                    damaged.append(_key(name, position, array.ndim))
        if damaged:
            listed = ", ".join(damaged[:10]) + (", ..." if len(damaged) > 10 else "")
            raise ValueError(f"{self.location} has damaged chunks: {listed}; delete them and run the sweep again")

    def write(self, name: str, block: Block, values: Array) -> None:
        """`block` is made of whole chunks."""
        if not values.size:
            return
        chunks: dict[str, Any] = {}
        place = StorePath(MemoryStore(chunks), name)
        # Otherwise a chunk of NaNs isn't written, and would look lost.
        encoder = zarr.AsyncArray(self.array(name).metadata, place, config={"write_empty_chunks": True})
        zarr.Array(encoder)[block] = values
        for key, chunk in chunks.items():
            self.files.put(key, chunk.to_bytes())

    def write_shard(self, shard: int, values: dict[str, Array]) -> None:
        """One whole chunk of each variable. That of `finished` goes last, and makes the shard count."""
        for name in self.attributes["shard_variables"]:
            self.write(name, self.chunk(name, self.grid.position(shard)), values[name])

    def chunk(self, name: str, position: tuple[int, ...]) -> Block:
        sides = zip(position, self.array(name).chunks, strict=False)
        return tuple(slice(place * side, (place + 1) * side) for place, side in sides)

    def has_shard(self, shard: int) -> bool:
        return self._is_finished(shard, self.files.exists)

    def missing_shards(self) -> list[int]:
        present = set().union(*(self.files.keys(f"{name}/") for name in self.attributes["shard_variables"]))
        return [shard for shard in range(len(self.grid)) if not self._is_finished(shard, present.__contains__)]

    @property
    def has_summaries(self) -> bool:
        return self._are_whole(self.attributes["summary_variables"])

    def _are_whole(self, names: Iterable[str]) -> bool:
        for name in names:
            array = self.array(name)
            keys = {_key(name, position, array.ndim) for position in np.ndindex(array.cdata_shape)}
            if not keys <= self.files.keys(f"{name}/"):
                return False
        return True

    def _is_finished(self, shard: int, exists: Callable[[str], bool]) -> bool:
        """When xarray writes results back it deletes chunks of NaN, which is no loss if every run diverged."""
        position, has_gaps = self.grid.position(shard), False
        for name in reversed(self.attributes["shard_variables"]):
            if not exists(_key(name, position, self.array(name).ndim)):
                if name not in NAN_IF_DIVERGED:
                    return False
                has_gaps = True
        return not has_gaps or bool((self.read("diverged_at", self.grid.block(shard)) >= 0).all())


def _key(name: str, position: tuple[int, ...], ndim: int) -> str:
    return "/".join([name, "c", *map(str, position), *"0" * (ndim - len(position))])
