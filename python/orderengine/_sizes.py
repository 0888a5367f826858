"""Amounts of memory, as people write them."""

from __future__ import annotations

import re

from . import _convert

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def parse_size(memory: int | str) -> int:
    if not isinstance(memory, str):
        return _convert.integer(memory, "memory", 1)
    if not (match := re.fullmatch(r"\s*(\d{1,18}(?:\.\d*)?)\s*(?:([kmgt])(i?))?b?\s*", memory.lower())):
        raise ValueError(f"memory is {memory!r}, but must be a size such as '512 MiB' or '2 GB'")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2] or ""])


def format_size(size: float) -> str:
    power = min(4, max(0, int(size).bit_length() - 1) // 10)
    return f"{size / 1024**power:,.1f} {'KMGT'[power - 1]}iB" if power else f"{size:.0f} bytes"
