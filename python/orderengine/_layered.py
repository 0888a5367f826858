"""Networks made of layers, and every network as plain data."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from . import _convert, _native, nn
from ._network import MLP, AnyNetwork

LAYERS: dict[str, type[nn.Layer]] = {
    kind._KIND: kind for kind in (getattr(nn, name) for name in nn.__all__) if kind is not nn.Layer
}


class Network(AnyNetwork):
    """A list of layers from `orderengine.nn`, and a loss. It holds no weights, and goes wherever an `MLP` does.

    Without `Positions` or `Flatten`, a network that reads tokens takes its context from the data.

    Args:
        layers: In order. The flat weights hold their tensors in that order.
        loss: `cross_entropy`, `mse` or `binary_cross_entropy` (on logits), with PyTorch's `mean` reduction.
    """

    layers: tuple[nn.Layer, ...]

    def __init__(self, layers: Iterable[nn.Layer], *, loss: str = "cross_entropy") -> None:
        loss = _convert.instance(loss, str, "loss", "a name such as 'mse'")
        self.__setstate__({"layers": nn._checked_layers(layers, "layers"), "loss": loss})

    def _lowered(self) -> _native.Net:
        return _native.Net.from_layers(nn._entries_of(self.layers), self.loss)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and (self.layers, self.loss) == (other.layers, other.loss)

    def __hash__(self) -> int:
        return hash((self.layers, self.loss))

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")

    def __repr__(self) -> str:
        return f"Network({list(self.layers)}, loss={self.loss!r})"


class Transformer(Network):
    """The GPT-2 network: tokens, positions, blocks of attention and two linear layers, a norm, and a head.

    Args:
        vocabulary: The number of tokens.
        context: The tokens in an example.
        dim: The width at each position, which `heads` must divide.
        heads: Of each attention.
        layers: The number of blocks.
        hidden: The width between a block's linear layers; by default 4 x dim.
        activation: Between those.
        norm: `"layer"`, `"rms"` or None: before each attention, each pair of linear layers and the head.
        bias: Whether the linear layers, attention and layer norms have biases. The head has none.
        tied: The head is the token table.
        causal: A position sees no later one.
        dropout: After the positions, on attention's probabilities, and before each skip is added, as in GPT-2.
        outputs: Of the head; by default the vocabulary.
        loss: As for `Network`.
    """

    _arguments: dict[str, Any]

    def __init__(
        self,
        vocabulary: int,
        context: int,
        *,
        dim: int,
        heads: int,
        layers: int,
        hidden: int | None = None,
        activation: str = "gelu_tanh",
        norm: str | None = "layer",
        bias: bool = True,
        tied: bool = False,
        causal: bool = True,
        dropout: float = 0,
        outputs: int | None = None,
        loss: str = "cross_entropy",
    ) -> None:
        vocabulary, dim = _convert.integer(vocabulary, "vocabulary", 1), _convert.integer(dim, "dim", 1)
        hidden = 4 * dim if hidden is None else _convert.integer(hidden, "hidden", 1)
        outputs = vocabulary if outputs is None else _convert.integer(outputs, "outputs", 1)
        layers, tied = _convert.integer(layers, "layers", 1, 256), _convert.flag(tied, "tied")
        if tied and outputs != vocabulary:
            raise ValueError(f"outputs is {outputs}, but a tied head has one for each of the {vocabulary} tokens")
        if norm not in ("layer", "rms", None):
            raise ValueError(f"norm is {norm!r}, but must be 'layer', 'rms' or None")

        positions, attention = nn.Positions(context, dim), nn.Attention(dim, heads, causal, bias, dropout)
        norms = [] if norm is None else [nn.LayerNorm(dim, bias=bias) if norm == "layer" else nn.RMSNorm(dim)]
        drops = [nn.Dropout(dropout)] if dropout else []
        mixer = [nn.Linear(dim, hidden, bias), nn.Activation(activation), nn.Linear(hidden, dim, bias)]
        block = [nn.Residual([*norms, attention, *drops]), nn.Residual([*norms, *mixer, *drops])]
        head = nn.TiedHead() if tied else nn.Linear(dim, outputs, bias=False)
        super().__init__([nn.Embedding(vocabulary, dim), positions, *drops, *block * layers, *norms, head], loss=loss)
        vars(self)["_arguments"] = {
            "vocabulary": vocabulary,
            "context": positions.context,
            "dim": dim,
            "heads": attention.heads,
            "layers": layers,
            "hidden": hidden,
            "activation": activation,
            "norm": norm,
            "bias": attention.bias,
            "tied": tied,
            "causal": attention.causal,
            "dropout": attention.dropout,
            "outputs": outputs,
            "loss": loss,
        }

    def __repr__(self) -> str:
        return f"Transformer({', '.join(f'{name}={value!r}' for name, value in self._arguments.items())})"


def as_plain_data(net: AnyNetwork) -> dict[str, Any]:
    """What JSON can hold, and `from_plain_data` reads."""
    if isinstance(net, Transformer):
        return {"transformer": net._arguments}
    if isinstance(net, Network):
        return {"layers": list(map(_layer_as_data, net.layers)), "loss": net.loss}
    return net.__getstate__()


def from_plain_data(data: dict[str, Any]) -> AnyNetwork:
    """Damaged data is a KeyError, TypeError or ValueError."""
    if "transformer" in data:
        return Transformer(**data["transformer"])
    if "layers" in data:
        return Network(map(_layer_from_data, data["layers"]), loss=data["loss"])
    return MLP(**{field.name: data[field.name] for field in dataclasses.fields(MLP)})


_UNWRITTEN = "qkv_bias", True  # so that stored sweeps keep their fingerprints


def _layer_as_data(layer: nn.Layer) -> dict[str, Any]:
    inner = {"layers": list(map(_layer_as_data, layer.layers))} if isinstance(layer, nn.Residual) else {}
    fields = {name: value for name, value in vars(layer).items() if (name, value) != _UNWRITTEN}
    return {"kind": layer._KIND} | fields | inner


def _layer_from_data(data: dict[str, Any]) -> nn.Layer:
    fields = {**data}
    if (name := fields.pop("kind")) not in LAYERS:
        raise ValueError(f"it has a layer of the kind {name!r}, which this release lacks; upgrade orderengine")
    if "layers" in fields:
        fields["layers"] = map(_layer_from_data, fields["layers"])
    return LAYERS[name](**fields)
