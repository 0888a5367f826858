"""Splits lines into rows of cells."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import InputError
from .numbers import SPREADSHEET_ERRORS, Cells

# A table copied from Markdown brings its code fence along.
COMMENT = re.compile(rf"```\w*$|[ \t]*(?!{'|'.join(map(re.escape, SPREADSHEET_ERRORS))})#", re.IGNORECASE)
_MAYBE_COMMENT = re.compile(r'^[ \t]*"?#', re.MULTILINE)


class Row(NamedTuple):
    """From line `number` up to line `end`, without its empty cells at the end. A comment is one cell."""

    number: int
    end: int
    cells: list[str]
    is_comment: bool


def split_rows(path: Path, lines: Iterator[str], number: int, separator: str, comments: bool = True) -> Iterator[Row]:
    """Rows of any shape, of which the first is line `number`. It takes no line before it needs it."""
    for line in lines:
        if comments and COMMENT.match(line):
            row = Row(number, number + 1, [line.strip()], True)
        else:
            reader = csv.reader(itertools.chain([line], lines), delimiter=separator, skipinitialspace=True)
            try:
                cells = list(map(str.strip, next(reader)))
            except csv.Error as error:
                raise InputError(f"'{path}', row {number}: {error}; is a quotation mark left open?") from None
            while cells and not cells[-1]:
                cells.pop()
            if reader.line_num > 1 and any("\n" in cell and cell.count(separator) > 1 for cell in cells):
                raise InputError(f"'{path}', row {number}: a quotation mark is opened, but not closed")
            is_quoted_comment = comments and len(cells) == 1 and bool(COMMENT.match(cells[0]))  # by a spreadsheet
            row = Row(number, number + reader.line_num, cells, is_quoted_comment)
        number = row.end
        yield row


def split_rectangle(lines: list[str], separator: str, width: int) -> list[Cells] | None:
    """The columns that `split_rows` would give, several times as fast; None unless each line is a full row."""
    text = "".join(lines)
    # Arrow skips no spaces before a cell.
    is_padded = ("  " in text or "\n " in text or text[0] == " ") if separator == " " else ' "' in text
    has_comment = "#" in text and _MAYBE_COMMENT.search(text)
    if is_padded or has_comment or lines[-1].count('"') % 2 or not separator.isascii():
        return None
    names, data = list(map(str, range(width))), text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    columns = [pc.utf8_trim_whitespace(column.chunk(0)) for column in table.columns] if len(table) == len(lines) else []
    has_no_empty_row = any(pc.min(pc.binary_length(column)).as_py() for column in columns)
    return columns if has_no_empty_row else None
