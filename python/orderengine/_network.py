"""What all networks share, and the dense one."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert, _native
from ._convert import Array, Seeds
from ._execution import Execution


class Shape(NamedTuple):
    """What the engine makes of a network, field for field as in the C API's `oe_net_shape`."""

    features: int
    vocabulary: int
    context: int
    outputs: int
    tensors: list[tuple[str, int, int]]
    outputs_sequence: bool
    has_dropout: bool
    beyond_mlp: str | None


class Operation(NamedTuple):
    """One of those that the engine lowers a network to, field for field as in the C API's `oe_operation`."""

    kind: str
    layer: int
    input: int
    output: int
    skip: int
    weight: int
    bias: int
    width: int
    heads: int
    activation: str | None
    folded_activation: str | None
    eps: float
    p: float
    operations: float
    per_position: bool
    passes_back: bool
    causal: bool


class AnyNetwork:
    """What `MLP` and `Network` share. All of it is read from the engine's one description of them."""

    loss: str
    _handle: _native.Net

    def _lowered(self) -> _native.Net:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_handle", "_shape")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self)["_handle"] = self._lowered()

    @cached_property
    def _shape(self) -> Shape:
        return Shape(*self._handle.describe())

    def _operations(self, context: int) -> list[Operation]:
        return [Operation(*fields) for fields in self._handle.operations(context)]

    @property
    def n_params(self) -> int:
        """The length of a run's flat weights."""
        return self._handle.params

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each parameter, in the order of the flat weights."""
        return {name: (rows, columns) if rows else (columns,) for name, rows, columns in self._shape.tensors}

    def init(self, seed: Seeds, scheme: str = "pytorch") -> NDArray[np.float32]:
        """Starting weights: `(P,)` for one seed, `(runs, P)` for a sequence.

        Args:
            seed: A row depends on its seed alone.
            scheme: `"pytorch"` is each module's default. `"he"` draws matrices as `kaiming_normal_` and `"xavier"` as
                `xavier_uniform_`. `"gpt2"` draws matrices and tables with a deviation of 0.02, which for the last
                matrix of a `Residual` is divided by the root of their number. These three start biases at 0.
        """
        scheme = _convert.instance(scheme, str, "scheme", "a name such as 'gpt2'")
        with Execution("init") as execution:
            weights = self._handle.init(scheme, _convert.seed_array(seed, "seed"), execution)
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


@dataclass(frozen=True, init=False)
class MLP(AnyNetwork):
    """A dense network's shape and loss. It holds no weights.

    Args:
        widths: The inputs, each hidden layer and the outputs.
        activation: One of those of `nn.Activation`, after each hidden layer.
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

    def _lowered(self) -> _native.Net:
        return _native.Net(self.widths, self.activation, self.loss, self.bias, *(self.embedding or (0, 0)))


def checked_network(net: object) -> AnyNetwork:
    return _convert.instance(net, AnyNetwork, "net", "an orderengine.MLP, Network or Transformer")


def network_handle(net: object) -> _native.Net:
    return checked_network(net)._handle


def dropout_seed_array(seeds: Seeds | None) -> NDArray[np.uint64] | None:
    return None if seeds is None else _convert.seed_array(seeds, "dropout_seeds")
