"""The data that studies train on."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ... import _convert
from ..._data import Dataset
from ..._network import MLP
from ..._text import drawable, printable
from ...analysis.shelf import AnyBook, Shelf, as_book, target_width
from ...inputs.books import read_book
from ...inputs.characters import BATCH_SIZE, character_task, characters_needed
from ...inputs.sample_books import sample_books


def digits() -> Dataset:
    """The 1,797 handwritten 8 x 8 digits of Alpaydin and Kaynak that scikit-learn ships, scaled from 0 to 1."""
    from sklearn.datasets import load_digits  # noqa: PLC0415

    x, y = load_digits(return_X_y=True)
    return Dataset(x / 16, y)


def threes_and_eights() -> tuple[Dataset, Dataset]:
    """Two books: the digits' threes, with label 0, and their eights, with label 1."""
    data = digits()
    threes, eights = data.x[data.y == 3], data.x[data.y == 8]
    return Dataset(threes, np.zeros(len(threes), int)), Dataset(eights, np.ones(len(eights), int))


def match(books: Sequence[AnyBook]) -> list[Dataset]:
    """The books, with named columns in one order, so that a network trained on one can be scored on another."""
    return Shelf(books, fewest=1).books


def join(books: Sequence[AnyBook]) -> Dataset:
    """The books end to end, as `orders.blocks` and `orders.alternating` expect them."""
    return Shelf(books, fewest=1).data


def hold_out(data: AnyBook, keep: int) -> tuple[Dataset, Dataset]:
    """`keep` examples to train on and the rest, chosen at random but the same every time."""
    data = as_book(data, "data")
    if not 0 < keep < len(data):
        raise ValueError(f"the data has {len(data)} examples, too few to train on {max(keep, 1)} and hold some out")
    kept, rest = np.split(np.random.default_rng(0).permutation(len(data)), [keep])
    parts = Dataset(data.x[kept], data.y[kept]), Dataset(data.x[rest], data.y[rest])
    for part in parts:
        part._names = data._names
    return parts


def classifier(data: AnyBook, hidden: Sequence[int], activation: str = "relu") -> MLP:
    """A network with an input for each of the data's features and an output for each of its classes."""
    data = as_book(data, "data")
    labels = data.y
    if target_width(data) != 1 or labels.min() < 0 or labels.max() < 1 or np.mod(labels, 1, dtype=np.float64).any():
        raise ValueError("the data's y must be class labels 0, 1 and so on, one for each example, with two or more")
    return MLP([data.x.shape[1], *hidden, int(labels.max()) + 1], activation=activation)


@dataclass(frozen=True, eq=False)
class TextBooks:
    """Two texts as examples for the character model of `orderengine commute`, each in three stretches.

    Attributes:
        names: Without folders, and fit to be drawn.
        earlier, later: Equally long stretches to train on. `held_out` is the text that follows them.
        notes: The encodings that had to be guessed.
    """

    net: MLP
    batch_size: int
    names: Sequence[str]
    earlier: Sequence[Dataset]
    later: Sequence[Dataset]
    held_out: Sequence[Dataset]
    notes: Sequence[str]


def text_books(
    paths: Sequence[str | os.PathLike[str]] | None = None, *, steps: int, encoding: str | None = None
) -> TextBooks:
    """Two text files, or else the two built-in books. A stretch to train on has at most `steps` batches."""
    steps = _convert.integer(steps, "steps", 1)
    if paths is None:
        books = list(sample_books())
    elif not isinstance(paths, (list, tuple)) or len(paths) != 2:
        raise ValueError(f"books must be a list of two text files, got {_convert.describe(paths)}")
    else:
        books = [read_book(os.fspath(path), keep=characters_needed(2 * steps), encoding=encoding) for path in paths]
    task = character_task(books, 2 * steps)
    size = task.book_size // (2 * BATCH_SIZE) * BATCH_SIZE
    earlier, later = (
        [Dataset(book.x[rows], book.y[rows]) for book in task.books]
        for rows in (slice(-2 * size, -size), slice(-size, None))
    )
    notes = [
        f"guessed that '{printable(book.name)}' is {book.encoding}; --encoding overrides this"
        for book in books
        if book.encoding_guessed
    ]
    return TextBooks(
        task.net, BATCH_SIZE, [drawable(book.name) for book in books], earlier, later, task.held_out, notes
    )
