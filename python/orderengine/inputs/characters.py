"""Turns books into examples of equal number for a model that predicts the next character."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .._data import Dataset
from .._network import MLP
from .books import Book, BookError

CONTEXT = 8
EMBEDDING = 16
HIDDEN = (128, 128)
BATCH_SIZE = 32
SHORTEST_BOOK = 500
MOST_HELD_OUT = 10_000
MOST_TOKENS = 512

_OTHER = 0  # the token of rare characters, and of the gap between books


@dataclass(frozen=True)
class CharacterTask:
    """A network and its examples.

    Attributes:
        data: `book_size` examples of each book, end to end.
        held_out: Each book's tail.
        alphabet: The characters of tokens 1, 2 and so on.
        rare_shares: For each book, the share of its excerpt that is outside the alphabet.
    """

    net: MLP
    data: Dataset
    book_size: int
    held_out: tuple[Dataset, ...]
    alphabet: str
    rare_shares: tuple[float, ...]

    @property
    def books(self) -> list[Dataset]:
        stretches = (slice(first, first + self.book_size) for first in range(0, len(self.data), self.book_size))
        return [Dataset(self.data.x[rows], self.data.y[rows]) for rows in stretches]

    @property
    def trained_characters(self) -> int:
        """Of each book. Its other examples predict the gap that ends it."""
        return self.book_size - CONTEXT


def characters_needed(most_steps: int) -> int:
    """How much of a book's end `character_task` may use."""
    return most_steps * BATCH_SIZE + MOST_HELD_OUT


def character_task(books: Sequence[Book], most_steps: int) -> CharacterTask:
    """Holds out each book's tail, and trains on the stretch before it. Both are equally long in every book."""
    shortest = min(books, key=lambda book: book.length)
    if shortest.length < SHORTEST_BOOK:
        raise BookError(
            f"'{shortest.name}' is too short to split into training and held-out text: "
            f"it has {shortest.length} of the {SHORTEST_BOOK} characters needed"
        )
    held = min(shortest.length // 10, MOST_HELD_OUT)
    available = min(len(book.ending) for book in books) - held
    book_size = min(available // BATCH_SIZE, most_steps) * BATCH_SIZE
    trained = book_size - CONTEXT

    excerpts = np.stack([code_points(book.ending[-(trained + held) :]) for book in books])
    alphabet = choose_alphabet(excerpts[:, :trained])
    tokens = to_tokens(excerpts, alphabet)

    # A gap as long as the context keeps any window from seeing two books.
    with_gaps = np.pad(tokens[:, :trained], ((0, 0), (0, CONTEXT)), constant_values=_OTHER)
    vocabulary = len(alphabet) + 1
    return CharacterTask(
        net=MLP([CONTEXT * EMBEDDING, *HIDDEN, vocabulary], activation="tanh", embedding=(vocabulary, EMBEDDING)),
        data=windows(np.pad(with_gaps.ravel(), (CONTEXT, 0), constant_values=_OTHER)),
        book_size=book_size,
        held_out=tuple(windows(row[trained - CONTEXT :]) for row in tokens),
        alphabet="".join(map(chr, alphabet)),
        rare_shares=tuple((tokens == _OTHER).mean(axis=1).tolist()),
    )


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def choose_alphabet(text: NDArray[np.uint32]) -> NDArray[np.intp]:
    """The commonest characters that occur at least twice, in code-point order, which also breaks ties."""
    counts = np.bincount(text.ravel())
    repeated = np.flatnonzero(counts >= 2)
    return np.sort(repeated[np.argsort(-counts[repeated], kind="stable")[: MOST_TOKENS - 1]])


def to_tokens(text: NDArray[np.uint32], alphabet: NDArray[np.intp]) -> NDArray[np.uint16]:
    token_of = np.full(sys.maxunicode + 1, _OTHER, np.uint16)
    token_of[alphabet] = np.arange(1, len(alphabet) + 1)
    return token_of[text]


def windows(tokens: NDArray[np.uint16], context: int = CONTEXT) -> Dataset:
    """Each token, as the target of those before it."""
    return Dataset(sliding_window_view(tokens[:-1], context), tokens[context:])
