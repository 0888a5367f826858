"""Where a store lies: a folder, an fsspec URL, or memory."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from zarr.storage import FsspecStore, LocalStore

from .. import _convert
from .files import Files, Folder, Memory, Remote

GROWTH = "finished/growth"  # within an array, where no reader of Zarr looks

# A lazy dataset pickled by version 0.1.0 names its store's class so.
_DurableStore, _RemoteStore = LocalStore, FsspecStore


@dataclass(frozen=True)
class Location:
    """Enough for another process to open the same store. A `name` of None is memory.

    Attributes:
        growth: The name of an unfinished growth, if the store is that one within the named store.
    """

    name: str | None
    options: Mapping[str, Any] | None = None
    growth: str | None = None

    @classmethod
    def of(cls, out: str | os.PathLike[str] | None, options: Mapping[str, Any] | None) -> Location:
        if out is None:
            return cls(None)
        if not isinstance(out, (str, os.PathLike)):
            raise TypeError(f"a store is given by its path or URL, got {_convert.describe(out)}")
        name = os.fspath(out).removeprefix("file://").removeprefix("local://")
        if not name:
            raise ValueError("the store's path is empty, but must name a folder")
        return cls(name if _is_url(name) else str(Path(name).expanduser().absolute()), options)

    def __str__(self) -> str:
        return f"'{self.name}'" if self.growth is None else f"'{self.name}/{GROWTH}/{self.growth}'"

    def growing(self, growth: str | None) -> Location:
        return replace(self, growth=growth)

    def open(self) -> Files:
        if self.name is None:
            return Memory()
        within = "" if self.growth is None else f"{GROWTH}/{self.growth}"
        if _is_url(self.name):
            return Remote(self.name, self.options or {}, within)
        if Path(self.name).is_file():
            raise NotADirectoryError(f"{self} is a file, but a sweep's store is a folder")
        return Folder(Path(self.name) / within)


def _is_url(name: str) -> bool:
    return re.match(r"[\w+:]+://", name) is not None
