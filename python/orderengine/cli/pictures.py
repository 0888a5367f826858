"""Where a command's `--plot` goes. Matplotlib loads only when one is drawn."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from .arguments import UsageError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_NAMES = ".png, .jpg, .svg or .pdf"
_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


def check_destination(path: Path) -> None:
    """Refuses a file that `save` would fail on, and leaves no trace."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"the plot '{path}' has an unknown format; its name must end in {FORMAT_NAMES}")
    existed = os.path.lexists(path)
    try:
        path.open("ab").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise _unwritable(path, error) from None


def save(draw: Callable[[], Figure], path: Path) -> None:
    from matplotlib import style  # noqa: PLC0415

    # A user's own style could send file names through TeX.
    with style.context(["default", {"text.parse_math": False, "svg.fonttype": "none"}]):
        try:
            draw().savefig(path, dpi=150)
        except OSError as error:
            raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> UsageError:
    return UsageError(f"cannot write the plot '{path}': {error.strerror or error}")
