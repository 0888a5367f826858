"""What a study is made of: data, measures, panels and an outcome. docs/studies.md shows how to write one."""

from .inputs import TextBooks, classifier, digits, hold_out, join, match, text_books, threes_and_eights
from .measures import Measure
from .outcome import Outcome
from .panels import Curves, Grid, Rows

__all__ = [
    "Curves",
    "Grid",
    "Measure",
    "Outcome",
    "Rows",
    "TextBooks",
    "classifier",
    "digits",
    "hold_out",
    "join",
    "match",
    "text_books",
    "threes_and_eights",
]
