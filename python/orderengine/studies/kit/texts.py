"""The text that studies train on."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from ... import _convert
from ..._data import Dataset
from ..._layered import Transformer
from ..._network import MLP
from ..._text import drawable, printable
from ...inputs import characters
from ...inputs.books import Book, read_book
from ...inputs.sample_books import sample_books

NETS = ("dense", "transformer")

Text: TypeAlias = str | os.PathLike[str] | Book  # a file, or what has been read of one


@dataclass(frozen=True, eq=False)
class TextBooks:
    """Two texts as examples for a character model of `orderengine commute`, each in three stretches.

    Attributes:
        names: Without folders, and fit to be drawn.
        earlier, later: Equally long stretches to train on. `held_out` is the text that follows them.
        notes: The encodings that had to be guessed.
    """

    net: MLP | Transformer
    batch_size: int
    names: Sequence[str]
    earlier: Sequence[Dataset]
    later: Sequence[Dataset]
    held_out: Sequence[Dataset]
    notes: Sequence[str]


def text_books(
    paths: Sequence[Text] | None = None,
    *,
    steps: int,
    encoding: str | None = None,
    net: str = "dense",
) -> TextBooks:
    """Two text files, or else the two built-in books. A stretch to train on has at most `steps` batches.

    `net` is `"dense"` or `"transformer"`.
    """
    steps = _convert.integer(steps, "steps", 1)
    model: MLP | Transformer
    if is_transformer(net):
        batch_size, a_step = characters.TRANSFORMER_BATCH_SIZE, characters.TRANSFORMER_STEP
        texts = two_texts(paths, characters.characters_needed(2 * steps, a_step), encoding)
        excerpts = characters.Excerpts.of(texts, 2 * steps, a_step)
        model, books = characters.character_transformer(excerpts.vocabulary), excerpts.sequences()
        held_out: Sequence[Dataset] = excerpts.held_out_sequences()
    else:
        batch_size, texts = characters.BATCH_SIZE, two_texts(paths, characters.characters_needed(2 * steps), encoding)
        task = characters.character_task(texts, 2 * steps)
        model, books, held_out = task.net, task.books, task.held_out
    size = len(books[0]) // (2 * batch_size) * batch_size
    earlier, later = ([book[rows] for book in books] for rows in (slice(-2 * size, -size), slice(-size, None)))
    return TextBooks(model, batch_size, names_of(texts), earlier, later, held_out, notes_on(texts))


def is_transformer(net: str) -> bool:
    if net not in NETS:
        raise ValueError(f"net is {net!r}, but must be 'dense' or 'transformer'")
    return net == "transformer"


def two_texts(paths: Sequence[Text] | None, keep: int, encoding: str | None) -> list[Book]:
    if paths is None:
        return list(sample_books())
    if not isinstance(paths, (list, tuple)) or len(paths) != 2:
        raise ValueError(f"books must be a list of two text files, got {_convert.describe(paths)}")
    return [one_text(path, "each of books", keep, encoding) for path in paths]


def one_text(path: Text, name: str, keep: int, encoding: str | None) -> Book:
    if isinstance(path, Book):
        return replace(path, ending=path.ending[-keep:])
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"{name} must be a text file's path, got {_convert.describe(path)}")
    return read_book(os.fspath(path), keep=keep, encoding=encoding)


def names_of(texts: Sequence[Book]) -> list[str]:
    return [drawable(text.name) for text in texts]


def notes_on(texts: Sequence[Book]) -> list[str]:
    return [
        f"guessed that '{printable(text.name)}' is {text.encoding}; --encoding overrides this"
        for text in texts
        if text.encoding_guessed
    ]
