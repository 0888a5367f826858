"""One network under one optimizer, with the values that each of their settings takes in a sweep."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _convert
from .._convert import Array
from .._data import Dataset
from .._job import Job
from .._network import AnyNetwork, checked_network
from .._per_run import optional_vector
from .._result import Result
from .._train import train
from ..orders import Orders, as_orders
from .recipe import FIRST_NUMBERS, TRAINING_NUMBERS, Recipe

AXES = ("batch_size", *FIRST_NUMBERS, "schedule", "seed", "order")  # which many sweeps have
ROWS = ("schedule", "example_weights", "init", "order")  # whose values are the numbers of rows


@dataclass(frozen=True, eq=False)
class Problem:
    """All but the data.

    Attributes:
        settings: The values of each setting.
        records: The number of intervals over which the loss is recorded.
        init_scheme: That of `net.init`.
        init: `(rows, P)` weights to start from instead.
    """

    net: AnyNetwork
    orders: Orders
    recipe: Recipe
    settings: dict[str, Array]
    dtype: str
    records: int
    init_scheme: str
    init: Array | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any], records: int) -> Problem:
        """`given` is the arguments of `sweep`, with one choice for each dictionary, and orders from `on_host`."""
        net, orders, init, batch_size = (
            checked_network(given["net"]),
            given["orders"],
            given["init"],
            given["batch_size"],
        )
        init_scheme = _convert.instance(given["init_scheme"], str, "init_scheme", "a name such as 'gpt2'")
        fixed, numbers = Recipe.apart(given)
        sizes = [batch_size] if _convert.is_one_seed(batch_size) else batch_size
        settings: dict[str, Array] = {"batch_size": np.array(_convert.integers(sizes, "batch_size", 1), np.int64)}
        settings |= numbers
        kind, weights = _convert.float_type(given["dtype"]), None
        if init is not None:
            weights = _convert.frozen(_convert.floats(_convert.matrix(init, "init", "P"), kind, "init"), "init")
            settings["init"] = np.arange(len(weights))
        settings["seed"] = _signed_if_possible(_convert.seed_array(given["init_seeds"], "init_seeds"))
        settings["order"] = np.arange(orders.runs)
        for name, values in settings.items():
            if not len(values):
                raise ValueError(f"{argument_of(name)} is empty, but needs at least one value")
        problem = cls(net, orders, fixed, settings, kind.name, records, init_scheme, weights)
        if not problem.most_steps:
            raise ValueError("orders has no steps, but a sweep needs at least one")
        return problem

    @property
    def most_steps(self) -> int:
        return max(map(self.orders.n_steps, self.batch_sizes))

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

    def values(self, positions: Mapping[str, Array]) -> dict[str, Array]:
        """Each setting's values at these positions. One with a single value keeps just that."""
        return {name: each[positions[name]] if len(each) > 1 else each for name, each in self.settings.items()}

    def part(self, positions: Mapping[str, Array]) -> Problem:
        """The problem that has only the values at these positions."""
        values = self.values(positions)
        tables = {name: table[values[name]] for name, table in self.recipe.tables.items()}
        return replace(
            self,
            orders=self._chosen_orders(values["order"]),
            recipe=replace(self.recipe, tables=tables),
            settings={name: np.arange(len(each)) if name in ROWS else each for name, each in values.items()},
            init=None if self.init is None else self.init[values["init"]],
        )

    def _chosen_orders(self, rows: Array) -> Orders:
        return Orders(tuple(part.select(rows) for part in self.orders._parts)) if self.orders.runs > 1 else self.orders

    def check(self, data: Dataset, held_out: Dataset | None) -> None:
        """Raises now whatever some shard would raise later."""
        first = {name: values[:1] for name, values in self.settings.items()}
        optimizer, weights = self.recipe.keywords(first)["optimizer"], np.zeros((1, self.net.n_params), self.dtype)
        if self.init is not None:
            self._check_init(self.init)
        for size in self.batch_sizes:
            steps = self.orders.n_steps(size)
            job = Job(self.net, data, self.orders, optimizer, weights, size, 0, steps, np.array([steps]))
            job = job._replace(held_out=() if held_out is None else (held_out,), dropout_seeds=np.zeros(1, np.uint64))
            job.check()
        # Each of these is an axis of its own, and so is checked apart from the orders' runs.
        whole: dict[str, Any] = {name: optional_vector(self.settings.get(name), name) for name in TRAINING_NUMBERS}
        whole["example_weights"] = self.recipe.tables.get("example_weights")
        for name, values in whole.items():
            if values is not None:
                job._replace(orders=self.orders[0], **{name: values}).check()

    def _check_init(self, init: Array) -> None:
        if init.shape[1] != self.net.n_params:
            raise ValueError(f"init has {init.shape[1]:,} weights, but the network has {self.net.n_params:,}")
        if not np.isfinite(init).all():
            where = _convert.position(~np.isfinite(init))
            raise ValueError(f"init{list(where)} is {init[where]}, but must be finite")
        if self.init_scheme != "pytorch":
            raise ValueError(f"init_scheme is {self.init_scheme!r}, but init gives the weights; leave one out")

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

    def train(
        self, data: Dataset, positions: Mapping[str, Array], runs: int, most_steps: int | None = None, **options: Any
    ) -> Result:
        """Trains so many runs, which share a batch size. `positions` are each one's, among the values of a setting."""
        values = self.values(positions)
        if max(len(each) for name, each in values.items() if name != "batch_size") < runs:
            values["lr"] = np.broadcast_to(values["lr"], runs)  # they differ only in what another optimizer has
        batch_size = int(values["batch_size"][0])
        steps = min(self.orders.n_steps(batch_size), most_steps or 2**62)
        if "record_every" not in options:
            options.setdefault("record_at", self.record_steps(steps))
        return train(
            self.net,
            data,
            self._chosen_orders(values["order"]),
            init=self._first_weights(values),
            batch_size=batch_size,
            dropout_seeds=values["seed"],
            dtype=self.dtype,
            steps=(0, steps),
            **self.recipe.keywords(values),
            **options,
        )

    def _first_weights(self, values: dict[str, Array]) -> Array:
        if self.init is not None:
            return self.init[values["init"]]
        seeds, rows = np.unique(values["seed"], return_inverse=True)
        weights: Array = self.net.init(seeds, self.init_scheme)[rows]
        return weights

    def operations(self, data: Dataset, batch_size: int) -> int:
        """Roughly what a run costs: six operations for each use of a weight."""
        shape = self.net._shape
        sizes = [rows * columns for _, rows, columns in shape.tensors]
        if shape.beyond_mlp is None:
            an_example = sum(sizes[1:] if shape.vocabulary else sizes)  # an embedding is only looked up
        else:
            an_example = self.net.n_params * (data.x.shape[1] if shape.vocabulary else 1)  # at each position
        return 6 * an_example * self.orders.n_steps(batch_size) * batch_size


def argument_of(setting: str) -> str:
    """The name under which `sweep` takes it."""
    return {"seed": "init_seeds", "order": "orders"}.get(setting, setting)


def on_host(given: Orders | ArrayLike) -> Orders:
    """A private copy, made ready for selecting runs."""
    orders = as_orders(given)
    parts = (
        part if part.indices is None else part._replace(indices=_convert.frozen(np.asarray(part.indices), "orders"))
        for part in orders._parts
    )
    return Orders(tuple(part if part.sequence is None else part.select(np.arange(orders.runs)) for part in parts))


def _signed_if_possible(seeds: Array) -> Array:
    """Users subtract from coordinates, which wraps around if they are unsigned."""
    return seeds.astype(np.int64) if (seeds < np.uint64(2**63)).all() else seeds
