"""Turns books into passages of tokens, equally many in each. It needs neither PyTorch nor Transformers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ....inputs.books import Book, BookError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

LONGEST_CONTEXT = 64
BATCH_SIZE = 4
MOST_HELD_OUT = 1024

_CHARACTERS_A_TOKEN = 16  # English has about 4

Rows: TypeAlias = NDArray[np.int64]  # (passages, context + 1) tokens


@dataclass(frozen=True)
class Passages:
    """Rows of `context + 1` tokens, of which all but the first are predicted.

    Attributes:
        trained: `(books, passages, context + 1)`.
        held_out: Each book's tail, likewise.
        rare_shares: For each book, the share of its excerpt that the tokenizer doesn't know.
    """

    trained: NDArray[np.int64]
    held_out: NDArray[np.int64]
    rare_shares: tuple[float, ...]


def characters_needed(most_steps: int) -> int:
    """How much of a book's end `passages_of` needs to see."""
    return _CHARACTERS_A_TOKEN * (most_steps * BATCH_SIZE * LONGEST_CONTEXT + 10 * MOST_HELD_OUT)


def passages_of(books: Sequence[Book], tokenizer: PreTrainedTokenizerBase, context: int, most_steps: int) -> Passages:
    """Holds out each book's tail, and trains on the stretch before it. Both have equally many tokens in every book."""
    texts = [tokenizer.encode(book.ending, add_special_tokens=False, verbose=False) for book in books]
    shortest = min(map(len, texts))
    needed = (BATCH_SIZE + 1) * context + 1
    for book, tokens in zip(books, texts, strict=True):
        if len(tokens) < needed:
            raise BookError(
                f"'{book.name}' is too short to split into training and held-out text: "
                f"it has {len(tokens)} of the {needed} tokens needed"
            )
    held = max(1, min(shortest // 10, MOST_HELD_OUT) // context)
    trained = min(((shortest - 1) // context - held) // BATCH_SIZE, most_steps) * BATCH_SIZE
    excerpts = np.array([tokens[-((trained + held) * context + 1) :] for tokens in texts], np.int64)
    rows = sliding_window_view(excerpts, context + 1, axis=1)[:, ::context].copy()
    rare_shares = (excerpts == tokenizer.unk_token_id).mean(axis=1)
    return Passages(rows[:, :trained], rows[:, trained:], tuple(rare_shares.tolist()))
