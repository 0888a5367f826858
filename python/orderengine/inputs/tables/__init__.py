"""Reads CSV files into inputs and targets. docs/sweep-command.md has the rules."""

from .options import TableOptions
from .reading import read_tables

__all__ = ["TableOptions", "read_tables"]
