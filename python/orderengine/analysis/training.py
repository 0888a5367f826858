"""The settings that every call of `train` in one experiment shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._convert import Array
from .._data import Dataset
from .._network import AnyNetwork
from .._optimizer_base import Optimizer, checked_optimizer
from .._queries import Evaluation, evaluate
from .._result import Result
from .._state import State
from .._train import train
from ..orders import Orders
from .arguments import one_number
from .noise import fisher


@dataclass(frozen=True)
class Training:
    """`stopping` is the keywords of `train` that stop a run early, and empty if none is to."""

    net: AnyNetwork
    optimizer: Optimizer
    batch_size: int
    label_smoothing: float
    example_weights: Array | None
    stopping: dict[str, Any]
    dtype: DTypeLike
    backend: str
    threads: int | None

    @classmethod
    def of(cls, given: Mapping[str, Any], example_weights: Array | None) -> Training:
        """`given` is the arguments of an experiment, such as `commute`."""
        return cls(
            given["net"],
            require_shared(given["optimizer"]),
            given["batch_size"],
            one_number(given["label_smoothing"], "label_smoothing"),
            example_weights,
            _stopping(given),
            given["dtype"],
            given["backend"],
            given["threads"],
        )

    @property
    def place(self) -> dict[str, Any]:
        """The keywords that say where a call runs."""
        return {"backend": self.backend, "threads": self.threads}

    def train(
        self, data: Dataset, orders: Orders | Array, init: ArrayLike | State, judged_on: Dataset | None, **own: Any
    ) -> Result:
        """Runs stop early only if there is data to judge them on. `own` is further keywords of `train`."""
        keywords = self.place
        if self.stopping and judged_on is not None:
            keywords.update(self.stopping, held_out=judged_on)
        return train(
            self.net,
            data,
            orders,
            init=init,
            optimizer=self.optimizer,
            batch_size=self.batch_size,
            label_smoothing=self.label_smoothing,
            example_weights=self.example_weights,
            dtype=self.dtype,
            **keywords | own,
        )

    def evaluate(self, weights: Array, data: Dataset) -> Evaluation:
        """A row for each of `(..., P)` weights."""
        return evaluate(self.net, weights.reshape(-1, weights.shape[-1]), data, progress=False, **self.place)

    def merge_needs(
        self, method: object, start: Array, deltas: Array, books: Sequence[Dataset], steps: Array
    ) -> dict[str, Any]:
        """What a method of `merge` must know of how `(books, ..., P)` deltas came about."""
        if method == "fisher":
            pairs = zip(deltas, books, strict=True)
            shares = [fisher(self.net, start + delta, book, threads=self.threads) for delta, book in pairs]
            return {"fisher": np.stack(shares, axis=1)}
        if method == "second_order":
            rate, threads = self.optimizer.lr, self.threads
            return {"net": self.net, "weights": start, "books": books, "lr": rate, "steps": steps, "threads": threads}
        return {}


def require_shared(optimizer: Optimizer) -> Optimizer:
    numbers = dict(checked_optimizer(optimizer)._numbers())
    varying = [name for name, values in numbers.items() if np.ndim(values)]
    if isinstance(optimizer.schedule, np.ndarray) and optimizer.schedule.ndim > 1:
        varying.append("schedule")
    if varying:
        name = "betas" if varying[0] in ("beta1", "beta2") else varying[0]
        raise ValueError(f"the optimizer's {name} differs from run to run, but here all runs need the same")
    return optimizer


def _stopping(given: Mapping[str, Any]) -> dict[str, Any]:
    every, names = given.get("record_every"), ("patience", "stop_at_loss")
    limits = {name: one_number(given[name], name) for name in names if given.get(name) is not None}
    if limits and every is None:
        raise ValueError(f"{min(limits)} judges a run at its records, so it needs record_every")
    if every is not None and not limits:
        raise ValueError("record_every says when a run is judged, so it needs patience or stop_at_loss")
    if "patience" in limits and given["held_out"] is None:
        raise ValueError("patience counts records without a lower held-out loss, so it needs held_out")
    return limits | {"record_every": every} if limits else {}
