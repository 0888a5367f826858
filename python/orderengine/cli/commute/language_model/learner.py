"""What the protocol needs of whatever takes the steps, and the engine's way to meet it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ...._convert import Array
from ...._data import Dataset
from ...._network import AnyNetwork
from ...._optimizers import SGD, AdamW
from ...._queries import evaluate, predict
from ...._state import State
from ...._train import train
from ....orders import Orders
from .passages import BATCH_SIZE, Rows


class Learner(Protocol):
    """One model without dropout. Writing to `weights` changes it; a tied matrix is in them once.

    A diverged model is all NaN.
    """

    name: str
    weights: NDArray[np.float32]

    def reset_optimizer(self) -> None: ...

    def read(self, rows: Rows, order: Orders, progress: Callable[[float], object]) -> None:
        """The optimizer carries on from the last reading."""

    def loss(self, rows: Rows) -> float:
        """Nats a token."""

    def logits(self, rows: Rows) -> Array:
        """`(tokens, vocabulary)`."""


class EngineLearner:
    name = "orderengine"

    def __init__(self, net: AnyNetwork, weights: Array, optimizer: SGD | AdamW, threads: int | None) -> None:
        self.weights = weights
        self._net, self._optimizer, self._threads = net, optimizer, threads
        self._state: State | None = None

    def reset_optimizer(self) -> None:
        self._state = None

    def read(self, rows: Rows, order: Orders, progress: Callable[[float], object]) -> None:
        if not np.isfinite(self.weights).all():
            self.weights.fill(np.nan)
            return
        state = train(
            self._net,
            _examples(rows),
            order,
            init=self._state or self.weights,
            optimizer=self._optimizer,
            batch_size=BATCH_SIZE,
            threads=self._threads,
            progress=progress,
        ).state
        self.weights[:] = state.weights[0]
        self._state = replace(state, weights=self.weights[np.newaxis])

    def loss(self, rows: Rows) -> float:
        return float(evaluate(self._net, self.weights, _examples(rows), threads=self._threads, progress=False).loss[0])

    def logits(self, rows: Rows) -> Array:
        outputs = predict(self._net, self.weights, rows[:, :-1], threads=self._threads, progress=False)
        return outputs.reshape(-1, outputs.shape[-1])


def _examples(rows: Rows) -> Dataset:
    return Dataset(rows[:, :-1], rows[:, 1:])
