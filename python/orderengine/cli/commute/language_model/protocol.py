"""The arms and controls of `commute`, one run after another, in memory that grows with neither seeds nor books."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from .... import orders
from ...._convert import Array
from ....analysis.experiment import RESHUFFLE_KEY
from ....analysis.geometry import distance
from ....analysis.merges import merge
from ....analysis.verdict import Measurements
from .learner import Learner
from .passages import BATCH_SIZE, Passages


def measure(
    learner: Learner, passages: Passages, *, lr: float, seeds: int, progress: Callable[[float], object]
) -> Measurements:
    """Every seed starts from the learner's weights, and fixes one shuffle of each book."""
    books, size, _ = passages.trained.shape
    # Six ways to read every book, but the first and the last book alone are the starts of AB and BA.
    total = seeds * (6 * books - 2) * size // BATCH_SIZE
    done = iter(range(1, total + 1))
    runs = _Runs(learner, passages, lr, lambda: progress(next(done) / total))
    before = {"before": learner.losses(passages.held_out)}
    with np.errstate(over="ignore", invalid="ignore"):
        losses, distances = zip(*map(runs.of_seed, range(seeds)), strict=True)
    arms = [before | one for one in losses]
    return Measurements(
        book_loss={arm: np.transpose([one[arm] for one in arms]) for arm in arms[0]},
        distance={name: np.array([one[name] for one in distances]) for name in ("order", "rounding", "reshuffle")},
        delta_norm=np.array([one["start"] for one in distances]),
    )


class _Runs:
    def __init__(self, learner: Learner, passages: Passages, lr: float, after_step: Callable[[], object]) -> None:
        self._learner, self._lr, self._after_step = learner, lr, after_step
        self._sizes = [len(book) for book in passages.trained]
        self._rows = np.concatenate(passages.trained)
        self._held_out = passages.held_out
        self._start = learner.weights.copy()

    def of_seed(self, seed: int) -> tuple[dict[str, list[float]], dict[str, float]]:
        """Each arm's loss on each book, and the distances from AB."""
        weights, start, books = self._learner.weights, self._start, range(len(self._sizes))
        loss, gaps = {}, {}
        deltas = np.zeros((2, len(start)), start.dtype)  # the sum so far, and the newest

        def read_alone(book: int) -> None:
            weights[:] = start
            self._read([book], seed)
            np.subtract(weights, start, out=deltas[1])
            deltas[0] = merge(deltas, "sum")

        read_alone(books[0])
        self._read(books[1:], seed)
        given, loss["AB"] = weights.copy(), self._losses()
        gaps["start"] = distance(given, start)

        for book in books[1:]:
            read_alone(book)
        self._read(reversed(books[:-1]), seed)
        gaps["order"], loss["BA"] = distance(weights, given), self._losses()

        weights[:] = start
        self._train(orders.shuffled(len(self._rows), seeds=seed))
        loss["mixed"] = self._losses()

        for arm, scale in (("sum", 1), ("mean", 1 / len(books))):
            np.add(start, merge(deltas[:1], scale=scale), out=weights)
            loss[arm] = self._losses()

        np.nextafter(start, np.float32(np.inf), out=weights)
        self._read(books, seed)
        gaps["rounding"] = distance(weights, given)

        weights[:] = start
        self._read(books, seed ^ int(RESHUFFLE_KEY))
        gaps["reshuffle"] = distance(weights, given)
        return loss, {name: float(gap) for name, gap in gaps.items()}

    def _read(self, books: Iterable[int], seed: int) -> None:
        self._train(orders.blocks(self._sizes, list(books), seeds=seed))

    def _train(self, order: orders.Orders) -> None:
        batches: Array = order.to_array(BATCH_SIZE).reshape(-1, BATCH_SIZE)
        for batch in batches:
            self._learner.step(self._rows[batch], self._lr)
            self._after_step()
        if not np.isfinite(self._learner.weights).all():
            self._learner.weights.fill(np.nan)

    def _losses(self) -> list[float]:
        return self._learner.losses(self._held_out)
