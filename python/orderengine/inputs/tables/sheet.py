"""A CSV file's header and cells, which remember where they stood."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._convert import Array
from ..account import Account, LeftOut
from ..errors import InputError
from ..text import open_text
from .layout import Layout, find_layout, read_head
from .numbers import Cells
from .options import TableOptions
from .rows import split_rectangle, split_rows

_MOST_BYTES = 500 * 10**6
_BLOCK_CELLS = 50_000
_LEAST_BLOCK_ROWS = 256  # each column of a block has a fixed cost


@dataclass(frozen=True)
class Sheet:
    """The rows under the header. `lines` has each one's number in the file."""

    path: Path
    layout: Layout
    columns: list[Cells]
    lines: Array

    def name(self, column: int) -> str:
        return self.layout.names[column] if self.layout.names else ""

    def place(self, row: int, column: int) -> str:
        name = f" ('{self.name(column)}')" if self.name(column) else ""
        return f"'{self.path}', row {self.lines[row]}, column {column + 1}{name}"

    def text(self, row: int, column: int) -> str:
        return str(self.columns[column][row].as_py())

    def quote(self, row: int, column: int) -> str:
        return f"{self.place(row, column)} is '{self.text(row, column)}'"

    def is_empty(self, column: int) -> bool:
        return not self.text(0, column) and not pc.max(pc.binary_length(self.columns[column])).as_py()


def read_sheet(path: Path, options: TableOptions, account: Account) -> Sheet:
    remedy = "save a table as CSV, with its data.encoding, or as .npz"
    with open_text(path, _MOST_BYTES, remedy, options.encoding) as text:
        lines = text.lines()
        head = read_head(lines, options.header)
        layout = find_layout(path, head, options)
        skipped = defaultdict(list, {"a title": [*layout.titles], "a comment": [*layout.comments]})
        header_line = head[layout.header.number - 1] if layout.header else None
        blocks = list(_blocks(path, itertools.chain(head[layout.start - 1 :], lines), layout, header_line, skipped))
    if not blocks:
        raise InputError(f"'{path}' has a header, but no examples")
    numbers = np.concatenate([numbers for numbers, _ in blocks])
    if layout.names is not None and len(layout.names) < layout.width:
        raise InputError(
            f"'{path}', row {numbers[0]}, column {layout.width}: the header has only {len(layout.names)} columns when "
            f"split at {layout.separator!r}; name every column, or set data.header or data.separator"
        )
    if text.guessed:
        account.note_encoding(path, text.encoding)
    account.left_out += [LeftOut(str(path), reason, tuple(rows)) for reason, rows in skipped.items() if rows]
    columns = [pa.chunked_array(chunks) for chunks in zip(*(columns for _, columns in blocks), strict=True)]
    return Sheet(path, layout, columns, numbers)


def _blocks(
    path: Path, lines: Iterator[str], layout: Layout, header_line: str | None, skipped: dict[str, list[int]]
) -> Iterator[tuple[Array, list[Cells]]]:
    """The line numbers and columns of a few thousand rows at a time."""
    start, width, header = layout.start, layout.width, layout.header.cells if layout.header else None
    while block := list(itertools.islice(lines, max(_LEAST_BLOCK_ROWS, _BLOCK_CELLS // width))):
        end, filled = start + len(block), [line != "\n" for line in block]
        rows = list(itertools.compress(block, filled))
        if rows and header_line not in rows and (columns := split_rectangle(rows, layout.separator, width)):
            yield start + np.flatnonzero(filled), columns
            start = end
            continue
        numbers, cells = [], []
        for row in split_rows(path, itertools.chain(block, lines), start, layout.separator, layout.has_comments):
            if row.is_comment:
                skipped["a comment"].append(row.number)
            elif row.cells == header:  # files joined end to end
                skipped["the header again"].append(row.number)
            elif len(row.cells) > width:
                raise InputError(
                    f"'{path}', row {row.number}, column {len(row.cells)}: the table has only {width} columns "
                    f"when split at {layout.separator!r}; mend the row, or set data.separator"
                )
            elif row.cells:
                numbers.append(row.number)
                cells += row.cells + [""] * (width - len(row.cells))
            if (start := row.end) >= end:  # beyond it, if a quoted cell goes on
                break
        if numbers:
            yield np.array(numbers), [pa.array(cells[column::width], pa.string()) for column in range(width)]
