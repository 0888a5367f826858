"""A store's `zarr.json` files: what they hold, whose they are, and how a damaged one is made again."""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import zarr
from zarr.codecs import ZstdCodec
from zarr.storage import MemoryStore

from .._state import ARITHMETIC_VERSION
from . import description, layout
from .design import Coordinate
from .files import Files, Memory
from .grid import Grid
from .job import SweepJob
from .layout import FINISHED, Variable
from .location import Location

Record: TypeAlias = dict[str, Any]

FORMAT = "orderengine sweep"
FORMAT_VERSION = 3
VERSIONS = ("format", "format_version", "arithmetic_version", "fingerprint")
ROOT = "zarr.json"
CREATED = f"{FINISHED}/{ROOT}"  # written last of the metadata
_RECORD = "problem"  # the group whose attributes we read; xarray copies and overwrites those of the root
_CONSTANTS_A_CHUNK = 2**20


def constants(job: SweepJob) -> dict[str, Coordinate]:
    arrays = description.design_arrays(job.design)[0].items()
    unnamed = {name: Coordinate(tuple(f"{name[8:]}_{k}" for k in range(each.ndim)), each) for name, each in arrays}
    return layout.coordinates(job.design, job.keep) | unnamed


def all_variables(job: SweepJob, grid: Grid) -> dict[str, Variable]:
    return job.variables(grid) | {name: _constant_variable(each) for name, each in constants(job).items()}


