"""The text that the map is drawn on."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import orderengine as oe
from orderengine.inputs import characters
from orderengine.inputs.books import BookError
from orderengine.inputs.characters import TRANSFORMER_STEP
from orderengine.studies import kit
from orderengine.studies.kit import texts

BOOKS = 8
BACKGROUND_STEPS = 16  # for each step of the longest reading
FEWEST_STEPS = 4

_A_TEXT = BOOKS // 2
_HELD_OUT_A_STEP = 32  # characters of each text, so that scoring keeps in proportion to training


@dataclass(frozen=True, eq=False)
class Library:
    """Eight books, which are stretches of two texts in turn.

    Attributes:
        books: End to end, each of `steps` batches.
        background: What a model has read before it gets to them.
        tuning, held_out: The two halves of each text's tail.
    """

    net: oe.Transformer
    steps: int
    books: oe.Dataset
    background: oe.Dataset
    tuning: oe.Dataset
    held_out: oe.Dataset
    description: str
    notes: Sequence[str]


def library_of(
    paths: Sequence[str | os.PathLike[str]] | None,
    background: str | os.PathLike[str] | None,
    most_steps: int,
    encoding: str | None,
) -> Library:
    """Without a `background`, it is what comes before the books in the two texts."""
    keep = characters.characters_needed((_A_TEXT + BACKGROUND_STEPS) * most_steps, TRANSFORMER_STEP)
    pair = texts.two_texts(paths, keep, encoding)
    third = [] if background is None else [texts.one_text(background, "background", keep, encoding)]
    shortest = min(pair, key=lambda text: len(text.ending))
    a_step = (_A_TEXT + (not third)) * TRANSFORMER_STEP + _HELD_OUT_A_STEP
    steps = min(most_steps, len(shortest.ending) // a_step)
    for text in (shortest, *third):
        if text.length < FEWEST_STEPS * a_step:
            raise BookError(
                f"'{text.name}' is too short for the study 'adding': "
                f"it has {text.length} of the {FEWEST_STEPS * a_step} characters needed"
            )

    held = min(_HELD_OUT_A_STEP * steps, characters.MOST_HELD_OUT)
    ends = [-held - _A_TEXT * steps * TRANSFORMER_STEP, -held, -held // 2]
    earlier, read, tuning, tails = zip(*(np.split(characters.code_points(t.ending), ends) for t in pair), strict=True)
    least = min(map(len, earlier))
    known = [characters.code_points(text.ending) for text in third] or [text[-least:] for text in earlier]
    alphabet = characters.choose_alphabet(np.concatenate([*known, *read]))

    def examples(stretches: Sequence[np.ndarray]) -> oe.Dataset:
        return kit.join([characters.pieces(characters.to_tokens(stretch, alphabet)) for stretch in stretches])

    books = examples([book for both in zip(*(np.split(text, _A_TEXT) for text in read), strict=True) for book in both])
    names = texts.names_of([*pair, *third])
    return Library(
        characters.character_transformer(len(alphabet) + 1),
        steps,
        books,
        *map(examples, (known, tuning, tails)),
        f"The books are stretches of {names[0]} and {names[1]} in turn, and the background is "
        f"{names[2] if third else 'the text before them'}.",
        texts.notes_on([*pair, *third]),
    )
