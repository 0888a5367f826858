from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert, _native
from ._convert import Array, Seeds
from ._execution import Execution


@dataclass(frozen=True, init=False)
class MLP:
    """A dense network's shape and loss. It holds no weights.

    Args:
        widths: The inputs, each hidden layer and the outputs.
        activation: `relu`, `tanh`, `gelu_tanh`, `sigmoid`, `square` or `identity`, after each hidden layer.
        loss: `cross_entropy`, `mse` or `binary_cross_entropy` (on logits), with PyTorch's `mean` reduction.
        bias: Whether the layers have biases.
        embedding: `(vocabulary, dim)`. The inputs are then token ids, and `widths[0]` is context x dim.
    """

    widths: tuple[int, ...]
    activation: str
    loss: str
    bias: bool
    embedding: tuple[int, int] | None

    def __init__(
        self,
        widths: Iterable[int],
        *,
        activation: str = "relu",
        loss: str = "cross_entropy",
        bias: bool = True,
        embedding: tuple[int, int] | None = None,
    ) -> None:
        table = None if embedding is None else _convert.integers(embedding, "embedding", 1)
        if table is not None and len(table) != 2:
            raise ValueError(f"embedding is {table}, but must be the pair (vocabulary, dim)")
        self.__setstate__(
            {
                "widths": _convert.integers(widths, "widths", 1),
                "activation": _convert.instance(activation, str, "activation", "a name such as 'relu'"),
                "loss": _convert.instance(loss, str, "loss", "a name such as 'mse'"),
                "bias": _convert.flag(bias, "bias"),
                "embedding": table,
            }
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_handle"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._handle: _native.Net
        vocabulary, dim = self.embedding or (0, 0)
        vars(self)["_handle"] = _native.Net(self.widths, self.activation, self.loss, self.bias, vocabulary, dim)

    @property
    def n_params(self) -> int:
        """The length of a run's flat weights."""
        return self._handle.params

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each parameter, in the order of the flat weights."""
        shapes: dict[str, tuple[int, ...]] = {"embedding.weight": self.embedding} if self.embedding else {}
        for index, (inputs, outputs) in enumerate(itertools.pairwise(self.widths)):
            shapes[f"layers.{index}.weight"] = (outputs, inputs)
            if self.bias:
                shapes[f"layers.{index}.bias"] = (outputs,)
        return shapes

    def init(self, seed: Seeds) -> NDArray[np.float32]:
        """Weights from PyTorch's default distributions: `(P,)` for one seed, `(runs, P)` for a sequence."""
        with Execution("init") as execution:
            weights = self._handle.init(_convert.seed_array(seed, "seed"), execution)
        return weights.reshape(-1) if _convert.is_one_seed(seed) else weights

    def unflatten(self, weights: ArrayLike) -> dict[str, Array]:
        """Named views of flat weights `(..., P)`. Writing to a view changes `weights`."""
        is_viewable = isinstance(weights, np.ndarray) and not isinstance(weights, np.matrix)  # which keeps two axes
        flat = cast(Array, weights) if is_viewable else _convert.numbers(weights, "weights")
        if flat.shape[-1:] != (self.n_params,):
            raise ValueError(f"weights has shape {flat.shape}, but its last axis must be {self.n_params} long")
        views, start = {}, 0
        for name, shape in self.shapes.items():
            stop = start + math.prod(shape)
            views[name] = flat[..., start:stop].reshape(*flat.shape[:-1], *shape)
            start = stop
        return views


def network_handle(net: object) -> _native.Net:
    return _convert.instance(net, MLP, "net", "an orderengine.MLP")._handle