def _constant_variable(constant: Coordinate) -> Variable:
    dims, values = constant
    row = tuple(max(1, size) for size in values.shape[1:])
    rows = (min(len(values), max(1, _CONSTANTS_A_CHUNK // math.prod(row))),) if values.ndim else ()
    return Variable(dims, values.shape, (*rows, *row), layout.type_name(values))


def _format_version(job: SweepJob, variables: Mapping[str, Variable]) -> int:
    """The lowest that can hold the sweep, so that every release that could train for it opens it."""
    if not job.design.is_plain or layout.TAIL[0] in variables:
        return 3
    return 1 if description.fits_first_format(job.design.first) else 2


def documents(
    job: SweepJob, grid: Grid, found: Mapping[str, bytes] | None = None, stored: Record | None = None
) -> dict[str, bytes]:
    """Every zarr.json, with those `found` as they are. The root's holds the others, so one write settles the layout.

    Args:
        stored: The record of a store that is there, which may be of a format with fewer arrays.
    """
    fixed, sharded = constants(job), job.shard_variables(grid)
    variables = {name: each for name, each in job.variables(grid).items() if not stored or name in array_names(stored)}
    stamp = FORMAT, _format_version(job, variables), ARITHMETIC_VERSION, description.fingerprint(job.description)
    versions: dict[str, Any] = dict(zip(VERSIONS, stamp, strict=True))
    record: Record = {
        "description": description.as_json(job.description),
        "constants": list(fixed),
        "shard_variables": [name for name in sharded if name in variables],
        "summary_variables": [name for name in variables if name not in sharded],
    }
    if not job.design.is_plain:
        record["homes"] = description.design_arrays(job.design)[1]
        record["net_axis"] = job.design.axis_of.get("net")
        record["shares"] = {name: each.share for name, each in variables.items() if each.share}
    coordinates = {name: set(dims) for name, (dims, _) in fixed.items() if "/" not in name and dims != (name,)}
    files = Memory()
    store = MemoryStore(files.buffers)
    group = zarr.create_group(store, zarr_format=3, attributes=versions | {"coordinates": " ".join(coordinates)})
    group.create_group(_RECORD, attributes=versions | record)
    for name, variable in (variables | {name: _constant_variable(each) for name, each in fixed.items()}).items():
        # Each result names its coordinates too, since the root's list is lost when xarray adds an array.
        own = " ".join(label for label, dims in coordinates.items() if dims <= set(variable.dims))
        group.create_array(
            name,
            shape=variable.shape,
            chunks=variable.chunk,
            dtype=variable.dtype,
            fill_value=variable.fill,
            dimension_names=variable.dims,
            compressors=ZstdCodec(level=1, checksum=True),
            attributes={"coordinates": own} if own and name in variables and "/" not in name else None,
        )
    for key, document in (found or {}).items():
        files.put(key, document)
    with warnings.catch_warnings():  # Zarr's specification doesn't have it yet, but xarray warns without it
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(store)
    return {key: buffer.to_bytes() for key, buffer in files.buffers.items()}


def read_record(files: Files, location: Location) -> Record:
    """The attributes that make a store ours, if its root is sound."""
    # In this order, since a twin that is creating the store writes the root first.
    own, root = _parsed(files.get(f"{_RECORD}/{ROOT}")), files.get(ROOT)
    if (whole := _parsed(root)) is None:
        if _record(own, location) is not None:
            raise damage(location, [ROOT])
        if root is None:
            raise FileNotFoundError(f"there is no sweep at {location}")
        raise ValueError(f"{location} has a {ROOT} that is cut short or no JSON; if a sweep began there, run it again")
    # While the store is being created, the root's copy is the only one.
    copy = (whole.get("consolidated_metadata") or {}).get("metadata", {}).get(_RECORD)
    if (record := _record(own or copy, location)) is None:
        raise FileExistsError(f"{location} is a Zarr store, but no sweep of orderengine; choose another folder")
    return record


def settle_root(files: Files, location: Location, job: SweepJob, grid: Grid, check_unmoved: Callable[[], None]) -> None:
    """Leaves a sound root: the one that is there, a new one, or one made again from the other files."""
    # In this order: a twin's first file is the root, so whatever stood here while there was none is not a twin's.
    names, root = files.top_names(), files.get(ROOT)
    if _parsed(root) is not None:
        return
    check_unmoved()  # a store has no root while it takes a growth in
    if root is None and not names:
        files.create(ROOT, documents(job, grid)[ROOT])
    elif names <= {ROOT} and _begins_as(root or b"", new := documents(job, grid)[ROOT]):
        files.put(ROOT, new)  # over what a failed first write has left
    elif (record := _record(_parsed(files.get(f"{_RECORD}/{ROOT}")), location)) is not None:
        check_same(record, location, job)
        files.put(ROOT, _root_again(files, location, job, record))
    else:
        stranger = min(names - {ROOT}, default=ROOT)
        raise FileExistsError(f"{location} holds {stranger!r} and is no sweep; choose a new or empty folder")


def _begins_as(torn: bytes, root: bytes) -> bool:
    """Up to the format's name, which is the same in the root of every sweep."""
    signature = b"".join(root.partition(FORMAT.encode())[:2])
    return signature.startswith(torn[: len(signature)])


def _root_again(files: Files, location: Location, job: SweepJob, record: Record) -> bytes:
    """It takes in the arrays that the user has added, too."""
    keys = (f"{name}/{ROOT}" for name in files.top_names() - {ROOT})
    found = {key: document for key in keys if (document := files.get(key)) and _parsed(document) is not None}
    if CREATED not in found:
        raise ValueError(f"{location} has lost both {ROOT} and {CREATED}, which knew its shards; choose another folder")
    finished = json.loads(found[CREATED])
    grid = Grid(tuple(finished["shape"]), tuple(finished["chunk_grid"]["configuration"]["chunk_shape"]))
    return documents(job, grid, found, record)[ROOT]


def array_names(record: Record) -> list[str]:
    return [name for kind in ("constants", "shard_variables", "summary_variables") for name in record[kind]]


def unsound_keys(files: Files, record: Record) -> list[str]:
    """Those of our groups and arrays that are missing or cut short."""
    arrays = array_names(record)
    nodes = dict.fromkeys([_RECORD, *(name.partition("/")[0] for name in arrays), *arrays])
    return [key for node in nodes if _parsed(files.get(key := f"{node}/{ROOT}")) is None]


def damage(location: Location, keys: list[str]) -> ValueError:
    return ValueError(f"{location} has damaged metadata: {', '.join(keys)}; run the sweep again, which mends it")


def check_arithmetic(record: Record, location: Location) -> None:
    if (version := record["arithmetic_version"]) != ARITHMETIC_VERSION:
        raise ValueError(
            f"{location} has arithmetic version {version}, but this release has {ARITHMETIC_VERSION} and "
            "would give other bits; it can be read, but only the release that began it can train for it"
        )


def differences(record: Record, job: SweepJob) -> str:
    return description.differences(*map(description.comparable, (json.loads(record["description"]), job.description)))


def check_same(record: Record, location: Location, job: SweepJob) -> None:
    check_arithmetic(record, location)
    if found := differences(record, job):
        raise ValueError(
            f"{location} holds another sweep: {found}; restore that, or choose another folder, "
            "or pass grow=True if this one only adds values along its axes"
        )


def _parsed(document: bytes | None) -> dict[str, Any] | None:
    try:
        parsed = json.loads(document or b"")
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


def _record(group: Any, location: Location) -> Record | None:
    try:
        record: Record = group["attributes"]
        version = int(record["format_version"]) if record["format"] == FORMAT else None
    except (ValueError, TypeError, KeyError):
        return None
    if version is not None and version > FORMAT_VERSION:
        raise ValueError(f"{location} has format version {version}, but this release reads {FORMAT_VERSION}; upgrade")
    return None if version is None else record
