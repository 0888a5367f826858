"""A store's files, in a folder, behind an fsspec URL or in memory.

All writing is done here. Zarr gets read-only stores, so no way that it has of writing can skip a sync.
"""

from __future__ import annotations

import contextlib
import errno
import os
import posixpath
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

import fsspec
from zarr.abc.store import Store
from zarr.buffer import default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore, MemoryStore

from .._files import draft_beside, is_draft, replacing

_ABSENT = (FileNotFoundError, IsADirectoryError, NotADirectoryError)


class Files(Protocol):
    """Bytes by key. A key is a path from the store's root, with slashes."""

    def get(self, key: str) -> bytes | None: ...

    def exists(self, key: str) -> bool: ...

    def put(self, key: str, value: bytes) -> None: ...

    def create(self, key: str, value: bytes) -> None:
        """`put`, unless another writer has come first."""

    def move(self, key: str, to: str) -> None:
        """Nothing happens if `key` is gone. It may stay where it was, too."""

    def remove(self, key: str) -> None:
        """The file, if it is one, and the folders that this leaves empty."""

    def top_names(self, prefix: str = "") -> set[str]:
        """The files and folders at the root, or in the folder `prefix`."""

    def keys(self, prefix: str) -> set[str]:
        """All those in the folder `prefix`, which ends with a slash."""

    def reader(self) -> Store: ...


class Folder:
    """A file appears whole, and only once it is on the disk."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def get(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except _ABSENT:
            return None

    def exists(self, key: str) -> bool:
        return (self._root / key).is_file()

    def put(self, key: str, value: bytes) -> None:
        _write(self._root / key, value)

    def create(self, key: str, value: bytes) -> None:
        path = self._root / key
        draft = draft_beside(path)
        try:
            _write(draft, value)
            os.link(draft, path)  # unlike a rename, this fails if another process came first
        except FileExistsError:
            pass
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS) or not draft.exists():
                raise
            if not path.exists():  # a file system without links
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def move(self, key: str, to: str) -> None:
        while self.exists(key):  # a twin may take the file, or remove the empty folder that it goes to
            with contextlib.suppress(FileNotFoundError):
                (self._root / to).parent.mkdir(parents=True, exist_ok=True)
                (self._root / key).replace(self._root / to)
        self.remove(key)

    def remove(self, key: str) -> None:
        if self.exists(key):
            (self._root / key).unlink(missing_ok=True)
        for folder in Path(key).parents[:-1]:
            with contextlib.suppress(OSError):
                (self._root / folder).rmdir()

    def top_names(self, prefix: str = "") -> set[str]:
        folder = self._root / prefix
        return {path.name for path in folder.iterdir() if not is_draft(path.name)} if folder.exists() else set()

    def keys(self, prefix: str) -> set[str]:
        walk = os.walk(self._root / prefix)  # unlike a glob, it passes over a folder that a twin removes meanwhile
        folders = ((Path(folder).relative_to(self._root).as_posix(), names) for folder, _, names in walk)
        return {f"{folder}/{name}" for folder, names in folders for name in names}

    def reader(self) -> Store:
        return LocalStore(self._root, read_only=True)


def _write(path: Path, value: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(value)


class Remote:
    """An object store writes a file whole or not at all. Other file systems may keep the start of one."""

    def __init__(self, url: str, options: Mapping[str, Any], within: str = "") -> None:
        # A cached listing would hide what other processes have written since.
        self._url, self._options = url, {"use_listings_cache": False, **options}
        self._system, root = fsspec.core.url_to_fs(url, **self._options | {"asynchronous": False})
        self._root = posixpath.join(root.rstrip("/") + "/", within, "")
        self._within = within

    def get(self, key: str) -> bytes | None:
        try:
            return bytes(self._system.cat_file(self._root + key))
        except _ABSENT:
            return None

    def exists(self, key: str) -> bool:
        return bool(self._system.exists(self._root + key))

    def put(self, key: str, value: bytes) -> None:
        try:
            self._pipe(self._root + key, value)
        except BaseException:
            with contextlib.suppress(Exception):  # the start of a chunk would count as written
                if self.get(key) not in (None, value):
                    self._system.rm_file(self._root + key)
            raise

    def create(self, key: str, value: bytes) -> None:
        with contextlib.suppress(FileExistsError):
            self._pipe(self._root + key, value, mode="create")

    def _pipe(self, path: str, value: bytes, **how: str) -> None:
        try:
            self._system.pipe_file(path, value, **how)
        except FileNotFoundError:
            if self._system.async_impl:  # object stores have no folders, and would make the missing bucket
                raise
            self._system.makedirs(posixpath.dirname(path), exist_ok=True)
            self._system.pipe_file(path, value, **how)

    def move(self, key: str, to: str) -> None:
        if (value := self.get(key)) is not None:
            self.put(to, value)

    def remove(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            if self._system.isfile(self._root + key):
                self._system.rm_file(self._root + key)
        for folder in () if self._system.async_impl else PurePosixPath(key).parents[:-1]:
            with contextlib.suppress(OSError):
                self._system.rmdir(f"{self._root}{folder}")

    def top_names(self, prefix: str = "") -> set[str]:
        folder = self._root + prefix
        try:
            paths = self._system.ls(folder, detail=False)
        except FileNotFoundError:
            return set()
        return {posixpath.basename(path.rstrip("/")) for path in paths if path.strip("/") != folder.strip("/")}

    def keys(self, prefix: str) -> set[str]:
        return {path.removeprefix(self._root) for path in self._system.find(self._root + prefix)}

    def reader(self) -> Store:
        whole = FsspecStore.from_url(self._url, self._options, read_only=True)
        return (
            FsspecStore(whole.fs, read_only=True, path=posixpath.join(whole.path, self._within))
            if self._within
            else whole
        )


class Memory:
    """For a sweep whose results stay in this process."""

    def __init__(self) -> None:
        self.buffers: dict[str, Any] = {}

    def get(self, key: str) -> bytes | None:
        return self.buffers[key].to_bytes() if key in self.buffers else None

    def exists(self, key: str) -> bool:
        return key in self.buffers

    def put(self, key: str, value: bytes) -> None:
        self.buffers[key] = default_buffer_prototype().buffer.from_bytes(value)

    def create(self, key: str, value: bytes) -> None:
        if key not in self.buffers:
            self.put(key, value)

    def move(self, key: str, to: str) -> None:
        if key in self.buffers:
            self.buffers[to] = self.buffers.pop(key)

    def remove(self, key: str) -> None:
        self.buffers.pop(key, None)

    def top_names(self, prefix: str = "") -> set[str]:
        return {key.removeprefix(prefix).partition("/")[0] for key in self.keys(prefix)}

    def keys(self, prefix: str) -> set[str]:
        return {key for key in self.buffers if key.startswith(prefix)}

    def reader(self) -> Store:
        return MemoryStore(self.buffers, read_only=True)
