"""What a study is made of: data, measures, panels and an outcome. docs/studies.md shows how to write one."""

from .eight_books import Library, library
from .inputs import classifier, digits, hold_out, join, match, threes_and_eights
from .measures import Measure
from .outcome import Outcome
from .panels import Curves, Grid, Points, Rows
from .table import Table
from .texts import Text, TextBooks, text_books

__all__ = [
    "Curves",
    "Grid",
    "Library",
    "Measure",
    "Outcome",
    "Points",
    "Rows",
    "Table",
    "Text",
    "TextBooks",
    "classifier",
    "digits",
    "hold_out",
    "join",
    "library",
    "match",
    "text_books",
    "threes_and_eights",
]
