"""What the readers understood, so that it can be told to the user."""

from __future__ import annotations

from dataclasses import dataclass, field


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
    """

    inputs: list[str] = field(default_factory=list)
    target: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note_encoding(self, file: object, encoding: str | None) -> None:
        self.notes.append(f"guessed that '{file}' is {encoding}; data.encoding overrides this")
