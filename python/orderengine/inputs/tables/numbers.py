"""Numbers as people write them."""

from __future__ import annotations

import contextlib
import re
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._convert import Array

Cells: TypeAlias = Any  # an Arrow array of strings, in chunks or not

MARKS = (".", ",")
TRUTHS = ("false", "true")
SPREADSHEET_ERRORS = ("#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!")
MISSING = ("", "-", "?", "na", "n/a", "nan", "null", *SPREADSHEET_ERRORS)

_MINUS = "\u2212"
_GROUPERS = {".": "[, '\xa0\u202f\u2019]", ",": "[. '\xa0\u202f\u2019]"}  # of thousands, by decimal mark
_PATTERNS = {
    mark: rf"^[+{_MINUS}-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groupers}[0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    rf"(?:[eE][+{_MINUS}-]?[0-9]+)?$"
    for mark, groupers in _GROUPERS.items()
}
_NUMBER = re.compile("|".join([*_PATTERNS.values(), *TRUTHS]), re.IGNORECASE)
_CURRENCY = r"[a-z]{1,3}[$€£¥]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|brl|rs|kr|fr|ca|approx"
_AMOUNT = re.compile(rf"\W*(?:{_CURRENCY})?\W*[0-9]", re.IGNORECASE)
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_PROBED_CELLS = 64


def narrow(text: str) -> str:
    """Only the full-width forms: NFKC as a whole would also join x² and x2."""
    return text.translate(_NARROW)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell if cell.isascii() else narrow(cell)))


def is_amount(cell: str) -> bool:
    """A number, with or without a unit, a currency or a sign such as `<`. A word with a number, `type 2`, is none."""
    return bool(_AMOUNT.match(cell))


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def holds(cells: Cells, text: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, text)).as_py())


def read_numbers(cells: Cells, mark: str) -> Array:
    """With this decimal mark. A cell that is no number gives no finite value."""
    if mark == "." or not holds(cells, "."):
        plain = cells if mark == "." else pc.replace_substring(cells, ",", ".")
        with contextlib.suppress(pa.ArrowInvalid):
            pc.cast(plain[:_PROBED_CELLS], pa.float64())  # a cast that fails in many cells is slow to say so
            return np.asarray(pc.cast(plain, pa.float64()))
    if pc.any(pc.match_substring_regex(cells, "[\uff01-\uff5e]")).as_py():
        cells = pa.array(map(narrow, cells.to_pylist()))
    plain = pc.if_else(pc.match_substring_regex(cells, _PATTERNS[mark]), cells, "nan")
    plain = pc.replace_substring_regex(plain, _GROUPERS[mark], "")
    values = pc.cast(pc.replace_substring(pc.replace_substring(plain, ",", "."), _MINUS, "-"), pa.float64())
    truths = pc.cast(pc.index_in(pc.ascii_lower(cells), pa.array(TRUTHS)), pa.float64())
    return np.asarray(pc.coalesce(truths, values))
