"""Trains many orders of the same books, with each shared prefix trained once."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .. import _convert, orders
from .._convert import Array
from .._network import MLP
from .._optimizers import Optimizer
from .._result import Result
from .._state import State
from .._train import train
from .shelf import Shelf

Reading: TypeAlias = tuple[int, ...]  # book numbers, in turn

THEN = " → "  # between the books in the label of an order


def require_shared(optimizer: Optimizer) -> Optimizer:
    _convert.instance(optimizer, Optimizer, "optimizer", "an orderengine SGD, Adam or AdamW")
    for name, value in optimizer.__getstate__().items():
        if any(np.ndim(part) > (name == "schedule") for part in (value if name == "betas" else [value])):
            raise ValueError(f"the optimizer's {name} differs from run to run, but here all runs need the same")
    return optimizer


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
    """Where some prefixes have led: `(prefixes, seeds, P)` weights, and what `train` goes on from."""

    weights: Array
    init: State | Array


@dataclass(frozen=True)
class Reader:
    """How books are read. `settings` are keywords of `train`."""

    net: MLP
    shelf: Shelf
    epochs: int
    carries_optimizer: bool
    settings: dict[str, Any]
    next_progress: Callable[[float], Callable[[float], object]]  # for a call that reads so many books, a seed

    def read_on(self, reached: Reached, parents: Array, books: Array, seeds: Array) -> Reached:
        """Each of `parents`, a place in `reached`, reads one more book."""
        rows = np.add.outer(parents * len(seeds), np.arange(len(seeds))).ravel()
        sequence = np.repeat(books, len(seeds))[:, np.newaxis]
        order = orders.blocks(self.shelf.sizes, sequence, epochs=self.epochs, seeds=np.tile(seeds, len(books)))
        state = self._train(order, reached.init[rows], len(books)).state
        weights = state.weights.reshape(len(books), len(seeds), -1)
        return Reached(weights, state if self.carries_optimizer else state.weights)

    def read(self, levels: Sequence[Level], start: Array, seeds: Array) -> Iterator[Reached]:
        reached = Reached(start[np.newaxis], start)
        for level in levels:
            reached = self.read_on(reached, level.parents, level.books, seeds)
            yield reached

    def read_as_given(self, start: Array, seeds: Array) -> Array:
        reached = Reached(start[np.newaxis], start)
        for book in range(len(self.shelf)):
            reached = self.read_on(reached, np.array([0]), np.array([book]), seeds)
        return np.asarray(reached.weights[0])

    def read_mixed(self, start: Array, seeds: Array) -> Array:
        """An optimizer that isn't carried starts afresh as often as in the other arms."""
        order = orders.shuffled(sum(self.shelf.sizes), epochs=self.epochs, seeds=seeds)
        if self.carries_optimizer:
            return self._train(order, start, len(self.shelf)).weights
        batch_size, weights = self.settings["batch_size"], start
        lengths = [orders.sequential(size, epochs=self.epochs).n_steps(batch_size) for size in self.shelf.sizes]
        for steps in itertools.pairwise(np.minimum(np.cumsum([0, *lengths]), order.n_steps(batch_size))):
            weights = self._train(order, weights, 1, steps).weights
        return weights

    def _train(
        self, order: orders.Orders, init: State | Array, books: int, steps: tuple[int, int] | None = None
    ) -> Result:
        return train(
            self.net,
            self.shelf.data,
            order,
            init=init,
            steps=steps,
            progress=self.next_progress(books),
            **self.settings,
        )
