"""Names and numbers as they are shown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

_LONGEST_NAME = 40


def printable(text: str, can_show: Callable[[str], bool] = str.isprintable) -> str:
    """`text` with escapes for what can't be shown, such as line breaks and terminal codes in a file name."""
    return "".join(char if can_show(char) else char.encode("unicode_escape").decode() for char in text)


def drawable(name: str) -> str:
    """A file's name without its folder."""
    return shortened(in_font(Path(name).name))


def in_font(text: str) -> str:
    """With escapes where the font would draw empty boxes."""
    from matplotlib import font_manager  # noqa: PLC0415

    glyphs = font_manager.get_font(font_manager.findfont(font_manager.FontProperties())).get_charmap()
    return printable(text, lambda char: char.isprintable() and ord(char) in glyphs)


def shortened(name: str) -> str:
    """Both ends of a name that would crowd a picture out."""
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 15]}...{name[-12:]}"


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e4 else f"{value:.2e}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table with labels on the left and numbers aligned on the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip() for label, *cells in rows]
