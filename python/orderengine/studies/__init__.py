"""Nine claims about the order of training data, each put to the test. docs/studies.md is the guide."""

from . import kit
from ._catalogue import NAMES, run
from ._report import write_report

__all__ = ["NAMES", "kit", "run", "write_report"]
