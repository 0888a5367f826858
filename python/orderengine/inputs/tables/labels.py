"""A target column of words."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from ..._convert import Array
from ..account import Account
from ..errors import InputError
from .numbers import MISSING, TRUTHS, is_amount, is_number, narrow
from .options import TableOptions
from .sheet import Sheet

GAP_REMEDY = "fill it in, remove the row, or use data.ignore or data.missing"
_STRAY_WORDS = 0.05  # up to this share, words among numbers are mistakes
_SIGNS = re.compile(r"[+\u2212±/-]+|0")
_REGIONS = {"EU", "EMEA", "APAC", "LATAM"}


def missing_marks(options: TableOptions) -> set[str]:
    given = options.missing_values
    return set(MISSING) if given is None else {"", *(mark.strip().casefold() for mark in given)}


def as_label(text: str) -> str:
    return " ".join(narrow(text).casefold().split())


def holds_labels(sheet: Sheet, column: int, options: TableOptions, regression: bool) -> bool:
    """False for numbers. For a regression, also where only some are numbers, or where they have units."""
    texts, rows = distinct(sheet, column)
    marks = missing_marks(options) - marks_that_are_labels(texts, options)
    counts = np.bincount(rows)
    present = {text: int(count) for text, count in zip(texts, counts, strict=True) if text.casefold() not in marks}
    words = [text for text in present if not is_number(text)]
    if sum(present[word] for word in words) <= _STRAY_WORDS * sum(present.values()):
        return False
    if not regression:
        return True
    has_numbers = any(is_number(text) and text.casefold() not in TRUTHS for text in present)
    return not has_numbers and 2 * sum(present[word] for word in words if is_amount(word)) < sum(present.values())


def read_labels(sheet: Sheet, column: int, options: TableOptions, known: Collection[str], account: Account) -> Array:
    """Labels that differ only in case, spacing or the width of their letters are one class.

    Args:
        known: The labels of the files before this one.
    """
    texts, rows = distinct(sheet, column)
    firsts = np.unique(rows, return_index=True)[1].tolist()
    labels = list(map(as_label, texts))
    account.spellings = dict(zip(labels[::-1], texts[::-1], strict=True)) | account.spellings
    accepted, marks, present = marks_that_are_labels(texts, options), missing_marks(options), set(labels)
    for label, row in zip(labels, firsts, strict=True):
        if not label:
            raise InputError(f"{sheet.place(row, column)} has no value; fill it in, or remove the row")
        if label in marks and label not in known:
            if label not in accepted:
                raise InputError(
                    f"{sheet.place(row, column)} has no value, but '{sheet.text(row, column)}'; fill it in, remove "
                    "the row, or if that is a label, set data.missing_values = []"
                )
            account.notes.append(f"{sheet.quote(row, column)}, which is taken as a class, not as a missing value")
        if (bare := label.strip(".,;:*'\"")) != label and bare in present:
            account.notes.append(f"{sheet.quote(row, column)}, which counts as another class than '{bare}'")
    return np.array(labels)[rows]


def distinct(sheet: Sheet, column: int) -> tuple[list[str], Array]:
    """The texts in the order in which they first come, and each row's index into them."""
    encoded = pc.dictionary_encode(sheet.columns[column].combine_chunks())
    return encoded.dictionary.to_pylist(), np.asarray(encoded.indices)


def marks_that_are_labels(texts: list[str], options: TableOptions) -> set[str]:
    """A mark for a missing value is a label in the company of its like: `-` beside `+`, and `NA` beside `EU`."""
    if options.missing_values is not None:
        return set()
    others = [text for text in texts if text not in ("", "-", "NA")]
    accepted = set()
    if "-" in texts and any("+" in text for text in others) and all(map(_SIGNS.fullmatch, others)):
        accepted.add("-")
    are_codes = len(others) > 1 and all(re.fullmatch("[A-Z]{2}", text) for text in others)
    if "NA" in texts and (are_codes or _REGIONS.intersection(others)):
        accepted.add("na")
    return accepted
