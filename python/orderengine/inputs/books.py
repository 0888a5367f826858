"""Reads a text file, however it was saved, in memory that doesn't grow with the file."""

from __future__ import annotations

import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from .encodings import BINARY_CHARACTER, GUESSES, likely_encodings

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


class BookError(ValueError):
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


def read_book(path: str | Path, *, keep: int, encoding: str | None = None) -> Book:
    """The book in a file, of which the last `keep` characters are kept.

    White space at either end and Project Gutenberg's header and licence are no part of it.
    """
    name = str(path)
    try:
        if Path(path).is_dir():
            raise BookError(f"'{name}' is a directory, but a book is one text file")
        with Path(path).open("rb") as file:
            return _decode(name, file if file.seekable() else io.BytesIO(file.read()), keep, encoding)
    except OSError as error:
        raise BookError(f"cannot read '{name}': {error.strerror or error}") from None


def _decode(name: str, file: BinaryIO, keep: int, encoding: str | None) -> Book:
    head = file.read(1024)
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            raise BookError(f"'{name}' is {kind}, not plain text; save the book as a .txt file")
    candidates = [encoding] if encoding else likely_encodings(head)
    for candidate in candidates:
        file.seek(0)
        text = io.TextIOWrapper(file, candidate)
        try:
            ending, length = _read_ending(text, keep)
        except UnicodeError:
            continue
        finally:
            text.detach()
        if not length:
            raise BookError(f"'{name}' is empty: it holds no text")
        return Book(name, ending, length, candidate, encoding is None and candidate in GUESSES)
    tried = " or ".join(candidates)
    raise BookError(f"'{name}' is binary, or is not {tried} text; if it is text, give its encoding with --encoding")


def _read_ending(text: io.TextIOBase, keep: int) -> tuple[str, int]:
    """The last `keep` characters of a stream, and its length."""
    window, dropped = "", 0
    while chunk := text.read(max(_CHUNK, keep)):
        if BINARY_CHARACTER.search(chunk):
            raise UnicodeError("control characters that no text holds")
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
