"""The layers of a `Network`. Each means what PyTorch's module does, and its tensors lie as that module holds them.

A layer is a description with no weights: listed twice, it has weights twice. On a sequence, every layer but
`Positions`, `Attention` and `Flatten` acts on each position alone. The network checks how they fit together.
"""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from . import _convert

__all__ = [
    "Activation",
    "Attention",
    "Dropout",
    "Embedding",
    "Flatten",
    "Gated",
    "Layer",
    "LayerNorm",
    "Linear",
    "Positions",
    "RMSNorm",
    "Residual",
    "TiedHead",
]

_OUTPUT_BIAS_ONLY, _MOST_LAYERS, _DEEPEST_NESTING = 2, 4096, 16  # as the C API has them


@dataclass(frozen=True)
class Layer:
    """The base class of layers."""

    _KIND: ClassVar[str]  # as the C API's `oe_layer` names it
    _C_NAMES: ClassVar[dict[str, str]] = {}  # of the fields that it names otherwise

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            name = f"{type(self).__name__}'s {field.name}"
            vars(self)[field.name] = _CHECKS[str(field.type)](getattr(self, field.name), name)

    def _entries(self) -> Iterator[dict[str, Any]]:
        yield {"kind": self._KIND} | {self._C_NAMES.get(name, name): value for name, value in vars(self).items()}


@dataclass(frozen=True)
class Linear(Layer):
    """x W' + b."""

    inputs: int
    outputs: int
    bias: bool = True
    _KIND = "linear"


@dataclass(frozen=True)
class Activation(Layer):
    """`relu`, `leaky_relu`, `tanh`, `sigmoid`, `gelu` (exact), `gelu_tanh`, `silu`, `square` or `identity`."""

    name: str
    _KIND = "activation"
    _C_NAMES: ClassVar = {"name": "activation"}


@dataclass(frozen=True)
class Gated(Layer):
    """activation(first half) x second half, which halves the width. With `silu` it is SwiGLU."""

    name: str
    _KIND = "gated"
    _C_NAMES: ClassVar = {"name": "activation"}


@dataclass(frozen=True)
class LayerNorm(Layer):
    """Gives each row a mean of 0 and a variance of 1, and then a learned scale and bias."""

    width: int
    eps: float = 1e-5
    bias: bool = True
    _KIND = "layer_norm"
    _C_NAMES: ClassVar = {"width": "inputs"}


@dataclass(frozen=True)
class RMSNorm(Layer):
    """Gives each row a mean square of 1, and then a learned scale."""

    width: int
    eps: float = 1e-6
    _KIND = "rms_norm"
    _C_NAMES: ClassVar = {"width": "inputs"}


@dataclass(frozen=True)
class Residual(Layer):
    """x + layers(x). They nest."""

    layers: Iterable[Layer]
    _KIND = "residual"


@dataclass(frozen=True)
class Dropout(Layer):
    """In training, zeroes each unit with probability `p` and divides the rest by 1 - p. It needs `dropout_seeds`."""

    p: float
    _KIND = "dropout"


@dataclass(frozen=True)
class Embedding(Layer):
    """Turns token ids into a sequence. Only the first layer can be one."""

    vocabulary: int
    dim: int
    _KIND = "embedding"
    _C_NAMES: ClassVar = {"vocabulary": "inputs", "dim": "outputs"}


@dataclass(frozen=True)
class Positions(Layer):
    """Adds a learned vector at each position."""

    context: int
    dim: int
    _KIND = "positions"
    _C_NAMES: ClassVar = {"dim": "inputs"}


@dataclass(frozen=True)
class Flatten(Layer):
    """Lays a sequence's positions end to end in one row."""

    _KIND = "flatten"


@dataclass(frozen=True)
class Attention(Layer):
    """Self-attention, as `torch.nn.MultiheadAttention`: the joint q, k, v matrix and its bias, then the output's.

    With `causal` a position sees no later one. `dropout` acts on the attention's probabilities. Without `qkv_bias`,
    `bias` is the output's alone.
    """

    dim: int
    heads: int
    causal: bool = True
    bias: bool = True
    dropout: float = 0.0
    qkv_bias: bool = True
    _KIND = "attention"
    _C_NAMES: ClassVar = {"dim": "inputs", "dropout": "p"}

    def _entries(self) -> Iterator[dict[str, Any]]:
        for entry in super()._entries():
            yield entry | {"bias": _OUTPUT_BIAS_ONLY} if self.bias and not self.qkv_bias else entry


@dataclass(frozen=True)
class TiedHead(Layer):
    """A linear layer from the embedding's dim to its vocabulary, whose matrix is the embedding's table."""

    bias: bool = False
    _KIND = "tied_head"


def _checked_layers(layers: Any, name: str) -> tuple[Layer, ...]:
    if not isinstance(layers, Iterable) or isinstance(layers, (str, set, dict)):
        raise TypeError(f"{name} must be a list of layers, got {_convert.describe(layers)}")
    wanted = "a layer of orderengine.nn; from_torch converts a PyTorch module"
    return tuple(_convert.instance(layer, Layer, f"{name}[{index}]", wanted) for index, layer in enumerate(layers))


def _entries_of(layers: Iterable[Layer], depth: int = 0) -> list[dict[str, Any]]:
    """As the C API lists them. Residuals that share layers could spell out a list without end, so it is cut short."""
    entries: list[dict[str, Any]] = []
    for layer in layers:
        if not isinstance(layer, Residual):
            entries += layer._entries()
        elif depth > _DEEPEST_NESTING:  # one level more lets the engine name the place
            entries.append({"kind": layer._KIND, "layers": 0})
        else:
            inner = _entries_of(layer.layers, depth + 1)
            entries += [{"kind": layer._KIND, "layers": len(inner)}, *inner]
        if len(entries) > _MOST_LAYERS:
            raise ValueError(f"the number of layers, nested ones included, must be at most {_MOST_LAYERS}")
    return entries


def _real(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {_convert.describe(value)}")
    return float(value)


# By a field's annotation. The engine checks the ranges, since it knows the layer's place.
_CHECKS: dict[str, Any] = {
    "int": lambda value, name: _convert.integer(value, name, -(2**60)),
    "float": _real,
    "bool": _convert.flag,
    "str": lambda value, name: _convert.instance(value, str, name, "a name such as 'relu'"),
    "Iterable[Layer]": _checked_layers,
}
