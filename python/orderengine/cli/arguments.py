"""Argument parsing whose every complaint is one line."""

from __future__ import annotations

import argparse
import contextlib
import io
import math
from collections.abc import Callable, Iterator
from typing import NoReturn


class UsageError(Exception):
    """A user's mistake. The message says what was wrong and what would do."""


@contextlib.contextmanager
def mistakes_named() -> Iterator[None]:
    """Turns what the library raises for bad input into a `UsageError`."""
    try:
        yield
    except OSError as error:
        where = f" ('{error.filename}')" if error.filename else ""
        raise UsageError(f"{error.strerror}{where}" if error.strerror else str(error)) from None
    except (ValueError, TypeError, MemoryError, ImportError) as error:
        raise UsageError(str(error).replace("pass grow=True", "add --grow") or "not enough memory") from None


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see '{self.prog} --help')")


def count_up_to(highest: int, lowest: int = 1) -> Callable[[str], int]:
    def count(text: str) -> int:
        try:
            number = int(text)
        except ValueError:
            number = 0
        if not lowest <= number <= highest:
            raise argparse.ArgumentTypeError(f"got '{text}', but needs a whole number from {lowest} to {highest}")
        return number

    return count


def learning_rate(text: str) -> float:
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if not 0 < rate <= 1e38:
        raise argparse.ArgumentTypeError(f"got '{text}', but needs a number above 0 that fits a float32, such as 0.1")
    return rate


def text_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(f"got '{name}', but needs a text encoding such as utf-8 or gb18030") from None
    return name
