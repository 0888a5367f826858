"""The measures of continual learning, from every book's score after every stage (Lopez-Paz and Ranzato 2017)."""

from __future__ import annotations

import numpy as np

from .._convert import Array
from .sums import average


def transfers(scores: Array, readings: Array) -> tuple[Array, Array]:
    """Backward and forward transfer, `(orders, seeds)`.

    Backward is the mean change of a book's score from just after it was read to the end. Forward is the mean change
    from the start to just before it is read. Each leaves out the one book for which it is zero by definition.

    Args:
        scores: `(orders, stages, books, seeds)`, where stage 0 is the start.
        readings: `(orders, books)`: the book that each stage reads.
    """
    orders, stages = np.arange(len(readings))[:, np.newaxis], np.arange(readings.shape[1])
    backward = scores[orders, -1, readings] - scores[orders, stages + 1, readings]
    forward = scores[orders, stages, readings] - scores[orders, 0, readings]
    return average(backward[:, :-1], 1), average(forward[:, 1:], 1)
