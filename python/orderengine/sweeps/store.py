"""A sweep's Zarr store. docs/formats.md has the format."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import zarr
from zarr.storage import MemoryStore, StorePath

from .._convert import Array
from . import description, metadata
from .design import Design
from .files import Files
from .grid import Block, Grid, block_shape, cells
from .job import SweepJob
from .layout import FINISHED, NAN_IF_DIVERGED
from .location import Location
from .metadata import CREATED, ROOT
from .moving import Watch, Watched

_CELLS_COMPARED = 3
_DECODING_ERRORS = (RuntimeError, ValueError)


class SweepStore:
    """An open store of ours. Zarr reads it, and encodes what is to be written; only `files` writes."""

    def __init__(self, files: Files, location: Location) -> None:
        self.files, self.location = files, location
        self.watch = Watch.of(files, location)
        self.attributes = metadata.read_record(files, location)
        self.description: dict[str, Any] = json.loads(self.attributes["description"])
        self.group = zarr.open_group(Watched(files.reader(), self.watch), mode="r", zarr_format=3)
        self._arrays: dict[str, Any] = {}
        self.grid = Grid(self.array(FINISHED).shape, self.array(FINISHED).chunks)
        self.axes = self.dims(FINISHED)
        self._shares = {name: tuple(share) for name, share in self.attributes.get("shares", {}).items()}

    @classmethod
    def open(cls, location: Location) -> SweepStore:
        return cls(location.open(), location)

    @classmethod
    def claim(cls, location: Location, job: SweepJob, grid: Grid) -> SweepStore:
        """Creates the job's store, or opens it with the shards that it has. Every step is safe to repeat."""
        files = location.open()
        metadata.settle_root(files, location, job, grid, Watch.of(files, location).check)
        store = cls(files, location)
        store.check_same(job)
        if (unsound := metadata.unsound_keys(files, store.attributes)) or not store.is_created:
            documents = metadata.documents(job, store.grid, stored=store.attributes)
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

    def check_created(self) -> None:
        if not self.is_created:
            raise ValueError(
                f"{self.location} was stopped while it was being created, or has lost a chunk; run the sweep again"
            )

    def design(self) -> Design:
        return description.rebuild(self.description, self.attributes.get("homes", {}), self.read)

    def check_arithmetic(self) -> None:
        metadata.check_arithmetic(self.attributes, self.location)

    def check_same(self, job: SweepJob) -> None:
        metadata.check_same(self.attributes, self.location, job)

    def check_metadata(self) -> None:
        if damaged := [key for key in metadata.unsound_keys(self.files, self.attributes) if self.files.exists(key)]:
            raise metadata.damage(self.location, damaged)

    def some_finished_cells(self) -> list[Block]:
        """The last cells of a few finished shards."""
        groups = np.array_split(np.setdiff1d(np.arange(len(self.grid)), self.missing_shards()), _CELLS_COMPARED)
        blocks = (self.grid.block(some[-1]) for some in groups if len(some))
        return [tuple(slice(span.stop - 1, span.stop) for span in block) for block in blocks]

    def check_function(self, job: SweepJob) -> None:
        for cell in self.some_finished_cells() if job.outputs else ():
            job.check_function(cells(cell), {name: self.read(name, cell) for name in job.outputs})

    def array(self, name: str) -> Any:
        if name not in self._arrays:
            self._arrays[name] = self.group[name]
        return self._arrays[name]

    def dims(self, name: str) -> tuple[str, ...]:
        return tuple(self.array(name).metadata.dimension_names or ())

    def name_for(self, variable: str, net: int) -> str:
        """That of the array which holds a variable for this network."""
        return next((name for name, share in self._shares.items() if share == (variable, net)), variable)

    def shard_names(self, net: int) -> list[str]:
        """The variables that each shard of this network has, in the order in which they are written."""
        shares = (self._shares.get(name, (name, net)) for name in self.attributes["shard_variables"])
        return [variable for variable, owner in shares if owner == net]

    def _net_at(self, position: tuple[int, ...]) -> int:
        axis = self.attributes.get("net_axis")
        return 0 if axis is None else position[self.axes.index(axis)]

    def _chunk_at(self, variable: str, position: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
        """The array, and the position in it, of a variable's chunk for the shard at this position."""
        name = self.name_for(variable, self._net_at(position))
        return name, tuple(position[self.axes.index(dim)] for dim in self.dims(name) if dim in self.axes)

    def read_chunk(self, variable: str, position: tuple[int, ...]) -> Array:
        """With every axis of the sweep."""
        name, own = self._chunk_at(variable, position)
        lacking = [place for place, axis in enumerate(self.axes) if axis not in self.dims(name)]
        return np.expand_dims(self.read(name, self._block(name, own)), lacking)

    def write_chunk(self, variable: str, position: tuple[int, ...], values: Array | None) -> None:
        """None leaves it blank."""
        name, own = self._chunk_at(variable, position)
        block, array = self._block(name, own), self.array(name)
        shape = (*block_shape(block), *array.shape[len(block) :])
        self.write(name, block, np.full(shape, array.fill_value) if values is None else values.reshape(shape))

    def read(self, name: str, block: tuple[slice | Array, ...] = ()) -> Array:
        """Arrays in `block` pick along their own axes."""
        try:
            array = self.array(name)
            return np.asarray(array[block] if all(isinstance(each, slice) for each in block) else array.oindex[block])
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
                    array[self._block(name, position)]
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
        position = self.grid.position(shard)
        self.watch.check()
        for variable in self.shard_names(self._net_at(position)):
            self.write_chunk(variable, position, values.get(variable))

    def _block(self, name: str, position: tuple[int, ...]) -> Block:
        sides = zip(position, self.array(name).chunks, self.array(name).shape, strict=False)
        return tuple(slice(place * side, min((place + 1) * side, length)) for place, side, length in sides)

    def has_shard(self, shard: int) -> bool:
        return self._is_finished(shard, self.files.exists)

    def missing_shards(self) -> list[int]:
        present = set().union(*(self.files.keys(f"{name}/") for name in self.attributes["shard_variables"]))
        return [shard for shard in range(len(self.grid)) if not self._is_finished(shard, present.__contains__)]

    @property
    def has_summaries(self) -> bool:
        return self._are_whole(self.attributes["summary_variables"])

    def _are_whole(self, names: Iterable[str]) -> bool:
        return all(self._chunk_keys(name) <= self.files.keys(f"{name}/") for name in names)

    def _chunk_keys(self, name: str) -> set[str]:
        array = self.array(name)
        return {_key(name, position, array.ndim) for position in np.ndindex(array.cdata_shape)}

    def array_keys(self) -> set[str]:
        """Those that our arrays have once they are whole."""
        names = metadata.array_names(self.attributes)
        return {f"{name}/{ROOT}" for name in names}.union(*map(self._chunk_keys, names))

    def _is_finished(self, shard: int, exists: Callable[[str], bool]) -> bool:
        """When xarray writes results back it deletes chunks of NaN, which is no loss if every run diverged."""
        position, has_gaps = self.grid.position(shard), False
        for variable in reversed(self.shard_names(self._net_at(position))):
            name, own = self._chunk_at(variable, position)
            if not exists(_key(name, own, self.array(name).ndim)):
                if variable not in NAN_IF_DIVERGED:
                    return False
                has_gaps = True
        return not has_gaps or bool((self.read("diverged_at", self.grid.block(shard)) >= 0).all())


def _key(name: str, position: tuple[int, ...], ndim: int) -> str:
    return "/".join([name, "c", *map(str, position), *"0" * (ndim - len(position))])
