"""The one record in which a training job travels: from the arguments of `train` to the engine, or to Triton."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _convert, _native
from ._convert import Array
from ._data import Dataset, checked_data, matched
from ._gpu import GpuArray
from ._network import AnyNetwork, checked_network, dropout_seed_array
from ._optimizer_base import Optimizer, optimizer_handle
from ._per_run import optional_vector
from ._state import StateParts, starting_point
from .orders import Orders, as_orders


class Job(NamedTuple):
    """What to train, much as in the C API's `oe_train_options`. An `Execution` says where.

    Attributes:
        start, stop: The steps of the orders to take.
        records, snapshots: The steps at which they fall.
        unjudged_records: So many of the last records are there only because one must end at the stop.
    """

    net: AnyNetwork
    data: Dataset
    orders: Orders
    optimizer: Optimizer
    init: Array | GpuArray | StateParts
    batch_size: int
    start: int
    stop: int
    records: Array = np.empty(0, np.int64)
    unjudged_records: int = 0
    snapshots: Array | None = None
    held_out: tuple[Dataset, ...] = ()
    dropout_seeds: Array | None = None
    label_smoothing: Array | None = None
    example_weights: Array | None = None
    patience: Array | None = None
    stop_at_loss: Array | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Job:
        """`given` is the arguments of `train`, or of `influence`, which has none for records and snapshots."""
        orders, optimizer, weights = as_orders(given["orders"]), given["optimizer"], given["example_weights"]
        batch_size = _convert.integer(given["batch_size"], "batch_size", 1)
        optimizer_handle(optimizer)
        start, stop = _step_range(given["steps"], orders._handle.steps(batch_size))
        net, data = checked_network(given["net"]), checked_data(given["data"])
        return cls(
            net,
            data,
            orders,
            optimizer,
            starting_point(given["init"], optimizer, _convert.float_type(given["dtype"])),
            batch_size,
            start,
            stop,
            *_records(given.get("record_every"), given.get("record_at"), start, stop),
            snapshots=_chosen_steps("snapshot", given.get("snapshot_every"), given.get("snapshot_at"), start, stop),
            held_out=_held_out_sets(given.get("held_out"), data),
            dropout_seeds=dropout_seed_array(given["dropout_seeds"]),
            label_smoothing=optional_vector(given["label_smoothing"], "label_smoothing"),
            example_weights=None if weights is None else _convert.matrix(weights, "example_weights", "n"),
            patience=optional_vector(given["patience"], "patience"),
            stop_at_loss=optional_vector(given["stop_at_loss"], "stop_at_loss"),
        )

    @property
    def state(self) -> StateParts | None:
        """What it carries on from, unless its optimizer is fresh."""
        return self.init if isinstance(self.init, StateParts) else None

    @property
    def first_weights(self) -> Array | GpuArray:
        return self.init.weights if isinstance(self.init, StateParts) else self.init

    @property
    def inputs(self) -> tuple[object, ...]:
        """The arrays that may be on a GPU."""
        return self.first_weights, self.data.x, self.orders._parts[0].indices

    @property
    def stops_by(self) -> str | None:
        """The name of an argument that stops runs early."""
        return "patience" if self.patience is not None else None if self.stop_at_loss is None else "stop_at_loss"

    def check(self) -> JobShape:
        """Has the engine refuse what it can't train."""
        return JobShape(*_native.check_training(self))


class JobShape(NamedTuple):
    """What the engine makes of a job, field for field as in the C API's `oe_train_shape`."""

    runs: int
    moments: int
    has_held_out_accuracy: bool
    batch_size: int  # without slots that no step can fill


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


def _held_out_sets(held_out: Any, data: Dataset) -> tuple[Dataset, ...]:
    if held_out is None:
        return ()
    if not isinstance(held_out, Mapping):
        return (matched(held_out, data, "held_out"),)
    if not held_out:
        raise ValueError("held_out is an empty dictionary, but needs at least one data set")
    return tuple(matched(each, data, f"held_out[{name!r}]") for name, each in held_out.items())


def _records(every: int | None, at: Iterable[int] | None, start: int, stop: int) -> tuple[Array, int]:
    """Their steps, and how many of them are there only because one must end at the stop."""
    records = _chosen_steps("record", every, at, start, stop)
    if records is None or not len(records):
        return np.array([stop] if stop > start else [], np.int64), int(stop > start)
    if records[-1] < stop:
        return np.append(records, stop), 1
    return records, int(every is not None and stop % _convert.integer(every, "record_every") != 0)


def _chosen_steps(what: str, every: int | None, at: Iterable[int] | None, start: int, stop: int) -> Array | None:
    if at is not None:
        if every is not None:
            raise ValueError(f"{what}_every and {what}_at were both given, but only one will do")
        return np.array(_convert.integers(at, f"{what}_at"), np.int64)
    if every is None:
        return None
    every = _convert.integer(every, f"{what}_every", 1)
    _native.check_memory(16 * ((stop - start) // every), f"the steps of {what}_every")
    multiples = np.arange((start // every + 1) * every, stop, every, dtype=np.int64)
    return np.append(multiples, stop) if stop > start else multiples
