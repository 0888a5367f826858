"""Reads a text file, however it was saved, in memory that doesn't grow with the file."""

from __future__ import annotations

import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from .errors import InputError
from .text import Text, decoded

_CHUNK = 2**20
_LONGEST_LICENCE = 50_000
_OTHER_FORMATS = {
    rb"%PDF-": "a PDF",
    rb"PK\x03\x04.*application/epub": "an EPUB",
    rb"PK\x03\x04": "a ZIP archive or an office document",
    rb"\x1f\x8b": "a gzip archive",
    rb"\{\\rtf": "an RTF document",
}
_GUTENBERG_START = re.compile(r"\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG[^*]{0,500}\*\*\*")
_GUTENBERG_END = re.compile(r"\*\*\* ?END OF TH(?:E|IS) PROJECT GUTENBERG")


class BookError(InputError):
    """A book can't be used. The message names it and gives the cause."""


@dataclass(frozen=True)
class Book:
    """A text with LF line ends, composed accents, plain spaces, and no spaces at the end of a line.

    Attributes:
        ending: The text's last characters, as many as were asked for.
        length: The characters in the whole text.
        encoding: None for a text that came from no file.
    """

    name: str
    ending: str
    length: int
    encoding: str | None = None
    encoding_guessed: bool = False


def read_book(path: str | Path, *, keep: int, encoding: str | None = None, option: str = "--encoding") -> Book:
    """The book in a file, of which the last `keep` characters are kept.

    White space at either end and Project Gutenberg's header and licence are no part of it. A refusal names `option` as
    the way to give an encoding.
    """
    name = str(path)
    try:
        if Path(path).is_dir():
            raise BookError(f"'{name}' is a directory, but a book is one text file")
        with Path(path).open("rb") as file:
            return _read(name, file if file.seekable() else io.BytesIO(file.read()), keep, encoding or None)
    except UnicodeError:
        kind = encoding or "UTF-8, UTF-16 or Windows-1252"
        remedy = f"if it is text, give its encoding with {option}"
        raise BookError(f"'{name}' is binary, or is not {kind} text; {remedy}") from None
    except OSError as error:
        raise BookError(f"cannot read '{name}': {error.strerror or error}") from None


def _read(name: str, file: BinaryIO, keep: int, encoding: str | None) -> Book:
    head = file.read(1024)
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            raise BookError(f"'{name}' is {kind}, not plain text; save the book as a .txt file")
    with decoded(file, encoding) as text:
        ending, length = _read_ending(text, keep)
    if not length:
        raise BookError(f"'{name}' is empty: it holds no text")
    return Book(name, ending, length, text.encoding, text.guessed)


def _read_ending(text: Text, keep: int) -> tuple[str, int]:
    """The last `keep` characters of a stream, and its length."""
    window, dropped = "", 0
    while chunk := text.read(max(_CHUNK, keep)):
        is_first = not window
        # White space and a licence may yet be cut from the end.
        surplus = max(0, len(window.rstrip()) - keep - _LONGEST_LICENCE)
        dropped += surplus
        window = _normalised(window[surplus:] + chunk)  # together, since a chunk may end between letter and accent
        if is_first:
            header = _GUTENBERG_START.search(window, endpos=_LONGEST_LICENCE)
            window = window[header.end() if header else 0 :].lstrip()
    # Only the last licence goes, so that books joined into one file all stay.
    licences = [mark.start() for mark in _GUTENBERG_END.finditer(window, max(0, len(window) - _LONGEST_LICENCE))]
    window = window[: max(licences, default=None)].rstrip("\x1a").rstrip()
    return window[-keep:], dropped + len(window)


def _normalised(text: str) -> str:
    """`text` without the differences that a reader can't see."""
    text = unicodedata.normalize("NFC", text.replace("\ufeff", "").replace("\xa0", " "))
    if " \n" not in text and "\t\n" not in text:
        return text
    *lines, unfinished = text.split("\n")
    return "\n".join([*(line.rstrip(" \t") for line in lines), unfinished])
