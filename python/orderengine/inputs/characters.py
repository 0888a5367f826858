"""Turns books into examples of equal number for a model that predicts the next character."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .._data import Dataset
from .._layered import Transformer
from .._network import MLP
from .books import Book, BookError

CONTEXT = 8
EMBEDDING = 16
HIDDEN = (128, 128)
BATCH_SIZE = 32
SHORTEST_BOOK = 500
MOST_HELD_OUT = 10_000
MOST_TOKENS = 512
TRANSFORMER_CONTEXT = 16
TRANSFORMER_BATCH_SIZE = 8
TRANSFORMER_STEP = TRANSFORMER_CONTEXT * TRANSFORMER_BATCH_SIZE  # characters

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


@dataclass(frozen=True)
class Excerpts:
    """Each book's tail, which is held out, and the stretch before it. Both are equally long in every book.

    Attributes:
        tokens: `(books, trained + held_out)`.
        alphabet: The characters of tokens 1, 2 and so on.
    """

    tokens: NDArray[np.uint16]
    trained: int
    held_out: int
    alphabet: str

    @classmethod
    def of(cls, books: Sequence[Book], most_steps: int, a_step: int, gap: int = 0) -> Excerpts:
        """The stretch and a `gap` after it fill whole steps, of `a_step` characters each."""
        shortest = min(books, key=lambda book: book.length)
        if shortest.length < SHORTEST_BOOK:
            raise BookError(
                f"'{shortest.name}' is too short to split into training and held-out text: "
                f"it has {shortest.length} of the {SHORTEST_BOOK} characters needed"
            )
        held = min(shortest.length // 10, MOST_HELD_OUT)
        available = min(len(book.ending) for book in books) - held
        trained = min(available // a_step, most_steps) * a_step - gap
        text = np.stack([code_points(book.ending[-(trained + held) :]) for book in books])
        alphabet = choose_alphabet(text[:, :trained])
        return cls(to_tokens(text, alphabet), trained, held, "".join(map(chr, alphabet)))

    @property
    def vocabulary(self) -> int:
        return len(self.alphabet) + 1

    @property
    def rare_shares(self) -> tuple[float, ...]:
        return tuple((self.tokens == _OTHER).mean(axis=1).tolist())

    def sequences(self, context: int = TRANSFORMER_CONTEXT) -> list[Dataset]:
        """Each stretch in pieces that don't overlap, so that every character is a label once."""
        return [pieces(text, context) for text in self.tokens[:, : self.trained]]

    def held_out_sequences(self, context: int = TRANSFORMER_CONTEXT, least_seen: int = CONTEXT) -> list[Dataset]:
        """Windows that score each character of a tail once, and only after at least `least_seen` others.

        By default none has less to go on than under the dense model, so their losses can be compared.
        """
        stride, end = context - least_seen + 1, self.tokens.shape[1]
        places = np.add.outer(np.arange(end, self.trained, -stride)[::-1], np.arange(-context, 0))
        is_scored = (places >= self.trained) & (np.arange(context) >= least_seen - 1)
        return [Dataset(row[places - 1], np.where(is_scored, row[places].astype(np.int16), -1)) for row in self.tokens]


def characters_needed(most_steps: int, a_step: int = BATCH_SIZE) -> int:
    """How much of a book's end `Excerpts` may use."""
    return most_steps * a_step + MOST_HELD_OUT


def character_task(books: Sequence[Book], most_steps: int) -> CharacterTask:
    """The dense model, with a window of each book's excerpt for every character."""
    # A gap as long as the context keeps any window from seeing two books.
    excerpts = Excerpts.of(books, most_steps, BATCH_SIZE, gap=CONTEXT)
    tokens, trained, vocabulary = excerpts.tokens, excerpts.trained, excerpts.vocabulary
    with_gaps = np.pad(tokens[:, :trained], ((0, 0), (0, CONTEXT)), constant_values=_OTHER)
    return CharacterTask(
        net=MLP([CONTEXT * EMBEDDING, *HIDDEN, vocabulary], activation="tanh", embedding=(vocabulary, EMBEDDING)),
        data=windows(np.pad(with_gaps.ravel(), (CONTEXT, 0), constant_values=_OTHER)),
        book_size=trained + CONTEXT,
        held_out=tuple(windows(row[trained - CONTEXT :]) for row in tokens),
        alphabet=excerpts.alphabet,
        rare_shares=excerpts.rare_shares,
    )


def character_transformer(vocabulary: int) -> Transformer:
    return Transformer(vocabulary, TRANSFORMER_CONTEXT, dim=64, heads=4, layers=2)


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


def pieces(tokens: NDArray[np.uint16], context: int = TRANSFORMER_CONTEXT) -> Dataset:
    """Sequences that don't overlap, in which each token is a label once. A blank precedes the first."""
    text = np.pad(tokens[len(tokens) % context :], (1, 0), constant_values=_OTHER)
    return Dataset(text[:-1].reshape(-1, context), text[1:].reshape(-1, context))
