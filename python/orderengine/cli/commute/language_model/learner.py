"""One PyTorch model whose weights are one flat NumPy vector, as the analysis takes them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray

from .passages import BATCH_SIZE


class Learner:
    """Writing to `weights` changes the model. A tied matrix is in it once, and a diverged model is all NaN."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model.eval()  # no dropout: two runs may differ in their order alone
        self._parameters = list(model.parameters())
        flat = torch.nn.utils.parameters_to_vector(self._parameters).detach()
        torch.nn.utils.vector_to_parameters(flat, self._parameters)  # makes them views of it
        self.weights: NDArray[np.float32] = flat.numpy()

    def step(self, batch: NDArray[np.int64], lr: float) -> None:
        """One step of plain SGD."""
        if self._diverged:
            return
        loss = self._loss(batch)
        if not loss.isfinite():
            self.weights.fill(np.nan)
            return
        trainable = [parameter for parameter in self._parameters if parameter.requires_grad]
        gradients = torch.autograd.grad(loss, trainable, allow_unused=True)
        with torch.no_grad():
            for parameter, gradient in zip(trainable, gradients, strict=True):
                if gradient is not None:
                    parameter.sub_(gradient, alpha=lr)

    def losses(self, books: NDArray[np.int64]) -> list[float]:
        """Nats a token on each book's passages."""
        if self._diverged:
            return [math.nan] * len(books)
        with torch.no_grad():
            return [self._mean_loss(passages) for passages in books]

    @property
    def _diverged(self) -> bool:
        return math.isnan(self.weights[0])

    def _mean_loss(self, passages: NDArray[np.int64]) -> float:
        batches = np.split(passages, range(BATCH_SIZE, len(passages), BATCH_SIZE))
        mean = sum(self._loss(batch).item() * len(batch) for batch in batches) / len(passages)
        return mean if math.isfinite(mean) else math.nan

    def _loss(self, batch: NDArray[np.int64]) -> torch.Tensor:
        tokens = torch.from_numpy(batch)
        logits = self._model(input_ids=tokens[:, :-1].contiguous(), use_cache=False).logits
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
