"""Reads `.npy` and `.npz` files, and never unpickles."""

from __future__ import annotations

import contextlib
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .._convert import Array, numbers
from .account import Account, LeftOut
from .errors import InputError, listed, suggestion

_DAMAGE = (
    ValueError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    SyntaxError,
    RuntimeError,
    OSError,
)


def read_npz(path: Path, features: str | None, target: str | None, account: Account) -> tuple[Array, Array]:
    """The arrays of these names; by default `x` and `y`, in either case."""
    with (
        path.open("rb") as file,
        _damage_named(path, ".npz"),
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        features = features or ("X" if "X" in archive else "x")
        target = target or ("Y" if "Y" in archive else "y")
        for key, name in (("features", features), ("target", target)):
            if name not in archive:
                raise InputError(f"'{path}' has no array '{name}'; set data.{key}: {suggestion(name, archive.files)}")
        x, y = np.asarray(archive[features]), np.asarray(archive[target])
        unused = [name for name in archive.files if name not in (features, target)]
    account.left_out += [LeftOut(str(path), "an unused array", name=name) for name in unused]
    account.inputs, account.target = account.inputs or [features], account.target or [target]
    return _examples(path, x, y)


def read_npy(path: Path, target: Path, account: Account) -> tuple[Array, Array]:
    account.inputs, account.target = account.inputs or [str(path)], account.target or [str(target)]
    return _examples(path, read_array(path), read_array(target))


def read_array(path: Path) -> Array:
    with path.open("rb") as file, _damage_named(path, ".npy"):
        return np.lib.format.read_array(file, allow_pickle=False)


def read_inputs(path: Path | ArrayLike, features: str) -> Array:
    """Rows without targets: an array, a `.npy` file, or this array of a `.npz` file."""
    if not isinstance(path, Path):
        x, path = numbers(path, "rows"), Path("rows")
    elif path.suffix.lower() == ".npz":
        with path.open("rb") as file, _damage_named(path, ".npz"), np.lib.npyio.NpzFile(file) as archive:
            if features not in archive and len(archive) != 1:
                raise InputError(f"'{path}' has no array '{features}', but {listed(archive.files)}")
            x = np.asarray(archive[features if features in archive else archive.files[0]])
    else:
        x = read_array(path)
    return _examples(path, x, np.zeros(x.shape[:1]))[0]


def _examples(path: Path, x: Array, y: Array) -> tuple[Array, Array]:
    """Images become rows, and a column of labels a vector."""
    if not x.ndim or not x.size or y.ndim not in (1, 2) or len(x) != len(y) or not y.size:
        raise InputError(
            f"'{path}' has inputs of shape {x.shape} and targets of {y.shape}, but each needs a row an example"
        )
    if x.dtype.kind not in "biuf" or y.dtype.kind not in "biufSU":
        raise InputError(
            f"'{path}' has inputs of {x.dtype} and targets of {y.dtype}, but needs numbers, or text labels"
        )
    y = y.reshape(-1) if y.size == len(y) else y
    return x.reshape(len(x), -1), np.char.decode(y, "utf-8", "replace") if y.dtype.kind == "S" else y


@contextlib.contextmanager
def _damage_named(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        if "pickle" in str(error):
            raise InputError(f"'{path}' holds Python objects, which are never loaded; save plain arrays") from None
        raise InputError(f"'{path}' is damaged, or is no {kind} file: {error}") from None
