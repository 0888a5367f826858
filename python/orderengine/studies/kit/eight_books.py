"""Eight books from two texts, and a background to read before them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ... import _convert
from ..._data import Dataset
from ..._layered import Transformer
from ...inputs import characters
from ...inputs.books import BookError
from ...inputs.characters import TRANSFORMER_BATCH_SIZE, TRANSFORMER_STEP
from . import texts
from .inputs import join
from .texts import Text

BOOKS = 8
FEWEST_STEPS = 4

_A_TEXT = BOOKS // 2
_BACKGROUND_STEPS = 16  # at most, for each step of a book
_HELD_OUT_A_STEP = 32  # characters of each text, so that scoring keeps in proportion to training


class TooShort(BookError):
    """A text that would do for the other studies can't make four books."""


@dataclass(frozen=True, eq=False)
class Library:
    """Eight books, which are stretches of two texts in turn.

    Attributes:
        books: End to end, each of `steps` batches.
        background: What a model has read before it gets to them.
        tuning, held_out: The two halves of each text's tail.
    """

    net: Transformer
    batch_size: int
    steps: int
    books: Dataset
    background: Dataset
    tuning: Dataset
    held_out: Dataset
    description: str
    notes: Sequence[str]


def library(
    paths: Sequence[Text] | None = None, *, longest: int, background: Text | None = None, encoding: str | None = None
) -> Library:
    """Two text files, or else the built-in ones, as books of at most `longest` steps for a character transformer.

    Without a third file as the `background`, it is what comes before the books in the two.
    """
    most_steps = _convert.integer(longest, "longest", FEWEST_STEPS)
    keep = characters.characters_needed((_A_TEXT + _BACKGROUND_STEPS) * most_steps, TRANSFORMER_STEP)
    pair = texts.two_texts(paths, keep, encoding)
    third = [] if background is None else [texts.one_text(background, "background", keep, encoding)]
    shortest = min(pair, key=lambda text: len(text.ending))
    a_step = (_A_TEXT + (not third)) * TRANSFORMER_STEP + _HELD_OUT_A_STEP
    steps = min(most_steps, len(shortest.ending) // a_step)
    for text in (shortest, *third):
        if text.length < FEWEST_STEPS * a_step:
            raise TooShort(
                f"'{text.name}' is too short for the study 'adding': "
                f"it has {text.length} of the {FEWEST_STEPS * a_step} characters needed"
            )

    held = min(_HELD_OUT_A_STEP * steps, characters.MOST_HELD_OUT)
    ends = [-held - _A_TEXT * steps * TRANSFORMER_STEP, -held, -held // 2]
    earlier, read, tuning, tails = zip(*(np.split(characters.code_points(t.ending), ends) for t in pair), strict=True)
    least = min(map(len, earlier))
    known = [characters.code_points(text.ending) for text in third] or [text[-least:] for text in earlier]
    alphabet = characters.choose_alphabet(np.concatenate([*known, *read]))

    def examples(stretches: Sequence[np.ndarray]) -> Dataset:
        return join([characters.pieces(characters.to_tokens(stretch, alphabet)) for stretch in stretches])

    books = examples([book for both in zip(*(np.split(text, _A_TEXT) for text in read), strict=True) for book in both])
    names = texts.names_of([*pair, *third])
    return Library(
        characters.character_transformer(len(alphabet) + 1),
        TRANSFORMER_BATCH_SIZE,
        steps,
        books,
        examples(known),
        examples(tuning),
        examples(tails),
        f"The books are stretches of {names[0]} and {names[1]} in turn, and the background is "
        f"{names[2] if third else 'the text before them'}.",
        texts.notes_on([*pair, *third]),
    )
