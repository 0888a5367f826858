"""The arms and controls of `commute`, one run after another, in memory that grows with neither seeds nor books."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .... import orders
from ...._convert import Array
from ....analysis.experiment import RESHUFFLE_KEY
from ....analysis.geometry import distance
from ....analysis.merges import merge
from ....analysis.overlaps import OverlapTally, mean_of_rows
from ....analysis.reading_setup import progress_by_book
from ....analysis.verdict import Measurements
from .learner import Learner
from .passages import Passages

_OVERLAP_PASSAGES = 8  # whose logits are held at once


def measure(learner: Learner, passages: Passages, *, seeds: int, progress: Callable[[float], object]) -> Measurements:
    """Every seed starts from the learner's weights, and fixes one shuffle of each book."""
    # Six ways to read every book, but the first and the last book alone are the starts of AB and BA.
    runs = Runs(learner, passages, progress_by_book(progress, seeds * (6 * len(passages.trained) - 2)))
    before = {"before": runs.losses()}
    losses, sizes = [], []
    with np.errstate(over="ignore", invalid="ignore"):
        for seed in range(seeds):
            loss, size, given = runs.apart_and_in_turn(seed)
            runs.restart()
            runs.read_mixed(seed)
            losses.append(before | loss | {"mixed": runs.losses()})
            sizes.append(size | runs.controls(seed, given))
    arms = "before", "AB", "BA", "mixed", "sum", "mean"
    by_seed = {name: np.array([one[name] for one in sizes]) for name in sizes[0]}
    return Measurements(
        book_loss={arm: np.transpose([one[arm] for one in losses]) for arm in arms},
        distance={name: by_seed[name] for name in ("order", "rounding", "reshuffle")},
        delta_norm=by_seed["start"],
        overlap=by_seed["overlap"],
    )


class Runs:
    """`next_progress` gives the listener for a reading of so many books."""

    def __init__(
        self, learner: Learner, passages: Passages, next_progress: Callable[[float], Callable[[float], object]]
    ) -> None:
        self._learner, self._next_progress = learner, next_progress
        self._sizes = [len(book) for book in passages.trained]
        self._rows = np.concatenate(passages.trained)
        self._held_out = passages.held_out
        tails = np.concatenate(passages.held_out)
        self._sample = tails[:: -(-len(tails) // _OVERLAP_PASSAGES)]
        self._start = learner.weights.copy()

    def apart_and_in_turn(self, seed: int) -> tuple[dict[str, list[float]], dict[str, float], Array]:
        """Each book's loss under AB, BA and the merges; the overlap and two distances from AB; and AB's weights."""
        weights, start, books = self._learner.weights, self._start, range(len(self._sizes))
        deltas = np.zeros((2, len(start)), start.dtype)  # the sum so far, and the newest
        self.restart()
        tally, loss = OverlapTally(self._learner.logits(self._sample)), {}

        def read_alone(book: int) -> None:
            self.restart()
            self._read([book], seed)
            tally.add(self._learner.logits(self._sample))
            np.subtract(weights, start, out=deltas[1])
            deltas[0] = merge(deltas, "sum")

        read_alone(books[0])
        self._read(books[1:], seed)
        given, loss["AB"] = weights.copy(), self.losses()

        for book in books[1:]:
            read_alone(book)
        self._read(books[-2::-1], seed)
        loss["BA"] = self.losses()
        sizes = {"order": distance(weights, given), "start": distance(given, start)}

        for arm, scale in (("sum", 1), ("mean", 1 / len(books))):
            np.add(start, merge(deltas[:1], scale=scale), out=weights)
            loss[arm] = self.losses()
        sizes["overlap"] = mean_of_rows(tally.by_position)
        return loss, {name: float(size) for name, size in sizes.items()}, given

    def controls(self, seed: int, given: Array) -> dict[str, float]:
        """Their distances from AB's weights."""
        weights, books = self._learner.weights, range(len(self._sizes))
        self.restart()
        np.nextafter(weights, np.float32(np.inf), out=weights)
        self._read(books, seed)
        rounding = float(distance(weights, given))
        self.restart()
        self._read(books, seed ^ int(RESHUFFLE_KEY))
        return {"rounding": rounding, "reshuffle": float(distance(weights, given))}

    def restart(self) -> None:
        self._learner.weights[:] = self._start
        self._learner.reset_optimizer()

    def read_mixed(self, seed: int) -> None:
        order = orders.shuffled(len(self._rows), seeds=seed)
        self._learner.read(self._rows, order, self._next_progress(len(self._sizes)))

    def losses(self) -> list[float]:
        """On each book."""
        return [self._learner.loss(rows) for rows in self._held_out]

    def _read(self, books: Sequence[int], seed: int) -> None:
        order = orders.blocks(self._sizes, list(books), seeds=seed)
        self._learner.read(self._rows, order, self._next_progress(len(books)))
