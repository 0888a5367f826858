"""Searches for the order of books with the lowest loss, where a trial pays only for the books after a known prefix.

The last books matter most, so they are chosen first, by trying each book there. Then a Gaussian process over the
books' recency picks, among the best order's moves and swaps, the one that promises most for its cost. No step rounds
differently on another machine, so the same trials are made everywhere.
"""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from .. import _native
from .._convert import Array
from .readings import Reading
from .sums import dot, exact_product

_CHOSEN_BY_TRIAL = 3  # places, from the end
_SHARE_FOR_TRIAL = 2 / 3  # of the budget, at the most
_FORGETTING = 10, 3  # a book's recency shrinks by n / (n + this) for each later one, and both rates are features
_NOISE = 0.015  # of the process's variance
_MOST_MODELLED = 96  # trials, the nearest to the best order
_BYTES_BY_CUBE = 128  # an order of n books has about 1.5 n² neighbours, each held as several rows of n or 2n numbers


class Trials(Protocol):
    losses: dict[Reading, float]  # infinite where training diverged
    spent: int

    def cost(self, reading: Reading) -> int: ...

    def make(self, reading: Reading) -> None: ...

    def best(self) -> Reading: ...


def search(trials: Trials, books: int, budget: int) -> None:
    _native.check_memory(_BYTES_BY_CUBE * books**3, f"a search among {books} books")
    trials.make(tuple(range(books)))
    for place in range(books - 1, max(0, books - 1 - _CHOSEN_BY_TRIAL), -1):
        best = trials.best()
        for reading in (_moved(best, source, place) for source in reversed(range(place))):
            if reading not in trials.losses and trials.spent + trials.cost(reading) <= _SHARE_FOR_TRIAL * budget:
                trials.make(reading)
    while costs := _affordable(trials, budget - trials.spent):
        promise = _promise(trials, list(costs)) / np.sqrt(list(costs.values()))
        trials.make(list(costs)[promise.argmax()])


def _moved(reading: Reading, source: int, place: int) -> Reading:
    others = reading[:source] + reading[source + 1 :]
    return (*others[:place], reading[source], *others[place:])


def _swapped(reading: Reading, first: int, second: int) -> Reading:
    books = list(reading)
    books[first], books[second] = books[second], books[first]
    return tuple(books)


def _affordable(trials: Trials, left: int) -> dict[Reading, int]:
    """The costs of the untried neighbours of the best order that has any."""
    for reading in sorted(trials.losses, key=trials.losses.__getitem__) if left > 1 else ():  # none costs less than 2
        places = range(len(reading))
        neighbours = (
            change(reading, one, other) for one in places for other in places for change in (_moved, _swapped)
        )
        costs = {each: trials.cost(each) for each in neighbours if each not in trials.losses}
        if found := {each: cost for each, cost in costs.items() if cost <= left}:
            return found
    return {}


def _recency(readings: list[Reading]) -> Array:
    """`(readings, 2 books)`, scaled so that two random orders lie at a squared distance of about 1/2."""
    books = len(readings[0])
    later = books - 1 - np.argsort(readings, axis=1)
    features = []
    for forgetting in _FORGETTING:
        recency = _standardized(np.cumprod(np.full(books, books / (books + forgetting))))
        features.append(recency[later] / math.sqrt(4 * books * len(_FORGETTING)))
    return np.hstack(features)


def _standardized(values: Array) -> Array:
    centred = values - math.fsum(values) / len(values)
    return np.asarray(centred / (math.sqrt(math.fsum(centred * centred) / len(values)) or 1))


def _kernel(rows: Array, others: Array) -> Array:
    """1 / (1 + |row - other|²), for rows that all have one length."""
    return np.asarray(1 / (1 + 2 * np.maximum(dot(rows[0], rows[0]) - exact_product(rows, others), 0)))


def _inverse(matrix: Array) -> Array:
    """By Gauss-Jordan, which needs no pivoting on a positive definite matrix. LAPACK's bits differ by machine."""
    both = np.hstack([matrix, np.eye(len(matrix))])
    for pivot in range(len(matrix)):
        row = both[pivot] / both[pivot, pivot]
        both -= both[:, pivot, np.newaxis] * row
        both[pivot] = row
    return both[:, len(matrix) :]


def _promise(trials: Trials, candidates: list[Reading]) -> Array:
    """A bound on each one's expected improvement, times the chance of one."""
    tried, losses = _recency(list(trials.losses)), np.array(list(trials.losses.values()))
    is_finite = np.isfinite(losses)
    if not is_finite.any():
        return np.ones(len(candidates))
    nearest = np.argsort(-dot(tried, tried[losses.argmin()]), kind="stable")[:_MOST_MODELLED]
    tried, losses = tried[nearest], _standardized(np.minimum(losses, losses[is_finite].max())[nearest])
    precision = _inverse(_kernel(tried, tried) + _NOISE * np.eye(len(tried)))
    coefficients, covariances = dot(precision, losses), _kernel(_recency(candidates), tried)
    gain = losses.min() - dot(covariances, coefficients)
    unexplained = np.maximum(1 + _NOISE - dot(exact_product(covariances, precision), covariances), _NOISE)
    reach = np.sqrt(gain * gain + unexplained * (dot(losses, coefficients) / len(losses) or 1))
    return np.asarray((gain + reach) * (gain + reach) / reach)
