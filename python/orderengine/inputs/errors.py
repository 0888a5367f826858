"""What the readers raise, and the words that their messages share."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """A file can't be used. The message names it and gives the cause."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    close = difflib.get_close_matches(word.casefold(), {choice.casefold() for choice in choices}, 1, cutoff=0.8)
    if close:
        return f"did you mean '{next(choice for choice in choices if choice.casefold() == close[0])}'?"
    return f"choose from {listed(choices, 20)}"


def listed(things: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(map(str, things[:most]))
    return shown if len(things) <= most else f"{shown} and {len(things) - most:,} more"
