"""The section `[data]`: which files to read, and how."""

from __future__ import annotations

import dataclasses
import io
import re
from pathlib import Path

from ...inputs import arrays, characters
from ...inputs.account import Account
from ...inputs.examples import Examples, Files, from_books, from_pairs
from ...inputs.preparation import Preparation
from ...inputs.tables import TableOptions, read_tables
from ..arguments import UsageError
from .section import Section

_COMMON_KEYS = ("path", "format", "held_out")
_FORMAT_KEYS = {
    "csv": (*(field.name for field in dataclasses.fields(TableOptions)), "scale", "missing"),
    "npz": ("features", "target", "scale", "missing"),
    "npy": ("target", "held_out_target", "scale", "missing"),
    "text": ("context", "encoding", "every_position"),
}
_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".npz": "npz", ".npy": "npy", ".txt": "text", ".md": "text"}


def locate(name: str, folder: Path) -> Path:
    """Relative to the spec, which may have been written on Windows."""
    path = folder / Path(name).expanduser()
    return path if path.exists() else folder / Path(name.replace("\\", "/")).expanduser()


def read_examples(section: Section, folder: Path, loss: str) -> Examples:
    kind, account = _format(section), Account()
    files = _files(section, folder)
    if kind == "text":
        if loss == "binary_cross_entropy":
            raise UsageError(f"net.loss is '{loss}', but text has a class for each character; use cross_entropy")
        context, every_position = section.get("context", characters.CONTEXT), section.get("every_position", False)
        return from_books(files, context, _encoding(section), loss, every_position=every_position)
    if kind == "csv":
        pairs = read_tables(files.paths, _table_options(section), account, regression=loss == "mse")
    elif kind == "npz":
        features, target = (_array_name(section, key) for key in ("features", "target"))
        pairs = [arrays.read_npz(path, features, target, account) for path in files.paths]
    else:
        targets = [*paths_of(section, "target", folder), *paths_of(section, "held_out_target", folder)]
        if len(targets) != len(files.paths):
            raise UsageError("each .npy file of inputs needs one of targets, in data.target or data.held_out_target")
        pairs = [arrays.read_npy(path, labels, account) for path, labels in zip(files.paths, targets, strict=True)]
    return from_pairs(files, pairs, loss, Preparation(**section.given("scale", "missing")), account)


def _format(section: Section) -> str:
    if "path" not in section:
        raise UsageError('the spec names no data; give [data] a path, such as path = "examples.csv"')
    first = section.several("path")[0]
    suffix = Path(first).suffix.lower()
    if "format" not in section and suffix not in _SUFFIXES:
        raise UsageError(
            f"data.path is '{first}', which ends in none of {', '.join(_SUFFIXES)}; save it as one, or set data.format"
        )
    kind = section.choice("format", _FORMAT_KEYS, _SUFFIXES.get(suffix, ""))
    implied = "" if "format" in section else f", which {suffix} implies unless data.format is set"
    section.allow_only((*_COMMON_KEYS, *_FORMAT_KEYS[kind]), f"for the format {kind}{implied}")
    return kind


def _files(section: Section, folder: Path) -> Files:
    paths, held = paths_of(section, "path", folder), section.get("held_out", 0)
    if not isinstance(held, str):
        return Files(paths, share=held)
    if re.fullmatch(r"[\d.,% ]+", held) and not locate(held, folder).exists():
        raise UsageError(f"data.held_out is '{held}', but a share is a number without quotes, such as 0.2")
    return Files(paths, paths_of(section, "held_out", folder))


def paths_of(section: Section, key: str, folder: Path) -> list[Path]:
    paths = [locate(str(name), folder) for name in section.several(key)]
    for name, path in zip(section.several(key), paths, strict=True):
        if path.is_dir():
            raise UsageError(f"{section.path(key)} is '{name}', which is a folder; name its files, in a list")
        if not path.exists():
            remedy = "; name each local file, in a list" if re.search(r"\*|://", str(name)) else ""
            raise UsageError(f"{section.path(key)}: No such file or directory ('{path}'){remedy}")
    return paths


def _array_name(section: Section, key: str) -> str | None:
    name = section.get(key)
    if name is not None and not isinstance(name, str):
        raise UsageError(f"{section.path(key)} is {name}, but for the format npz must be one array's name in quotes")
    return name


def _encoding(section: Section) -> str | None:
    name: str | None = section.get("encoding")
    try:
        io.TextIOWrapper(io.BytesIO(), "utf-8" if name is None else name)
    except (LookupError, ValueError):
        raise UsageError(f"data.encoding is '{name}', but must be one such as utf-8 or windows-1252") from None
    return name


def _table_options(section: Section) -> TableOptions:
    header, categorical = section.get("header"), section.get("categorical")
    return TableOptions(
        target=section.several("target"),
        features=section.several("features"),
        ignore=section.several("ignore"),
        separator=section.get("separator"),
        decimal=section.get("decimal"),
        header=max(header, 1) if type(header) is int else header,  # pandas calls the first row 0
        encoding=_encoding(section),
        missing_values=list(map(str, section.several("missing_values"))) if "missing_values" in section else None,
        categorical=categorical if isinstance(categorical, bool) else section.several("categorical"),
        allows_gaps="missing" in section,
    )
