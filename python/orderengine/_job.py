from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _convert, _native
from ._convert import Array, Seeds
from ._data import Dataset, data_handle
from ._gpu import GpuArray
from ._network import AnyNetwork, dropout_seed_array, network_handle
from ._optimizer_base import Optimizer, optimizer_handle
from ._per_run import optional_vector
from ._state import State, StateParts, starting_point
from .orders import Orders


class JobParts(NamedTuple):
    """A call of `train` as the engine reads it, much as in the C API's `oe_train_options`."""

    net: _native.Net
    data: _native.Dataset
    orders: _native.Orders
    optimizer: _native.Optimizer
    batch_size: int
    start: int
    stop: int
    init: Array | GpuArray | StateParts
    records: Array
    snapshots: Array | None
    held_out: tuple[_native.Dataset, ...]
    dropout_seeds: Array | None
    label_smoothing: Array | None = None
    example_weights: Array | None = None
    patience: Array | None = None
    stop_at_loss: Array | None = None
    unjudged_records: int = 0


def job_parts(
    net: AnyNetwork,
    data: Dataset,
    orders: Orders,
    init: ArrayLike | State,
    optimizer: Optimizer,
    batch_size: int,
    dropout_seeds: Seeds | None,
    dtype: DTypeLike,
    steps: tuple[int, int | None] | None,
    label_smoothing: ArrayLike,
    example_weights: ArrayLike | None,
) -> JobParts:
    """What decides each step, from the arguments of `train`. It has no records."""
    batch_size = _convert.integer(batch_size, "batch_size", 1)
    rule = optimizer_handle(optimizer)
    start, stop = _step_range(steps, orders._handle.steps(batch_size))
    return JobParts(
        network_handle(net),
        data_handle(data),
        orders._handle,
        rule,
        batch_size,
        start,
        stop,
        starting_point(init, optimizer, _convert.float_type(dtype)),
        np.empty(0, np.int64),
        None,
        (),
        dropout_seed_array(dropout_seeds),
        optional_vector(label_smoothing, "label_smoothing"),
        None if example_weights is None else _convert.matrix(example_weights, "example_weights", "n"),
    )


def _step_range(steps: Any, total: int) -> tuple[int, int]:
    if steps is None:
        return 0, total
    try:
        if isinstance(steps, (range, set)):  # range(4, 6) would unpack as (4, 5)
            raise TypeError
        start, stop = steps
    except (TypeError, ValueError):
        raise TypeError(f"steps must be the pair (start, stop), got {_convert.describe(steps)}") from None
    start = _convert.integer(start, "steps[0]", 0, total)
    return start, total if stop is None else _convert.integer(stop, "steps[1]", start, total)
