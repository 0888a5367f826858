"""What is released stays. The C API's half is native/test_abi.cpp, and each format has a file in fixtures."""

import re

import public_surface
from support import FIXTURES, ROOT


def test_signatures_flags_and_keys_are_the_released_ones():
    """A line of the fixture may only gain keys, or parameters with defaults that move no positional one."""
    assert public_surface.lines() == (FIXTURES / "public-surface.txt").read_text().splitlines()


def test_the_manual_lists_every_public_name():
    words = set(re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text(encoding="utf-8")))
    assert [name for module in public_surface.MODULES for name in module.__all__ if name not in words] == []
