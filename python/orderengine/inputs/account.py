"""What the readers understood, so that it can be told to the user."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .._text import counted
from .errors import listed


@dataclass(frozen=True)
class LeftOut:
    """A part of a file that is in no example: some rows, a column or an array. Numbers count from 1."""

    file: str
    reason: str
    rows: tuple[int, ...] = ()
    column: int | None = None
    name: str | None = None


@dataclass
class Account:
    """Readers add to it as they go.

    Attributes:
        inputs, target: The names of the columns or arrays.
        notes: Guesses and doubts, each a sentence.
        categories: For each input that holds them, those met so far. A reader gives their positions.
        gaps: How many cells of each input have no value.
        spellings: How each label was first written.
        table: The `roles` and `options` by which a table was read, as plain data.
    """

    inputs: list[str] = field(default_factory=list)
    target: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    categories: dict[int, list[str]] = field(default_factory=dict)
    gaps: dict[str, int] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    table: dict[str, Any] | None = None

    @property
    def gaps_in_words(self) -> str:
        return f"{counted(sum(self.gaps.values()), 'gap')}, in {listed(list(self.gaps))}"

    def note_encoding(self, file: object, encoding: str | None) -> None:
        self.notes.append(f"guessed that '{file}' is {encoding}; data.encoding overrides this")
