"""Trains many orders of the same books, with each shared prefix trained once."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from .. import orders
from .._convert import Array
from .._data import Dataset
from .._optimizer_base import Optimizer
from .._result import Result
from .._state import State
from ..schedules import Schedule
from .dropout import further_seeds
from .shelf import Shelf
from .training import Training

Reading: TypeAlias = tuple[int, ...]  # book numbers, in turn

THEN = " → "  # between the books in the label of an order


def lacks_steps(optimizer: Optimizer) -> bool:
    return isinstance(optimizer.schedule, Schedule) and optimizer.schedule.lacks_steps


def choose_readings(books: int, most: int, seed: int) -> list[Reading]:
    """The order given, its reverse, and then all others, or a seeded sample of them."""
    chosen = dict.fromkeys([tuple(range(books)), tuple(reversed(range(books)))])
    if math.factorial(books) <= most:
        return list(chosen | dict.fromkeys(itertools.permutations(range(books))))
    random = np.random.default_rng(seed)
    while len(chosen) < most:
        chosen[tuple(random.permutation(books).tolist())] = None
    return list(chosen)


def books_of(order: object, names: Iterable[object]) -> list[str]:
    """The names in the label of an order. They may hold an arrow themselves."""
    known = "|".join(map(re.escape, sorted(map(str, names), key=len, reverse=True)))
    return re.findall(f"({known}|.+?){THEN}", f"{order}{THEN}", re.DOTALL)


@dataclass(frozen=True)
class Level:
    """The distinct prefixes of one length, in rising order.

    Attributes:
        parents: Each one's place in the level before.
        books: Each one's last book.
        of_reading: Each reading's place in this level.
    """

    parents: Array
    books: Array
    of_reading: Array


def prefix_tree(readings: Sequence[Reading]) -> list[Level]:
    """A level for each length from 1 up. The first has every book, whether or not a reading starts with it."""
    first, *later = np.transpose(readings)
    count = len(readings[0])
    levels = [Level(np.zeros(count, int), np.arange(count), first)]
    for books in later:
        prefixes, of_reading = np.unique(levels[-1].of_reading * count + books, return_inverse=True)
        levels.append(Level(prefixes // count, prefixes % count, of_reading))
    return levels


@dataclass(frozen=True)
class Reached:
    """Where some prefixes of one length have led.

    Attributes:
        weights: `(prefixes, seeds, P)`.
        init: What `train` goes on from.
        steps_taken: `(prefixes, seeds)`: the non-empty steps since the optimizer was fresh.
        dropout_seeds: `(seeds,)`, for whichever book comes next.
    """

    weights: Array
    init: State | Array
    steps_taken: Array
    dropout_seeds: Array

    @classmethod
    def nothing_read(cls, start: Array, dropout_seeds: Array) -> Reached:
        return cls(start[np.newaxis], start, np.zeros((1, len(start)), np.int64), dropout_seeds)


@dataclass
class Reader:
    """How books are read. If runs stop early, `watched` judges them."""

    training: Training
    shelf: Shelf
    watched: Shelf | None
    epochs: int
    carries_optimizer: bool
    next_progress: Callable[[float], Callable[[float], object]] | None = None  # for a call that reads so many books

    def read_on(self, reached: Reached, parents: Array, books: Array, seeds: Array) -> Reached:
        """Each of `parents`, a place in `reached`, reads one more book."""
        if self.watched is None:
            state = self._read_together(reached, parents, books, seeds, None)
        else:  # each book has held-out data of its own, and so a call
            parts = [
                self._read_together(
                    reached, parents[books == book], books[books == book], seeds, self.watched.books[book]
                )
                for book in np.unique(books)
            ]
            state = _joined(parts)[np.argsort(np.repeat(books, len(seeds)), kind="stable").argsort()]
        weights, steps = state.weights.reshape(len(books), len(seeds), -1), state.steps_taken.reshape(len(books), -1)
        if self.carries_optimizer:
            return Reached(weights, state, steps, reached.dropout_seeds)
        return Reached(weights, state.weights, steps, further_seeds(reached.dropout_seeds, 1))

    def _read_together(
        self, reached: Reached, parents: Array, books: Array, seeds: Array, held_out: Dataset | None
    ) -> State:
        rows = np.add.outer(parents * len(seeds), np.arange(len(seeds))).ravel()
        sequence = np.repeat(books, len(seeds))[:, np.newaxis]
        order = orders.blocks(self.shelf.sizes, sequence, epochs=self.epochs, seeds=np.tile(seeds, len(books)))
        dropout_seeds = np.tile(reached.dropout_seeds, len(books))
        return self._train(order, reached.init[rows], dropout_seeds, len(books), held_out).state

    def read(self, levels: Sequence[Level], start: Array, seeds: Array) -> Iterator[Reached]:
        reached = Reached.nothing_read(start, seeds)
        for level in levels:
            reached = self.read_on(reached, level.parents, level.books, seeds)
            yield reached

    def read_each(self, readings: Array, start: Array, seeds: Array) -> Array:
        """Each seed reads its own row of `readings`, `(seeds, books)`. No run stops early."""
        init: State | Array = start
        dropout_seeds = seeds
        for books in readings.T:
            order = orders.blocks(self.shelf.sizes, books[:, np.newaxis], epochs=self.epochs, seeds=seeds)
            state = self._train(order, init, dropout_seeds, 1).state
            init = state if self.carries_optimizer else state.weights
            dropout_seeds = dropout_seeds if self.carries_optimizer else further_seeds(dropout_seeds, 1)
        return state.weights

    def read_as_given(self, start: Array, seeds: Array, dropout_seeds: Array) -> Array:
        reached = Reached.nothing_read(start, dropout_seeds)
        for book in range(len(self.shelf)):
            reached = self.read_on(reached, np.array([0]), np.array([book]), seeds)
        return np.asarray(reached.weights[0])

    def read_mixed(self, start: Array, seeds: Array) -> Array:
        """An optimizer that isn't carried starts afresh as often as in the other arms."""
        order = orders.shuffled(sum(self.shelf.sizes), epochs=self.epochs, seeds=seeds)
        held_out = None if self.watched is None else self.watched.data
        if self.carries_optimizer:
            return self._train(order, start, seeds, len(self.shelf), held_out).weights
        batch_size, weights = self.training.batch_size, start
        lengths = [orders.sequential(size, epochs=self.epochs).n_steps(batch_size) for size in self.shelf.sizes]
        ends = np.minimum(np.cumsum([0, *lengths]), order.n_steps(batch_size))
        for restarts, (first, end) in enumerate(itertools.pairwise(ends)):
            optimizer, reader = self.training.optimizer, self
            if isinstance(schedule := optimizer.schedule, Schedule) and schedule.lacks_steps:
                optimizer = optimizer._but(schedule=schedule.spanning(max(1, end - first)))
                reader = replace(self, training=replace(self.training, optimizer=optimizer))
            weights = reader._train(order, weights, further_seeds(seeds, restarts), 1, held_out, (first, end)).weights
        return weights

    def _train(
        self,
        order: orders.Orders,
        init: State | Array,
        dropout_seeds: Array,
        books: int,
        held_out: Dataset | None = None,
        steps: tuple[int, int] | None = None,
    ) -> Result:
        progress = False if self.next_progress is None else self.next_progress(books)
        own = {"dropout_seeds": dropout_seeds, "steps": steps, "progress": progress}
        return self.training.train(self.shelf.data, order, init, held_out, **own)


def _joined(states: list[State]) -> State:
    """Without their watches, since a run that has stopped one book goes on to the next."""
    arrays = [name for name, rows in vars(states[0]).items() if isinstance(rows, np.ndarray)]
    whole: dict[str, Any] = {name: np.concatenate([getattr(state, name) for state in states]) for name in arrays}
    return replace(states[0], watch=None, **whole)
