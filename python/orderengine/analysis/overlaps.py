"""How far books move a model's predictions the same way. The sum of their deltas makes that move once for each."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .. import _convert
from .._convert import Array
from .._network import AnyNetwork, checked_network
from .._queries import predict
from .arguments import run_weights
from .scoring import require_scored, scored_positions
from .shelf import AnyBook, as_book
from .sums import dot

_LOGITS_AT_ONCE = 1 << 22


def overlap(
    net: AnyNetwork,
    weights: ArrayLike,
    deltas: ArrayLike,
    data: AnyBook,
    *,
    backend: str = "auto",
    threads: int | None = None,
) -> Array:
    """`(runs,)`: nats that foretell what adding the deltas costs, against reading the books in turn.

    With z for logits and p for their softmax, it is the sum of (p_i - p_0) . (z_j - z_0) / 2 over all books i and j
    that differ, as a mean over the scored positions of `data`. 0 stands for `weights`, and i for `weights` plus delta
    i. To second order, it is what the sum adds to the loss beyond the books' separate effects, if logits add.

    Args:
        weights: `(P,)` or `(runs, P)`: where every book started.
        deltas: `(books, P)` or `(runs, books, P)`.
    """
    if checked_network(net).loss != "cross_entropy":
        raise ValueError(f"the network's loss is {net.loss!r}, but an overlap compares the classes of 'cross_entropy'")
    data, moves = as_book(data, "data"), _convert.numbers(deltas, "deltas")
    if moves.ndim not in (2, 3) or not moves.shape[-2]:
        raise ValueError(f"deltas has shape {moves.shape}, but must be (books, P) or (runs, books, P)")
    require_scored(net, data, "data")
    by_book = [run_weights(net, weights=weights, deltas=move) for move in np.moveaxis(moves, -2, 0)]
    start = np.broadcast_to(by_book[0][0], np.broadcast_shapes(*(rows.shape for rows in by_book[0])))
    is_scored, found = scored_positions(net, data), []
    at_once = max(1, _LOGITS_AT_ONCE // (len(start) * is_scored.shape[1] * net._shape.outputs))

    def logits(rows: Array, examples: slice) -> Array:
        outputs = predict(net, rows, data[examples], backend=backend, threads=threads, progress=False)
        return np.asarray(outputs.reshape(len(rows), *is_scored[examples].shape, -1)[:, is_scored[examples]])

    for first in range(0, len(data), at_once):
        examples = slice(first, first + at_once)
        tally = OverlapTally(logits(start, examples))
        for _, move in by_book:
            tally.add(logits(start + move, examples))
        found.append(tally.by_position)
    return mean_of_rows(np.hstack(found))


def mean_of_rows(values: Array) -> Array:
    return np.asarray(dot(values, np.ones(values.shape[-1])) / values.shape[-1])


class OverlapTally:
    """Takes one book's logits at a time, `(..., positions, classes)`, so its memory doesn't grow with the books."""

    def __init__(self, before: Array) -> None:
        self._before = before, _softmax(before)
        self._logit_moves, self._chance_moves = np.zeros_like(before), np.zeros_like(before)
        self.by_position: Array = np.zeros(before.shape[:-1])

    def add(self, after: Array) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            logit_move, chance_move = after - self._before[0], _softmax(after) - self._before[1]
            self.by_position += (dot(chance_move, self._logit_moves) + dot(self._chance_moves, logit_move)) / 2
            self._logit_moves += logit_move
            self._chance_moves += chance_move


def _softmax(logits: Array) -> Array:
    with np.errstate(under="ignore", invalid="ignore"):
        terms = np.exp(logits - logits.max(axis=-1, keepdims=True))
        terms /= dot(terms, np.ones(terms.shape[-1]))[..., np.newaxis]
    return np.asarray(terms)
