"""Turns columns into numbers, or names the cell that stands in the way."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._convert import Array
from ..errors import InputError
from .labels import GAP_REMEDY, missing_marks
from .numbers import MARKS, holds, is_amount, is_number, read_numbers
from .options import TableOptions
from .sheet import Sheet

_TOTALS = re.compile(r"(grand |sub ?)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


def refuse_totals(sheet: Sheet) -> None:
    for column, cells in enumerate(sheet.columns):
        last = sheet.text(-1, column)
        if _TOTALS.fullmatch(last) and pc.sum(pc.equal(cells, last)).as_py() == 1:
            raise InputError(f"{sheet.quote(-1, column)}; remove the row of totals")


def read_matrix(sheet: Sheet, columns: Sequence[int], targets: Collection[int], options: TableOptions) -> Array:
    """`(rows, columns)` numbers. One decimal mark holds for the whole file."""
    if not options.allows_gaps:
        return _whole_matrix(sheet, columns, targets, options)
    gaps = {
        column: mask for column in columns if column not in targets and (mask := _gaps(sheet, column, options)).any()
    }
    cells = [pc.if_else(gaps[place], "0", each) if place in gaps else each for place, each in enumerate(sheet.columns)]
    matrix = _whole_matrix(replace(sheet, columns=cells), columns, targets, options, gaps)
    for place, column in enumerate(columns):
        matrix[gaps.get(column, slice(0)), place] = np.nan
    return matrix


def _whole_matrix(
    sheet: Sheet, columns: Sequence[int], targets: Collection[int], options: TableOptions, filled: Collection[int] = ()
) -> Array:
    """The columns that are `filled` hold zeros for their gaps."""
    unfilled = [column for column in columns if column not in filled]
    if options.missing_values:  # which may be numbers, such as -999
        _refuse_gaps(sheet, unfilled, targets, options)
    marks = (options.decimal,) if options.decimal else MARKS
    for mark in marks:
        if (matrix := _matrix(sheet, columns, mark)) is not None:
            if mark != marks[-1]:
                _refuse_two_readings(sheet, columns, matrix)
            return matrix
    _refuse_units(sheet, columns)
    _refuse_gaps(sheet, unfilled, targets, options)
    faults = {mark: [~np.isfinite(read_numbers(sheet.columns[one], mark)) for one in columns] for mark in marks}
    mark = min(marks, key=lambda mark: sum(map(np.count_nonzero, faults[mark])))
    row, column = _first(faults[mark], columns)
    remedy = _remedy(sheet.text(row, column), mark, column in targets)
    raise InputError(f"{sheet.quote(row, column)}, which is no number; {remedy}")


def _remedy(text: str, mark: str, is_target: bool) -> str:
    if is_number(text):
        other = read_numbers(pa.array([text]), "," if mark == "." else ".")
        return f"the decimal mark is '{mark}'" if np.isfinite(other).all() else "it is too large"
    mend = "write it as a plain number" if is_amount(text) else "mend it"
    if is_target:
        return f"{mend}, since the target is numbers, or see data.target and net.loss"
    return f"{mend}, or see data.target and data.ignore; for categories, set data.categorical"


def _matrix(sheet: Sheet, columns: Sequence[int], mark: str) -> Array | None:
    """None at the first column that doesn't read with this mark."""
    matrix = np.empty((len(sheet.lines), len(columns)), order="F")
    for index, column in enumerate(columns):
        matrix[:, index] = read_numbers(sheet.columns[column], mark)
        if not np.isfinite(matrix[:, index]).all():
            return None
    return matrix


def _first(masks: list[Array], columns: Sequence[int]) -> tuple[int, int]:
    """The row and column of the first cell that is marked."""
    return min((int(mask.argmax()), column) for mask, column in zip(masks, columns, strict=True) if mask.any())


def _refuse_units(sheet: Sheet, columns: Sequence[int]) -> None:
    numbers = [sum(is_number(sheet.text(row, column)) for column in columns) for row in range(len(sheet.lines[:2]))]
    if len(columns) > 1 and numbers == [0, len(columns)]:
        remedy = "a row of units, begin it with #" if sheet.layout.names else "the header, see data.header"
        raise InputError(f"'{sheet.path}', row {sheet.lines[0]}, from column 1 on, holds no number; if it is {remedy}")


def _gaps(sheet: Sheet, column: int, options: TableOptions) -> Array:
    return np.asarray(pc.is_in(pc.utf8_lower(sheet.columns[column]), pa.array(sorted(missing_marks(options)))))


def _refuse_gaps(sheet: Sheet, columns: Sequence[int], targets: Collection[int], options: TableOptions) -> None:
    gaps = [_gaps(sheet, column, options) for column in columns]
    if any(map(np.any, gaps)):
        row, column = _first(gaps, columns)
        remedy = "fill it in, or remove the row" if column in targets else GAP_REMEDY
        raise InputError(f"{sheet.place(row, column)} has no value; {remedy}")


def _refuse_two_readings(sheet: Sheet, columns: Sequence[int], with_points: Array) -> None:
    # Commas don't separate cells where they are decimal, so there a point is in no doubt.
    doubts = "," if sheet.layout.separator == "," else ".,"
    if not any(holds(sheet.columns[column], mark) for column in columns for mark in doubts):
        return
    if (with_commas := _matrix(sheet, columns, ",")) is None:
        return
    differences = [
        (with_points[:, index] != with_commas[:, index])
        & np.asarray(pc.match_substring_regex(sheet.columns[column], f"[{doubts}]"))
        for index, column in enumerate(columns)
    ]
    if any(map(np.any, differences)):
        row, column = _first(differences, columns)
        point, comma = (matrix[row, columns.index(column)] for matrix in (with_points, with_commas))
        raise InputError(
            f'{sheet.quote(row, column)}, which could be {point:.15g} or {comma:.15g}; set data.decimal = "." or ","'
        )
