"""The section `[data]`: files become the examples to train on and to hold out."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ... import orders
from ..._convert import Array, position
from ..._data import Dataset
from ...inputs import characters
from ...inputs.books import read_book
from ..arguments import UsageError
from . import arrays, table
from .section import Section

_COMMON_KEYS = ("path", "format", "held_out")
_FORMAT_KEYS = {
    "csv": table.KEYS,
    "npz": arrays.KEYS,
    "npy": ("target", "held_out_target"),
    "text": ("context", "encoding"),
}
_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".npz": "npz", ".npy": "npy", ".txt": "text", ".md": "text"}
KEYS = tuple(dict.fromkeys(key for keys in (_COMMON_KEYS, *_FORMAT_KEYS.values()) for key in keys))
Pair = tuple[Array, Array]


@dataclass
class Examples:
    """Data, and what it says of the network.

    Attributes:
        sizes: The examples of each file, which lie end to end in `data`.
        classes: What each output stands for, if the targets are labels.
        vocabulary: The number of tokens, if the files are text.
    """

    data: Dataset
    held_out: Dataset | None
    sizes: list[int]
    outputs: int
    classes: list[str] | None = None
    vocabulary: int | None = None


def locate(name: str, folder: Path) -> Path:
    """Relative to the spec, which may have been written on Windows."""
    path = folder / Path(name).expanduser()
    return path if path.exists() else folder / Path(name.replace("\\", "/")).expanduser()


def read_examples(options: Section, folder: Path, loss: str, notes: list[str]) -> Examples:
    paths = [locate(name, folder) for name in options.several("path", str) or ()]
    if not paths:
        raise UsageError('the spec names no data; give [data] a path, such as path = "examples.csv"')
    if "format" not in options and paths[0].suffix.lower() not in _SUFFIXES:
        raise UsageError(f"'{paths[0]}' ends in none of {', '.join(_SUFFIXES)}; save it as one, or set data.format")
    kind = options.choice("format", _FORMAT_KEYS, _SUFFIXES.get(paths[0].suffix.lower(), ""))
    options.allow_only((*_COMMON_KEYS, *_FORMAT_KEYS[kind]), f"for the format {kind}")
    if options.get("encoding", str) is not None:
        try:
            "".encode(options.get("encoding", str))
        except (LookupError, ValueError):
            raise UsageError(
                f"data.encoding is '{options.get('encoding', str)}', but must be one such as utf-8"
            ) from None

    held = options.get("held_out", float, str, default=0)
    share = 0 if isinstance(held, str) else held
    if not 0 <= share < 1:
        raise UsageError(f"data.held_out is {held}, but must be a share from 0 to below 1, or a file")
    held_paths = [locate(held, folder)] if isinstance(held, str) else []
    if kind == "text":
        return _texts(paths, held_paths, share, options, notes)
    pairs = _read_pairs(kind, paths + held_paths, options, folder, notes)
    trained, scored = pairs[: len(paths)], pairs[len(paths) :]
    if share:
        halves = [_split(pair, share, path) for pair, path in zip(trained, paths, strict=True)]
        trained, scored = [half[0] for half in halves], [half[1] for half in halves]
    return _labelled(trained, scored, loss, notes)


def _read_pairs(kind: str, paths: list[Path], options: Section, folder: Path, notes: list[str]) -> list[Pair]:
    if kind == "npz":
        pairs = [arrays.read_npz(path, options) for path in paths]
    elif kind == "npy":
        targets = [*(options.several("target", str) or ()), *(options.several("held_out_target", str) or ())]
        if len(targets) != len(paths):
            raise UsageError("each .npy file of inputs needs one of targets, in data.target or data.held_out_target")
        pairs = [arrays.read_npy(path, locate(name, folder)) for path, name in zip(paths, targets, strict=True)]
    else:
        tables = [table.read_table(path, options, notes) for path in paths]
        for path, (_, _, names) in zip(paths, tables, strict=True):
            if names and tables[0][2] and names != tables[0][2]:
                raise UsageError(f"'{path}' and '{paths[0]}' have other columns, or another order; set data.features")
        pairs = [(x, y) for x, y, _ in tables]
    forms = [(x.shape[1], y.shape[1:], y.dtype.kind == "U") for x, y in pairs]
    for path, form in zip(paths, forms, strict=True):
        if form != forms[0]:
            raise UsageError(f"'{path}' and '{paths[0]}' differ in their number of columns or their kind of target")
    return pairs


def _split(pair: Pair, share: float, path: Path) -> tuple[Pair, Pair]:
    """A fixed random choice, since a table is often sorted by its target."""
    x, y = pair
    count = round(share * len(x))
    if not 0 < count < len(x):
        raise UsageError(f"data.held_out is {share}, but '{path}' has too few examples to split so: {len(x)}")
    held = orders.shuffled(len(x), seeds=2**64 - 1).to_array()[0] < count
    return (x[~held], y[~held]), (x[held], y[held])


def _labelled(trained: list[Pair], scored: list[Pair], loss: str, notes: list[str]) -> Examples:
    x, y = (np.concatenate(side) for side in zip(*trained, *scored, strict=True))
    classes, outputs = None, y.shape[1] if y.ndim == 2 else 1
    if y.ndim == 1 and (y.dtype.kind == "U" or loss == "cross_entropy"):
        if y.dtype.kind == "f" and (fractions := ~np.isfinite(y) | (y != np.round(y))).any():
            raise UsageError(
                f'a target is {y[position(fractions)]}, which is no label; for regression set net.loss = "mse"'
            )
        names, y = np.unique(y, return_inverse=True)
        classes = [str(name if names.dtype.kind == "U" else int(name)) for name in names]
        if (
            len(classes) < 2
            or (loss == "binary_cross_entropy" and len(classes) > 2)
            or (loss == "mse" and len(y) < 2 * len(classes))
        ):
            raise UsageError(
                f"the target has {len(classes)} labels, such as '{classes[0]}', which doesn't suit {loss}; "
                "is data.target right?"
            )
        if names.dtype.kind != "U" and (len(y) < 2 * len(names) or (len(names) > 10 and np.diff(names).max() > 1)):
            notes.append(
                f'took the {len(names):,} values of the target as classes; for regression set net.loss = "mse"'
            )
        outputs = 1 if loss == "binary_cross_entropy" else len(classes)
    sizes = [len(pair[0]) for pair in trained]
    end = sum(sizes)
    return Examples(Dataset(x[:end], y[:end]), Dataset(x[end:], y[end:]) if scored else None, sizes, outputs, classes)


def _texts(paths: list[Path], held_paths: list[Path], share: float, options: Section, notes: list[str]) -> Examples:
    """Each character is predicted from those before it. A share is held out from each book's end."""
    context = options.get("context", int, default=characters.CONTEXT)
    if not 1 <= context <= 4096:
        raise UsageError(f"data.context is {context}, but must be from 1 to 4096")
    texts = []
    for path in paths + held_paths:
        book = read_book(path, keep=max(1, path.stat().st_size), encoding=options.get("encoding", str))
        if book.encoding_guessed:
            notes.append(f"guessed that '{path}' is {book.encoding}; data.encoding overrides this")
        texts.append(characters.code_points(book.ending))
    trained, scored = texts[: len(paths)], texts[len(paths) :]
    if share:
        cuts = [len(text) - round(share * len(text)) for text in trained]
        if short := [path for path, text, cut in zip(paths, trained, cuts, strict=True) if not 0 < cut < len(text)]:
            raise UsageError(f"data.held_out is {share}, but '{short[0]}' is too short to split so")
        scored = [text[cut:] for text, cut in zip(trained, cuts, strict=True)]
        trained = [text[:cut] for text, cut in zip(trained, cuts, strict=True)]
    alphabet = characters.choose_alphabet(np.concatenate(trained))

    def windows(books: list[Array]) -> Dataset:
        """A gap as long as the context ends each book, so that no window sees two."""
        gap = np.zeros(context, np.uint16)
        pieces = (piece for book in books for piece in (characters.to_tokens(book, alphabet), gap))
        return characters.windows(np.concatenate([gap, *pieces]), context)

    sizes, vocabulary = [len(text) + context for text in trained], len(alphabet) + 1
    return Examples(windows(trained), windows(scored) if scored else None, sizes, vocabulary, vocabulary=vocabulary)
