"""Many figures of one kind, which would drown a list."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from ...analysis.intervals import samples_of
from .measures import Measure


@dataclass(frozen=True, eq=False)
class Table:
    """`keys` are the columns of words that name each row. Each of `columns` is `(rows, seeds)`."""

    title: str
    keys: Mapping[str, Sequence[str]]
    columns: Mapping[str, ArrayLike]

    def __post_init__(self) -> None:
        shapes = {name: samples_of(values, repr(name)).shape for name, values in self.columns.items()}
        rows = {len(words) for words in self.keys.values()}
        if len(rows) != 1:
            raise ValueError(f"{self.title!r} needs one or more keys, each with a word for every row")
        for name, shape in shapes.items():
            if len(shape) != 2 or shape[0] not in rows:
                raise ValueError(f"{name!r} in {self.title!r} has shape {shape}, but must be ({min(rows)}, seeds)")

    def rows(self) -> Iterator[tuple[tuple[str, ...], list[Measure]]]:
        """Each row's words, and its figures."""
        columns = {name: samples_of(values, name) for name, values in self.columns.items()}
        for row, words in enumerate(zip(*self.keys.values(), strict=True)):
            yield words, [Measure(name, values[row]) for name, values in columns.items()]
