"""Reads a spec or a table into text."""

from __future__ import annotations

import io
import unicodedata
from pathlib import Path

from ...inputs.encodings import BINARY_CHARACTER, GUESSES, likely_encodings
from ..arguments import UsageError


def read_text(path: Path, most_bytes: int, cure: str, encoding: str | None = None) -> tuple[str, str | None]:
    """The text, with LF line ends and composed accents, and its encoding if that was a guess."""
    with path.open("rb") as file:
        raw = b"" if path.stat().st_size > most_bytes else file.read(most_bytes + 1)
    if max(len(raw), path.stat().st_size) > most_bytes:
        raise UsageError(f"'{path}' is over the limit of {most_bytes // 10**6} MB; {cure}")
    for candidate in [encoding] if encoding else likely_encodings(raw[:1024]):
        try:
            text = io.TextIOWrapper(io.BytesIO(raw), candidate).read()
        except UnicodeError:
            continue
        if not BINARY_CHARACTER.search(text):
            guess = candidate if not encoding and candidate in GUESSES else None
            return unicodedata.normalize("NFC", text.replace("\ufeff", "")).rstrip("\x1a"), guess
    raise UsageError(f"'{path}' is not {encoding or 'plain'} text; {cure}")
