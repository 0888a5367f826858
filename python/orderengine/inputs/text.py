"""Turns a file's bytes into text, for books, tables and specs alike."""

from __future__ import annotations

import contextlib
import io
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from .errors import InputError

_PIECE = 2**20
# chardet's candidates, and our names for them. Given more, it takes a table's few accents for other alphabets.
_ENCODINGS = {
    "ascii": "utf-8",
    "utf-8": "utf-8",
    "utf-8-sig": "utf-8",
    "utf-16": "utf-16",
    "utf-32": "utf-32",
    "utf-16-le": "utf-16-le",
    "utf-16-be": "utf-16-be",
    "cp1252": "windows-1252",
}
_UNMARKED = ("utf-16-le", "utf-16-be", "windows-1252")  # nothing in a file proves these
_BINARY = [chr(code) for code in (*range(0x07), *range(0x0E, 0x1A))]  # old text has form feeds, escapes and Ctrl-Z


@dataclass(frozen=True)
class Text:
    """A file's characters, with LF line ends. Reading raises `UnicodeError` where they are no text."""

    stream: io.TextIOWrapper
    encoding: str
    guessed: bool

    def read(self, size: int) -> str:
        return _checked(self.stream.read(size))

    def lines(self) -> Iterator[str]:
        """With composed accents, and without byte-order marks, which joined files have in their midst."""
        while piece := _checked(self.stream.read(_PIECE // 4) + self.stream.readline()):
            yield from io.StringIO(unicodedata.normalize("NFC", piece.replace("\ufeff", "")).rstrip("\x1a"))


@contextlib.contextmanager
def decoded(file: BinaryIO, encoding: str | None = None) -> Iterator[Text]:
    """The text of a seekable file, which is closed afterwards."""
    import chardet  # noqa: PLC0415

    name = encoding
    if name is None:
        found = chardet.detect(_sample(file), max_bytes=3 * _PIECE, include_encodings=_ENCODINGS, compat_names=False)
        if found["encoding"] is None:
            raise UnicodeError("a binary file")
        name = _ENCODINGS[found["encoding"]]
    file.seek(0)
    with io.TextIOWrapper(file, name) as stream:
        yield Text(stream, name, encoding is None and name in _UNMARKED)


@contextlib.contextmanager
def open_text(path: Path, most_bytes: int, remedy: str, encoding: str | None = None) -> Iterator[Text]:
    """For a table or a spec. `remedy` ends the refusal of a file that is too large, or is no text."""
    with path.open("rb") as opened:
        file = opened if opened.seekable() else io.BytesIO(opened.read(most_bytes + 1))
        if file.seek(0, io.SEEK_END) > most_bytes:
            raise InputError(f"'{path}' is over the limit of {most_bytes // 10**6} MB; {remedy}")
        try:
            with decoded(file, encoding) as text:
                yield text
        except UnicodeError:
            raise InputError(f"'{path}' is not {encoding or 'plain'} text; {remedy}") from None


def _sample(file: BinaryIO) -> bytes:
    """A bounded part that speaks for the whole: the beginning, and the piece with the first accent, however late."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(_PIECE)
    later = (file.read(_PIECE) for _ in range(size // _PIECE))
    telling = next((piece for piece in later if not (head.isascii() and piece.isascii())), b"")
    return head + telling + file.read(4)  # the piece may end inside its only accent


def _checked(text: str) -> str:
    if any(character in text for character in _BINARY):
        raise UnicodeError("control characters that no text holds")
    return text
