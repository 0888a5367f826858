"""Grows a store: the larger sweep is made in a store of its own within it, from the cells that are there already."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import description, metadata, moving
from .donors import Donor
from .embedding import Described, Embedding, embed
from .files import Files
from .grid import Grid
from .job import SweepJob
from .location import GROWTH, Location
from .metadata import ROOT
from .store import SweepStore


def _name_of(fingerprint: str) -> str:
    return fingerprint[:16]


def claim_and_fill(
    location: Location, job: SweepJob, grid: Grid, grow: bool, fill: Callable[[SweepStore, list[Donor]], None]
) -> SweepStore:
    """The job's store, once `fill` has made its shards. If a twin grows it meanwhile, this starts over."""
    name = _name_of(description.fingerprint(job.description))
    while True:
        files = location.open()
        moving.finish(files)
        latest = moving.latest(files)
        try:
            if not (donors := _donors(location, job) if grow else []):
                fill(store := SweepStore.claim(location, job, grid), [])
                moving.discard(files, name)  # what a twin went on writing after this growth was in place
                return store if location.name is None else SweepStore.open(location)
            fill(store := SweepStore.claim(location.growing(name), job, _keeping_sums(grid, job, donors)), donors)
            _complete(store, job, donors)
        except Exception:
            if not moving.is_moving(files) and moving.latest(files) == latest:
                raise


def _donors(location: Location, job: SweepJob) -> list[Donor]:
    """The store, and then its unfinished growths that the job covers. Empty if there is nothing to grow from."""
    try:
        store = SweepStore.open(location)
    except (FileNotFoundError, ValueError):  # claiming it mends it, or says why not
        return []
    if not metadata.differences(store.attributes, job):
        return []
    store.check_arithmetic()
    store.check_created()
    try:
        donors = [Donor.of(store, _embedding(store, job))]
    except ValueError as refusal:
        raise ValueError(f"{location} can't grow into this sweep: {refusal}") from None
    for other in unfinished(store):
        with contextlib.suppress(ValueError):
            if metadata.differences(other.attributes, job):
                other.check_arithmetic()
                donors.append(Donor.of(other, _embedding(other, job)))
    _users_documents(donors[0], job, Grid.divide(job.design.shape, 1))
    _check_function(donors, job)
    return donors


def _embedding(store: SweepStore, job: SweepJob) -> Embedding:
    return embed(Described(store.design(), store.description), Described(job.design, job.description))


def unfinished(store: SweepStore) -> Iterator[SweepStore]:
    names = store.files.top_names(f"{GROWTH}/") - {_name_of(store.attributes["fingerprint"]), *moving.OWN_FILES}
    for name in sorted(names):
        try:
            growth = SweepStore.open(store.location.growing(name))
        except (FileNotFoundError, ValueError):  # it was stopped before it had trained anything
            continue
        if growth.is_created:
            yield growth


def _check_function(donors: list[Donor], job: SweepJob) -> None:
    for donor in donors if job.outputs else ():
        store, embedding = donor.store, donor.embedding
        for cell in store.some_finished_cells():
            own: dict[str | None, int] = {axis: span.start for axis, span in zip(store.axes, cell, strict=True)}
            pairs = zip(embedding.axes, embedding.places, strict=True)
            larger = np.array([np.argmax(places == own.get(axis, 0)) for axis, places in pairs], np.int64)
            job.check_function(larger.reshape(-1, 1), {name: store.read(name, cell) for name in job.outputs})


def _keeping_sums(grid: Grid, job: SweepJob, donors: list[Donor]) -> Grid:
    """With shards long enough along the averaged axis to take the stored sums whole."""
    if (axis := job.design.axis(job.keep.mean_over)) is None or job.keep.deltas:
        return grid
    sides = (each.store.grid.shard[each.store.axes.index(str(each.embedding.axes[axis]))] for each in donors)
    return Grid.divide(grid.shape, max(grid.shard_runs, *sides), axis, job.design.apart)


def _complete(grown: SweepStore, job: SweepJob, donors: list[Donor]) -> None:
    """Puts the finished growth in its store's place."""
    old = donors[0].store
    theirs = _users_documents(donors[0], job, grown.grid)
    root = json.loads(metadata.documents(job, grown.grid)[ROOT]) | {"consolidated_metadata": None}
    root["attributes"] = dict(old.group.attrs) | root["attributes"]
    document = metadata.documents(job, grown.grid, theirs | {ROOT: json.dumps(root).encode()})[ROOT]
    present = (key for name in metadata.array_names(old.attributes) for key in old.files.keys(f"{name}/"))
    stale = {key for key in present if not key.startswith(f"{GROWTH}/")} - grown.array_keys()
    spent = [str(each.location.growth) for each in donors[1:]]
    old.watch.check()
    moving.begin(
        old.files, moving.Move(old.watch.latest, str(grown.location.growth), spent, sorted(stale), document.decode())
    )


def _users_documents(donor: Donor, job: SweepJob, grid: Grid) -> dict[str, bytes]:
    """The metadata of what the user has added to the store, which must fit the larger sweep too."""
    store = donor.store
    ours = {name.partition("/")[0] for name in ("problem", ROOT, *metadata.array_names(store.attributes))}
    variables = metadata.all_variables(job, grid)
    sizes = {dim: size for each in variables.values() for dim, size in zip(each.dims, each.shape, strict=True)}
    pairs = zip(donor.embedding.axes, donor.embedding.places, strict=True)
    moved = {axis for axis, places in pairs if not np.array_equal(places, np.arange(len(places)))}
    documents: dict[str, bytes] = {}
    for name in sorted(store.files.top_names() - ours):
        found = _documents_under(store.files, name)
        node: dict[str, Any] = json.loads(found.get(f"{name}/{ROOT}", b"{}"))
        own = zip(node.get("dimension_names") or (), node.get("shape", ()), strict=False)
        changed = [dim for dim, size in own if dim in moved or sizes.get(dim, size) != size]
        if changed or name in variables:
            why = f"lies along {changed[0]}, which would change" if changed else "has a name that the sweep needs"
            raise ValueError(f"{store.location} can't grow, since your array {name!r} {why}; move it out of the store")
        documents |= found
    return documents


def _documents_under(files: Files, name: str) -> dict[str, bytes]:
    keys = (key for key in files.keys(f"{name}/") if key.endswith(f"/{ROOT}"))
    return {key: document for key in keys if (document := files.get(key))}
