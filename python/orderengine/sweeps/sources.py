"""Keeps examples that were read from files in the store, with their origin, so that it can train and predict alone."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec
from zarr.storage import MemoryStore

from .._convert import Array
from .._data import Dataset, packed, unpacked
from ..inputs.origin import Origin, ReadData
from . import description
from .files import Memory
from .job import SweepJob
from .metadata import ROOT
from .store import SweepStore

_VALUES_A_CHUNK = 2**22
_ARGUMENTS = ("data", "held_out")


def _group(store: SweepStore, place: int) -> str:
    """Named by its contents, since its position along `data` may change as the store grows."""
    entries = {argument: description.data_entry(store.description, argument, place) for argument in _ARGUMENTS}
    return f"problem/source_{description.fingerprint(entries)[:16]}"


def _arrays(job: SweepJob, place: int) -> dict[str, tuple[Any, ...]]:
    sets = zip(_ARGUMENTS, (job.data[place], job.held_out[place]), strict=True)
    return {f"{name}_{side}": packed(np.asarray(getattr(data, side))) for name, data in sets if data for side in "xy"}


def size(job: SweepJob) -> int:
    places = (place for place, data in enumerate(job.data) if isinstance(data, ReadData))
    return sum(values.nbytes for place in places for values, *_ in _arrays(job, place).values())


def write(store: SweepStore, job: SweepJob) -> None:
    for place, data in enumerate(job.data):
        if isinstance(data, ReadData):
            _write(store, _group(store, place), data.origin, _arrays(job, place))


def _write(store: SweepStore, path: str, origin: Origin, arrays: dict[str, tuple[Any, ...]]) -> None:
    """The group's own zarr.json goes last, and makes it count."""
    made = Memory()
    windows = {name: view for name, (_, *view) in arrays.items() if view}
    group = zarr.create_group(
        MemoryStore(made.buffers), attributes={"origin": origin.as_plain_data(), "windows": windows}
    )
    created = {name: _create(group, name, values) for name, (values, *_) in arrays.items()}
    is_whole = all(store.files.get(f"{path}/{key}") == made.get(key) for key in made.buffers) and all(
        len(store.files.keys(f"{path}/{name}/c/")) >= array.nchunks for name, array in created.items()
    )
    if not is_whole:
        for name, array in created.items():
            array[...] = arrays[name][0]
        for key in sorted(made.buffers, key=ROOT.__eq__):
            store.files.put(f"{path}/{key}", made.buffers[key].to_bytes())


def _create(group: zarr.Group, name: str, values: Array) -> Any:
    rows = min(len(values), max(1, _VALUES_A_CHUNK * len(values) // values.size))
    return group.create_array(
        name,
        shape=values.shape,
        chunks=(rows, *values.shape[1:]),
        dtype=values.dtype,
        dimension_names=[f"{name}_{axis}" for axis in range(values.ndim)],
        compressors=ZstdCodec(level=1, checksum=True),
        config={"write_empty_chunks": True},
    )


def _attributes(store: SweepStore, place: int) -> dict[str, Any] | None:
    try:
        attributes: dict[str, Any] = json.loads(store.files.get(f"{_group(store, place)}/{ROOT}") or b"")["attributes"]
    except ValueError:
        return None
    return attributes


def origin(store: SweepStore, place: int) -> Origin | None:
    """None unless the data at this position along `data` came from a spec."""
    attributes = _attributes(store, place)
    return None if attributes is None else Origin.from_plain_data(attributes["origin"])


def examples(store: SweepStore, place: int) -> tuple[Dataset, Dataset | None]:
    """Those trained on, and those held out."""
    path = _group(store, place)
    if (attributes := _attributes(store, place)) is None:
        raise ValueError(f"{store.location} keeps no examples; run its spec again if it has one, or pass the data")

    def read(argument: str) -> Dataset | None:
        if (entry := description.data_entry(store.description, argument, place)) is None:
            return None
        damage = ValueError(f"{store.location} has damaged examples; delete {path} in it and run its spec again")
        try:
            names = (f"{argument}_{side}" for side in "xy")
            arrays = {name: zarr.open_array(store.group.store, path=f"{path}/{name}", mode="r")[...] for name in names}
            data = unpacked(
                *((values, *map(tuple, attributes["windows"].get(name, ()))) for name, values in arrays.items())
            )
        except (RuntimeError, ValueError, FileNotFoundError):
            raise damage from None
        if description.describe_data(data) != entry:
            raise damage
        return data

    data, held_out = map(read, _ARGUMENTS)
    assert data is not None
    return data, held_out
