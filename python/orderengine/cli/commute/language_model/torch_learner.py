"""A `Learner` for the architectures that the engine lacks: a PyTorch model whose weights are one NumPy vector."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray

from ...._convert import Array
from ...._optimizers import SGD, AdamW
from ....orders import Orders
from .passages import BATCH_SIZE, Rows


class TorchLearner:
    name = "pytorch"

    def __init__(self, model: torch.nn.Module, optimizer: SGD | AdamW) -> None:
        self._model = model.eval()  # no dropout: two runs may differ in their order alone
        parameters = list(model.parameters())
        flat = torch.nn.utils.parameters_to_vector(parameters).detach()
        torch.nn.utils.vector_to_parameters(flat, parameters)  # makes them views of it
        self.weights: NDArray[np.float32] = flat.numpy()
        kind = torch.optim.AdamW if isinstance(optimizer, AdamW) else torch.optim.SGD
        self._optimizer = kind(parameters, float(optimizer.lr), weight_decay=float(optimizer.weight_decay), fused=True)

    def reset_optimizer(self) -> None:
        self._optimizer.state.clear()

    def read(self, rows: Rows, order: Orders, progress: Callable[[float], object]) -> None:
        batches = order.to_array(BATCH_SIZE).reshape(-1, BATCH_SIZE)
        for done, batch in enumerate(batches, 1):
            loss = self._loss(rows[batch])
            if not loss.isfinite():
                break
            loss.backward()
            self._optimizer.step()
            self._optimizer.zero_grad()
            progress(done / len(batches))
        if not (loss.isfinite() and np.isfinite(self.weights).all()):
            self.weights.fill(np.nan)

    @torch.no_grad()
    def loss(self, rows: Rows) -> float:
        batches = np.split(rows, range(BATCH_SIZE, len(rows), BATCH_SIZE))
        mean = sum(self._loss(batch).item() * len(batch) for batch in batches) / len(rows)
        return mean if math.isfinite(mean) else math.nan

    @torch.no_grad()
    def logits(self, rows: Rows) -> Array:
        return self._logits(rows).numpy()

    def _logits(self, rows: Rows) -> torch.Tensor:
        logits: torch.Tensor = self._model(input_ids=torch.tensor(rows[:, :-1]), use_cache=False).logits
        return logits.flatten(0, 1)

    def _loss(self, rows: Rows) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self._logits(rows), torch.tensor(rows[:, 1:]).flatten())


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
