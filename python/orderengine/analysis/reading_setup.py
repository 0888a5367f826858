"""Checks and prepares what the experiments that read books in turn have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _convert, orders
from .._convert import Array
from .._network import AnyNetwork
from .readings import Reader, lacks_steps
from .shelf import Shelf
from .training import Training


def reader_of(given: Mapping[str, Any], shelf: Shelf, watched: Shelf | None = None) -> Reader:
    """`given` is the arguments of `commute` or `best_order`."""
    weights, epochs = given["example_weights"], given["epochs"]
    training = Training.of(given, None if weights is None else shelf.end_to_end(weights, "example_weights"))
    carries = _convert.flag(given["carry_optimizer"], "carry_optimizer")
    if carries and lacks_steps(training.optimizer):
        raise ValueError(
            "the schedule carries on from book to book, and without steps it could span one book or all; give it its "
            f"steps, which for all are {orders.blocks(shelf.sizes, epochs=epochs).n_steps(training.batch_size)}"
        )
    return Reader(training, shelf, watched if training.stopping else None, epochs, carries)


def starting_weights(net: AnyNetwork, init: ArrayLike | None, scheme: str, seeds: Array, dtype: DTypeLike) -> Array:
    if init is not None and scheme != "pytorch":
        raise ValueError("init and init_scheme were both given, but only one will do")
    rows = net.init(seeds, scheme) if init is None else _convert.matrix(init, "init", "P")
    if len(rows) not in (1, len(seeds)) or rows.shape[1] != net.n_params:
        raise ValueError(
            f"init has shape {rows.shape}, but must be ({net.n_params},) or one such row for each of {len(seeds)} seeds"
        )
    return np.broadcast_to(_convert.floats(rows, _convert.float_type(dtype), "init"), (len(seeds), net.n_params))


def progress_by_book(
    listener: Callable[[float], object] | None, total: float
) -> Callable[[float], Callable[[float], object]]:
    done = 0.0

    def next_progress(books: float) -> Callable[[float], object]:
        nonlocal done
        before, done = done, done + books
        return lambda fraction: listener and listener((before + books * fraction) / total)

    return next_progress
