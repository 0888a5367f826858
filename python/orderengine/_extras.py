"""Packages that come with an extra."""

from __future__ import annotations

import importlib
from types import ModuleType


class MissingExtra(ModuleNotFoundError):
    """A package is absent. The message gives the remedy."""


def require(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"{purpose} needs {error.name}, which is not installed; pip install 'orderengine[{extra}]'"
        raise MissingExtra(message, name=error.name) from None
