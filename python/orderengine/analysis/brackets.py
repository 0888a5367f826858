"""The Lie bracket of two books, and what it says of their order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _convert, orders
from .._convert import Array
from .._data import matched
from .._network import AnyNetwork
from .._optimizers import SGD
from .._queries import gradient, hvp
from .._train import train
from .arguments import one_for_each, one_number
from .dropout import without_dropout
from .scoring import require_scored, scored_counts, scored_slots
from .shelf import AnyBook, Shelf, as_book
from .sums import dot


def bracket(
    net: AnyNetwork,
    weights: ArrayLike,
    book_a: AnyBook,
    book_b: AnyBook,
    *,
    dtype: DTypeLike | None = None,
    threads: int | None = None,
) -> Array:
    """`(runs, P)`: H_B g_A - H_A g_B, from the Hessians and gradients of each book's mean loss.

    With one full-batch SGD step a book, reading A then B ends lr^2 times this away from reading B then A, up to lr^3.
    """
    a = as_book(book_a, "book_a")
    b = matched(as_book(book_b, "book_b"), a, "book_b")
    require_scored(net, a, "book_a")
    require_scored(net, b, "book_b")
    of_a, of_b = (gradient(net, weights, book, dtype=dtype, threads=threads) for book in (a, b))
    bent_a, bent_b = (
        hvp(net, weights, book, along, dtype=dtype, threads=threads) for book, along in ((b, of_a), (a, of_b))
    )
    return np.asarray(bent_a - bent_b)


@dataclass(frozen=True)
class OrderPrediction:
    """What `predict_order` expects of AB, which is A then B, against BA.

    Attributes:
        difference: `(runs, P)`: AB's weights minus BA's.
        loss_difference: `(runs,)`: AB's loss on the target minus BA's. Where it is negative, read A first.
    """

    difference: Array
    loss_difference: Array


def predict_order(
    net: AnyNetwork,
    weights: ArrayLike,
    book_a: AnyBook,
    book_b: AnyBook,
    target: AnyBook,
    *,
    lr: ArrayLike,
    batch_size: int,
    at: str = "start",
    dtype: DTypeLike | None = None,
    threads: int | None = None,
) -> OrderPrediction:
    """Predicts the effect of order, for one pass of plain SGD over each book, without training either order.

    Nothing is dropped out, and a step with no scored position does not count.

    Args:
        lr: One rate, or one for each run.
        at: `"start"` takes the bracket and the target's gradient at `weights`. `"path"` reads the two books once,
            interleaved, and takes the bracket halfway and the gradient at the end. That holds for longer books.
    """
    if at not in ("start", "path"):
        raise ValueError(f"at is {at!r}, but must be 'start' or 'path'")
    shelf = Shelf({"book_a": book_a, "book_b": book_b})
    scored = matched(as_book(target, "target"), shelf.data, "target")
    for name, book in zip([*shelf.names, "target"], [*shelf.books, scored], strict=True):
        require_scored(net, book, name)
    of_books = [_steps_of(net, shelf, book, batch_size) for book in (0, 1)]
    steps_a, steps_b = map(len, of_books)
    middle = end = _convert.matrix(weights, "weights", "P")
    rates = _convert.numbers(lr, "lr")
    if rates.size == 1:
        rate = rates = one_number(lr, "lr")
    else:
        rates = one_for_each(rates, "lr", len(end) if len(end) > 1 else len(rates), "runs")
        rate = rates[:, np.newaxis]
    dtype = dtype or (np.float64 if end.dtype == np.float64 else np.float32)
    if at == "path":
        steps = np.vstack(of_books)
        times = np.concatenate([(np.arange(count) + 0.5) / count for count in (steps_a, steps_b)])
        path = train(
            without_dropout(net),
            shelf.data,
            steps[np.argsort(times, kind="stable")].ravel(),
            init=end,
            optimizer=SGD(rates),
            batch_size=batch_size,
            dtype=dtype,
            threads=threads,
            snapshot_at=[len(steps) // 4 * 2],
        )
        assert path.snapshots is not None
        middle, end = path.snapshots[:, 0], path.weights
    difference = rate**2 * steps_a * steps_b * bracket(net, middle, *shelf.books, dtype=dtype, threads=threads)
    return OrderPrediction(difference, dot(gradient(net, end, scored, dtype=dtype, threads=threads), difference))


def _steps_of(net: AnyNetwork, shelf: Shelf, book: int, batch_size: int) -> Array:
    """`(steps, batch_size)`: the non-empty steps of one pass over a book as it lies."""
    steps = orders.blocks(shelf.sizes, [book]).to_array(batch_size).reshape(-1, batch_size)
    return np.asarray(steps[(scored_slots(steps, scored_counts(net, shelf.data)) >= 0).any(axis=1)])
