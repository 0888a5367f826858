"""Which encoding a text file may be in."""

from __future__ import annotations

import codecs
import re

# Old text files do hold form feeds, escapes and a final Ctrl-Z.
BINARY_CHARACTER = re.compile(r"[\x00-\x06\x0e-\x19]")
GUESSES = ("utf-16-le", "utf-16-be", "windows-1252")
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),  # first, since its mark begins with UTF-16's
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}


def likely_encodings(head: bytes) -> list[str]:
    """For a file that begins so, in the order in which to try them."""
    for encoding, marks in _BYTE_ORDER_MARKS.items():
        if head.startswith(marks):
            return [encoding]
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if len(head) / 4 < high_bytes.count(0) > 0.9 * head.count(0):
            return [encoding]
    return ["utf-8", "windows-1252"]
