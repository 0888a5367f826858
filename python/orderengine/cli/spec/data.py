"""The section `[data]`: which files to read, and how."""

from __future__ import annotations

import dataclasses
import io
from pathlib import Path

from ...inputs import arrays, characters
from ...inputs.account import Account
from ...inputs.examples import Examples, Files, from_books, from_pairs
from ...inputs.tables import TableOptions, read_tables
from ..arguments import UsageError
from .section import Section

_COMMON_KEYS = ("path", "format", "held_out")
_FORMAT_KEYS = {
    "csv": tuple(field.name for field in dataclasses.fields(TableOptions)),
    "npz": ("features", "target"),
    "npy": ("target", "held_out_target"),
    "text": ("context", "encoding"),
}
_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".npz": "npz", ".npy": "npy", ".txt": "text", ".md": "text"}
KEYS = tuple(dict.fromkeys(key for keys in (_COMMON_KEYS, *_FORMAT_KEYS.values()) for key in keys))


def locate(name: str, folder: Path) -> Path:
    """Relative to the spec, which may have been written on Windows."""
    path = folder / Path(name).expanduser()
    return path if path.exists() else folder / Path(name.replace("\\", "/")).expanduser()


def read_examples(section: Section, folder: Path, loss: str) -> Examples:
    files = _files(section, folder)
    first, account = files.paths[0], Account()
    if "format" not in section and first.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"'{first}' ends in none of {', '.join(_SUFFIXES)}; save it as one, or set data.format")
    kind = section.choice("format", _FORMAT_KEYS, _SUFFIXES.get(first.suffix.lower(), ""))
    implied = "" if "format" in section else f", which '{first.suffix}' implies unless data.format is set"
    section.allow_only((*_COMMON_KEYS, *_FORMAT_KEYS[kind]), f"for the format {kind}{implied}")
    if kind == "text":
        context = section.get("context", int, default=characters.CONTEXT)
        if not 1 <= context <= 4096:
            raise UsageError(f"data.context is {context}, but must be from 1 to 4096")
        return from_books(files, context, _encoding(section))
    if kind == "csv":
        pairs = read_tables(files.paths, _table_options(section), account, regression=loss == "mse")
    elif kind == "npz":
        names = section.get("features", str), section.get("target", str)
        pairs = [arrays.read_npz(path, *names, account) for path in files.paths]
    else:
        targets = [*_paths(section, "target", folder), *_paths(section, "held_out_target", folder)]
        if len(targets) != len(files.paths):
            raise UsageError("each .npy file of inputs needs one of targets, in data.target or data.held_out_target")
        pairs = [arrays.read_npy(*both, account) for both in zip(files.paths, targets, strict=True)]
    return from_pairs(files, pairs, loss, account)


def _paths(section: Section, key: str, folder: Path) -> list[Path]:
    return [_file(section.path(key), name, folder) for name in section.several(key, str) or ()]


def _file(key: str, name: str, folder: Path, cure: str = "") -> Path:
    path = locate(name, folder)
    if path.is_dir():
        raise UsageError(f"{key} is '{name}', which is a folder; name a file")
    if not path.exists():
        if "*" in name or "://" in name:
            cure = "; name each local file, in a list"
        raise UsageError(f"{key} is '{name}': No such file or directory ('{path}'){cure}")
    return path


def _files(section: Section, folder: Path) -> Files:
    paths = _paths(section, "path", folder)
    if not paths:
        raise UsageError('the spec names no data; give [data] a path, such as path = "examples.csv"')
    held = section.get("held_out", float, str, default=0)
    if isinstance(held, str):
        cure = "; a share is a number without quotes, such as 0.2" if held[:1] in "0123456789." else ""
        return Files(paths, [_file("data.held_out", held, folder, cure)])
    if not 0 <= held < 1:
        raise UsageError(f"data.held_out is {held}, but must be a share from 0 to below 1, or a file")
    return Files(paths, share=held)


def _encoding(section: Section) -> str | None:
    name: str | None = section.get("encoding", str)
    try:
        io.TextIOWrapper(io.BytesIO(), "utf-8" if name is None else name)
    except (LookupError, ValueError):
        raise UsageError(f"data.encoding is '{name}', but must be one such as utf-8 or windows-1252") from None
    return name


def _table_options(section: Section) -> TableOptions:
    separator, decimal = section.get("separator", str), section.get("decimal", str)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise UsageError(f'data.separator is {separator!r}, but must be one character, such as ";" or "\\t"')
    if decimal not in (None, ".", ","):
        raise UsageError(f'data.decimal is {decimal!r}, but must be "." or ","')
    header = section.get("header", bool, int)
    if type(header) is int and header < 0:
        raise UsageError(f"data.header is {header}, but must be a row's number from 1, or false")
    missing = section.several("missing_values", str, float)
    return TableOptions(
        target=section.several("target", str, int) or (),
        features=section.several("features", str, int) or (),
        ignore=section.several("ignore", str, int) or (),
        separator=separator,
        decimal=decimal,
        header=1 if header == 0 and header is not False else header,  # pandas calls the first row 0
        encoding=_encoding(section),
        missing_values=None if missing is None else list(map(str, missing)),
    )
