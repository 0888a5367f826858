"""An input column of categories."""

from __future__ import annotations

import re

import numpy as np

from ..._convert import Array
from ..errors import InputError
from .labels import GAP_REMEDY, as_label, distinct, marks_that_are_labels, missing_marks
from .options import TableOptions
from .sheet import Sheet

_WHOLE = re.compile(r"(-?\d+)[.,]00?")  # pandas writes 1 as 1.0 in a column with gaps; 1,000 may be a thousand


def read_categories(sheet: Sheet, column: int, options: TableOptions, seen: list[str]) -> Array:
    """Each row's position in `seen`, to which new categories are added, or NaN for a gap."""
    texts, rows = distinct(sheet, column)
    marks = missing_marks(options) - marks_that_are_labels(texts, options) - set(seen)
    codes = {category: code for code, category in enumerate(seen)}
    found = np.full(len(texts), np.nan)
    for place, label in enumerate(map(as_label, texts)):
        if label not in marks:
            found[place] = codes.setdefault(whole[1] if (whole := _WHOLE.fullmatch(label)) else label, len(codes))
    seen[:] = codes
    values: Array = found[rows]
    if not options.allows_gaps and np.isnan(values).any():
        raise InputError(f"{sheet.place(int(np.isnan(values).argmax()), column)} has no value; {GAP_REMEDY}")
    return values
