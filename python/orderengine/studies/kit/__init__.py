"""What a study is made of: data, measures, panels and an outcome. docs/studies.md shows how to write one."""

from .inputs import classifier, digits, hold_out, join, match, threes_and_eights
from .measures import Measure
from .outcome import Outcome
from .panels import Curves, Grid, Points, Rows
from .table import Table
from .texts import TextBooks, is_transformer, text_books

__all__ = [
    "Curves",
    "Grid",
    "Measure",
    "Outcome",
    "Points",
    "Rows",
    "Table",
    "TextBooks",
    "classifier",
    "digits",
    "hold_out",
    "is_transformer",
    "join",
    "match",
    "text_books",
    "threes_and_eights",
]
