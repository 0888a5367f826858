"""Checks and prepares what the experiments that read books in turn have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _convert, orders
from .._convert import Array
from .._network import AnyNetwork
from .._optimizer_base import Optimizer, checked_optimizer
from .arguments import one_number
from .readings import lacks_steps
from .shelf import PerBook, Shelf


def require_shared(optimizer: Optimizer) -> Optimizer:
    numbers = dict(checked_optimizer(optimizer)._numbers())
    varying = [name for name, values in numbers.items() if np.ndim(values)]
    if isinstance(optimizer.schedule, np.ndarray) and optimizer.schedule.ndim > 1:
        varying.append("schedule")
    if varying:
        name = "betas" if varying[0] in ("beta1", "beta2") else varying[0]
        raise ValueError(f"the optimizer's {name} differs from run to run, but here all runs need the same")
    return optimizer


def recipe_keywords(
    shelf: Shelf, optimizer: Optimizer, batch_size: int, label_smoothing: float, example_weights: PerBook | None
) -> dict[str, Any]:
    """For `train`."""
    return {
        "optimizer": require_shared(optimizer),
        "batch_size": batch_size,
        "label_smoothing": one_number(label_smoothing, "label_smoothing"),
        "example_weights": None if example_weights is None else shelf.end_to_end(example_weights, "example_weights"),
    }


def carrying(carry_optimizer: bool, optimizer: Optimizer, shelf: Shelf, epochs: int, batch_size: int) -> bool:
    carries = _convert.flag(carry_optimizer, "carry_optimizer")
    if carries and lacks_steps(optimizer):
        raise ValueError(
            "the schedule carries on from book to book, and without steps it could span one book or all; give it its "
            f"steps, which for all are {orders.blocks(shelf.sizes, epochs=epochs).n_steps(batch_size)}"
        )
    return carries


def stopping_keywords(record_every: int | None, **limits: Any) -> dict[str, Any]:
    """For `train`. Empty if no run is to stop early."""
    given = {name: one_number(limit, name) for name, limit in limits.items() if limit is not None}
    if given and record_every is None:
        raise ValueError(f"{min(given)} judges a run at its records, so it needs record_every")
    if record_every is not None and not given:
        raise ValueError("record_every says when a run is judged, so it needs patience or stop_at_loss")
    return given | {"record_every": record_every} if given else {}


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
