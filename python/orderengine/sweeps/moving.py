"""Moves a finished growth into its store's place. The plan is written first, so that any call can finish it."""

from __future__ import annotations

import asyncio
import json
import posixpath
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from zarr.abc.store import Store
from zarr.storage import WrapperStore

from .._files import is_draft
from .files import Files
from .location import GROWTH, Location

OWN_FILES = ("moving", "latest")
_MOVING, _LATEST = (f"{GROWTH}/{name}" for name in OWN_FILES)
_ROOT = "zarr.json"


class Move(NamedTuple):
    """The plan.

    Attributes:
        after: The growth that the store last took, if any.
        growth: The one that it takes now.
        spent: Unfinished ones, whose cells that has taken over.
        stale: The keys that the grown store lacks.
        root: Its root's text.
    """

    after: str
    growth: str
    spent: list[str]
    stale: list[str]
    root: str


def begin(files: Files, move: Move) -> None:
    files.create(_MOVING, json.dumps(move._asdict()).encode())
    finish(files)


def finish(files: Files) -> None:
    """Every step is safe to repeat, and a twin may be taking them too."""
    if (text := files.get(_MOVING)) is None:
        return
    try:
        move = Move(**json.loads(text))
    except ValueError:  # the plan's own write failed, so nothing has moved
        move = None
    if move is not None and ((now := latest(files)) == move.after or move.growth.startswith(now)):  # or cut short
        files.put(_LATEST, move.growth.encode())
        if files.get(_ROOT) != move.root.encode():
            _replace_files(files, move)
        for name in (move.growth, *move.spent):
            discard(files, name)
    files.remove(_MOVING)


def _replace_files(files: Files, move: Move) -> None:
    for key in (_ROOT, *move.stale):  # without a root, no reader takes the mixture for a store
        files.remove(key)
    prefix = f"{GROWTH}/{move.growth}/"
    for key in sorted(files.keys(prefix) - {prefix + _ROOT}):
        if not is_draft(posixpath.basename(key)):
            files.move(key, key.removeprefix(prefix))
    files.put(_ROOT, move.root.encode())


def discard(files: Files, growth: str) -> None:
    prefix = f"{GROWTH}/{growth}/"
    for key in sorted(files.keys(prefix), key=len):  # from its root on, so that the rest is no store
        files.remove(key)


def is_moving(files: Files) -> bool:
    return files.exists(_MOVING)


def latest(files: Files) -> str:
    return (files.get(_LATEST) or b"").decode()


@dataclass(frozen=True)
class Watch:
    """Notices when a store has grown, after which its chunks mean other cells."""

    files: Files
    location: Location
    latest: str

    @classmethod
    def of(cls, files: Files, location: Location) -> Watch:
        """On the store itself, if `location` is a growth within it."""
        if location.growth is not None:
            location = location.growing(None)
            files = location.open()
        watch = cls(files, location, latest(files))
        if is_moving(files):
            raise ValueError(f"{location} is in the last step of growing; if that was stopped, run the sweep again")
        return watch

    def check(self) -> None:
        if latest(self.files) != self.latest:
            raise StaleError(f"{self.location} has grown since it was opened; open it again with sweeps.load")


class StaleError(OSError):
    """The store is no longer the one that was opened."""


class Watched(WrapperStore[Store]):
    """For results that are read long after they were opened."""

    def __init__(self, store: Store, watch: Watch) -> None:
        super().__init__(store)
        self._inner, self._watch = store, watch

    def with_read_only(self, read_only: bool = False) -> Self:
        return type(self)(self._inner.with_read_only(read_only), self._watch)

    async def get(self, *arguments: Any, **keywords: Any) -> Any:
        value = await super().get(*arguments, **keywords)
        await asyncio.to_thread(self._watch.check)
        return value
