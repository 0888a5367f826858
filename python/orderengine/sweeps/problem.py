"""What a sweep trains: a value of each setting for every cell."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _convert, _native
from .._convert import Array, Seeds
from .._data import Dataset, data_handle
from .._job import JobParts
from .._network import AnyNetwork, network_handle
from .._optimizer_base import optimizer_handle
from .._per_run import optional_vector
from .._result import Result
from .._train import train
from ..orders import Orders, as_orders
from .recipe import FIRST_NUMBERS, TRAINING_NUMBERS, Recipe

AXES = ("batch_size", *FIRST_NUMBERS, "schedule", "seed", "order")  # which many sweeps have
MOST_RUNS = 2**48


@dataclass(frozen=True, eq=False)
class Problem:
    """All but the data.

    Attributes:
        settings: The values of each setting. Those with more than one are the sweep's axes. The values of
            `schedule`, `example_weights` and `order` are row numbers.
        records: The number of intervals over which the loss is recorded.
        init_scheme: That of `net.init`.
    """

    net: AnyNetwork
    orders: Orders
    recipe: Recipe
    settings: dict[str, Array]
    dtype: str
    records: int
    init_scheme: str

    @classmethod
    def of(
        cls,
        records: int,
        net: AnyNetwork,
        orders: Orders | ArrayLike,
        init_seeds: Seeds,
        init_scheme: str,
        recipe: dict[str, Any],
        batch_size: ArrayLike,
        dtype: DTypeLike,
    ) -> Problem:
        """`recipe` is the keywords of `Recipe.apart`."""
        network_handle(net)
        _convert.instance(init_scheme, str, "init_scheme", "a name such as 'gpt2'")
        orders = _on_host(as_orders(orders))
        fixed, numbers = Recipe.apart(**recipe)
        sizes = [batch_size] if _convert.is_one_seed(batch_size) else batch_size
        settings: dict[str, Array] = {"batch_size": np.array(_convert.integers(sizes, "batch_size", 1), np.int64)}
        settings |= numbers
        settings["seed"] = _signed_if_possible(_convert.seed_array(init_seeds, "init_seeds"))
        for name, values in settings.items():
            _check_labels(values, "init_seeds" if name == "seed" else name)
        settings["order"] = np.arange(orders.runs)
        if (runs := math.prod(map(len, settings.values()))) > MOST_RUNS:
            raise ValueError(f"the axes make {runs:,} runs, but a sweep takes at most {MOST_RUNS:,}")

        steps = max(orders.n_steps(size) for size in settings["batch_size"])
        if not steps:
            raise ValueError("orders has no steps, but a sweep needs at least one")
        return cls(net, orders, fixed, settings, _convert.float_type(dtype).name, min(records, steps), init_scheme)

    @cached_property
    def axes(self) -> tuple[str, ...]:
        return tuple(name for name, values in self.settings.items() if len(values) > 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.settings[name]) for name in self.axes)

    @property
    def batch_sizes(self) -> list[int]:
        return [int(size) for size in self.settings["batch_size"]]

    @property
    def stops_early(self) -> bool:
        return "patience" in self.settings or "stop_at_loss" in self.settings

    def record_steps(self, steps: int) -> list[int]:
        """Where the intervals end, in a run of so many steps."""
        return sorted({steps * (record + 1) // self.records for record in range(self.records)} - {0})

    def padded(self, curves: Array, blank: float) -> Array:
        """A run of fewer steps than `records` begins with empty intervals."""
        return np.pad(curves, [(0, 0), (self.records - curves.shape[1], 0)], constant_values=blank)

    @property
    def order_seeds(self) -> Array | None:
        """Each order's seed, if it has just one and they may differ."""
        found = [part.seeds for part in self.orders._parts if part.seeds is not None and len(part.seeds) > 1]
        return _signed_if_possible(found[0]) if found and all(np.array_equal(found[0], one) for one in found) else None

    def values(self, cells: Array) -> dict[str, Array]:
        """Each setting at these `(axes, runs)` positions: one value a run, or one for all."""
        along = zip(self.axes, cells, strict=True)
        return self.settings | {name: self.settings[name][positions] for name, positions in along}

    def check(self, data: Dataset, held_out: Dataset | None) -> None:
        """Raises now whatever some shard would raise later."""
        inputs = network_handle(self.net), data_handle(data), self.orders._handle
        scored = () if held_out is None else (data_handle(held_out, "held_out"),)
        first = {name: values[:1] for name, values in self.settings.items()}
        rule = optimizer_handle(self.recipe.keywords(first)["optimizer"])
        weights = np.zeros((1, self.net.n_params), self.dtype)
        for size in self.batch_sizes:
            steps = self.orders.n_steps(size)
            job = JobParts(
                *inputs, rule, size, 0, steps, weights, np.array([steps]), None, scored, np.zeros(1, np.uint64)
            )
            _native.check_training(job)
        # Each of these is an axis of its own, and so is checked apart from the orders' runs.
        whole: dict[str, Any] = {name: optional_vector(self.settings.get(name), name) for name in TRAINING_NUMBERS}
        for name, values in (whole | {"example_weights": self.recipe.tables.get("example_weights")}).items():
            if values is not None:
                alone: dict[str, Any] = {name: values, "orders": self.orders[0]._handle}
                _native.check_training(job._replace(**alone))

    def unread_schedule(self) -> str | None:
        """What to say if the larger batches stop while the schedule still changes for the smaller."""
        steps = {self.orders.n_steps(size): size for size in self.batch_sizes}
        fewest, most = min(steps), max(steps)
        schedule = self.recipe.tables.get("schedule")
        if schedule is None or not np.diff(schedule[:, fewest - 1 : most]).any():
            return None
        return (
            f"schedule has a factor for each step, so batch_size {steps[fewest]} stops after {fewest:,} of the "
            f"{most:,} that batch_size {steps[most]} reads; to compare whole schedules, use one of "
            "orderengine.schedules, or give each batch size a sweep and a schedule of its own"
        )

    def train(self, data: Dataset, cells: Array, most_steps: int | None = None, **options: Any) -> Result:
        """Trains the runs at these `(axes, runs)` positions, which share a batch size."""
        values = self.values(cells)
        batch_size = int(values["batch_size"][0])
        steps = min(self.orders.n_steps(batch_size), most_steps or 2**62)
        seeds, rows = np.unique(values["seed"], return_inverse=True)
        init = self.net.init(seeds, self.init_scheme)
        orders = self.orders
        if "order" in self.axes:
            orders = Orders(tuple(part.select(values["order"]) for part in orders._parts))
        if "record_every" not in options:
            options.setdefault("record_at", self.record_steps(steps))
        return train(
            self.net,
            data,
            orders,
            init=init[rows] if "seed" in self.axes else init,
            batch_size=batch_size,
            dropout_seeds=values["seed"],
            dtype=self.dtype,
            steps=(0, steps),
            **self.recipe.keywords(values),
            **options,
        )

    def operations(self, data: Dataset, batch_size: int) -> int:
        """Roughly what a run costs: six operations for each use of a weight."""
        shape = self.net._shape
        sizes = [rows * columns for _, rows, columns in shape.tensors]
        if shape.beyond_mlp is None:
            an_example = sum(sizes[1:] if shape.vocabulary else sizes)  # an embedding is only looked up
        else:
            an_example = self.net.n_params * (data.x.shape[1] if shape.vocabulary else 1)  # at each position
        return 6 * an_example * self.orders.n_steps(batch_size) * batch_size


def _on_host(orders: Orders) -> Orders:
    """A private copy, made ready for selecting runs."""
    parts = (
        part if part.indices is None else part._replace(indices=_convert.frozen(np.asarray(part.indices), "orders"))
        for part in orders._parts
    )
    return Orders(tuple(part if part.sequence is None else part.select(np.arange(orders.runs)) for part in parts))


def _signed_if_possible(seeds: Array) -> Array:
    """Users subtract from coordinates, which wraps around if they are unsigned."""
    return seeds.astype(np.int64) if (seeds < np.uint64(2**63)).all() else seeds


def _check_labels(values: Array, name: str) -> None:
    if not len(values):
        raise ValueError(f"{name} is empty, but needs at least one value")
    ordered = np.sort(values)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        raise ValueError(f"{name} has {repeated[0]} twice, but the values along an axis must differ")
