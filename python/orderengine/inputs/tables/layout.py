"""Finds a table's separator, title and header from its first lines."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .numbers import is_missing, is_number
from .options import TableOptions
from .rows import COMMENT, Row, split_rows

_SEPARATORS = (",", ";", "\t", "|", " ")
_SAMPLE_ROWS = 100
_LONGEST_PREAMBLE = 10_000


@dataclass(frozen=True)
class Layout:
    """Where the examples are.

    Attributes:
        names: Of the columns, or None without a header. A column of row names has the name "".
        start: The first line that may hold an example.
        titles, comments: The lines above `start` that are neither empty nor the header.
        has_comments: False if every example begins with `#`.
    """

    separator: str
    width: int
    header: Row | None
    names: list[str] | None
    start: int
    titles: list[int]
    comments: list[int]
    has_comments: bool


def read_head(lines: Iterator[str], header: bool | int | None) -> list[str]:
    """As many lines as `find_layout` needs."""
    head, filled = list(itertools.islice(lines, int(header or 0))), 0
    for line in itertools.islice(lines, _LONGEST_PREAMBLE):
        head.append(line)
        filled += not COMMENT.match(line) and bool(re.search(r"\w", line))
        if filled == _SAMPLE_ROWS:
            break
    return head


def find_layout(path: Path, head: list[str], options: TableOptions) -> Layout:
    header, separator = options.header, options.separator
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):  # Excel's
        separator, head = separator or declared[1], ["\n", *head[1:]]
    skipped = header - 1 if type(header) is int else 0
    above, head = head[:skipped], head[skipped:]
    has_comments = _has_comments(head)
    separator = separator or max(_SEPARATORS, key=lambda candidate: _fit(path, head, candidate, has_comments))
    rows = [row for row in split_rows(path, iter(head), skipped + 1, separator, has_comments) if row.cells]
    sample = [row for row in rows if not row.is_comment][:_SAMPLE_ROWS]
    if not sample:
        where = f" from row {header} on" if skipped else ""
        raise InputError(f"'{path}' is empty{where}" + (", but for comments" if rows else ""))

    if type(header) is int:
        named: Row | None = _uncommented(path, rows[0], separator) if rows[0].is_comment else rows[0]
    else:
        first = _first_row(sample)
        named = None if header is False else _find_header(path, rows, sample, first, separator, header is True)
        sample = sample[first:]
    body = [row for row in sample if not named or row.number > named.number]
    names = named.cells if named else None
    if names and _lacks_row_names(names, body):
        names = ["", *names]
    start = named.end if named else body[0].number
    preamble = [row for row in rows if row.number < (named.number if named else start)]
    titles = [number for number, line in enumerate(above, 1) if line.strip()]
    titles += [row.number for row in preamble if not row.is_comment]
    width = max(_usual_width(body), len(names or ()))
    comments = [row.number for row in preamble if row.is_comment]
    return Layout(separator, width, named, names, start, titles, comments, has_comments)


def _has_comments(head: list[str]) -> bool:
    """Not if all the rows under a header begin with `#`, as colours and ticket numbers do."""
    marked = [bool(COMMENT.match(line)) for line in head if line.strip()]
    return not (len(marked) > 2 and not marked[0] and all(marked[1:]))


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (width > 1, counts[width], width), default=0)


def _fit(path: Path, head: list[str], separator: str, has_comments: bool) -> tuple[bool, float, int]:
    """The right separator leaves rows of one width, whose cells hold no other separator."""
    rows: list[Row] = []
    with contextlib.suppress(InputError):  # the rows before a fault still count
        rows.extend(row for row in split_rows(path, iter(head), 1, separator, has_comments) if not row.is_comment)
    width = _usual_width([row for row in rows if row.cells])
    clean = [row.cells for row in rows if len(row.cells) == width and not re.search("[;\t|]", "".join(row.cells))]
    numeric = sum(any(map(is_number, cells)) for cells in clean)
    # A comma may be a decimal one, so the others win a tie; a space may be in a label, so it loses.
    return width > 1, numeric, {" ": 0, ",": 1}.get(separator, 2)


def _first_row(sample: list[Row]) -> int:
    """The first that is no title. A title has few cells, and not only numbers."""
    filled = Counter(sum(map(bool, row.cells)) for row in sample)
    usual, width = max(filled, key=lambda count: (count > 1, filled[count], count)), _usual_width(sample)
    for index, row in enumerate(sample[:-1]):
        present = [cell for cell in row.cells if cell]
        looks_full = len(present) >= max(2, usual - 1) and len(row.cells) >= width
        if looks_full or len(present) >= usual or (len(present) > 1 and is_number(present[0])):
            return index
    return len(sample) - 1


def _find_header(
    path: Path, rows: list[Row], sample: list[Row], first: int, separator: str, promised: bool
) -> Row | None:
    """The first full row; or above it, R's short header, or NumPy's in a comment."""
    top, *rest = body = sample[first:]
    if not any(_is_word(cell) for cell in _over_numbers(top.cells, rest)) and any(map(is_number, top.cells)):
        if first and _lacks_row_names(sample[first - 1].cells, body):
            return sample[first - 1]
        for comment in reversed([row for row in rows if row.is_comment and row.number < top.number]):
            named = _uncommented(path, comment, separator)
            words = sum(map(_is_word, _over_numbers(named.cells, body)))
            if len(named.cells) == _usual_width(body) and words and words >= sum(map(is_number, named.cells)):
                return named
    return top if promised or _is_header(path, top, rest) else None


def _uncommented(path: Path, comment: Row, separator: str) -> Row:
    """`np.savetxt` leaves it to its caller what stands between the names."""
    text = comment.cells[0]
    if separator == " " or not text.lstrip("# ").startswith(separator):  # or `#` is the name of a column
        text = text.lstrip("#").strip()
    between = separator if separator in text and separator != " " else "," if "," in text else " "
    try:
        return comment._replace(cells=next(split_rows(path, iter([text + "\n"]), 1, between, False)).cells)
    except InputError:
        return comment


def _lacks_row_names(names: list[str], body: list[Row]) -> bool:
    """R and pandas give no name to a first column of distinct words or whole numbers."""
    if len(names) < 2 or len(names) != _usual_width(body) - 1 or not all(names) or any(map(is_number, names)):
        return False
    firsts = [row.cells[0] for row in body if row.cells != names]
    whole = [cell.isdecimal() for cell in firsts if is_number(cell)]
    return len(set(firsts)) == len(firsts) and all(whole)


def _is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_number(cell)


def _columns(rows: list[Row]) -> Iterator[tuple[str, ...]]:
    return itertools.zip_longest(*(row.cells for row in rows), fillvalue="")


def _over_numbers(cells: list[str], rows: list[Row]) -> list[str]:
    """Those that stand over a column of numbers."""
    pairs = zip(cells, _columns(rows), strict=False)
    return [cell for cell, column in pairs if cell and sum(map(is_number, column)) > len(rows) / 2]


def _is_header(path: Path, top: Row, rest: list[Row]) -> bool:
    """A header has words over columns of numbers."""
    over_numbers = _over_numbers(top.cells, rest)
    if all(map(_is_word, over_numbers)):
        return not all(map(is_number, filter(None, top.cells))) and (bool(rest) or not any(map(is_number, top.cells)))
    numbers = [cell for cell in top.cells if is_number(cell)]
    counts_up = len(numbers) > 1 and numbers in ([str(n + base) for n in range(len(numbers))] for base in (0, 1))
    lone_label = any(
        cell and not is_number(cell) and cell not in column and len(set(column)) <= len(rest) / 4
        for cell, column in zip(top.cells, _columns(rest), strict=False)
    )
    if any(map(_is_word, over_numbers)) or counts_up or lone_label:
        raise InputError(
            f"'{path}', row {top.number}, from column 1 on, could be a header or an example; "
            f"set data.header = {top.number} or false"
        )
    return False
