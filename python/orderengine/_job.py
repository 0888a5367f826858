from __future__ import annotations

from typing import NamedTuple

from . import _native
from ._convert import Array
from ._gpu import GpuArray
from ._state import StateParts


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
