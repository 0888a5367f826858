"""Each layer as a PyTorch module. Pickles name the classes of this file."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

import torch
from torch import Tensor

from .. import nn
from .._convert import Array
from .._layered import Network
from .._network import MLP, AnyNetwork


class Square(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * x


class Gated(torch.nn.Module):
    def __init__(self, activation: torch.nn.Module) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        gate, gated = x.chunk(2, -1)
        product: Tensor = self.activation(gate) * gated
        return product


class Residual(torch.nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        branch = x
        for module in self:
            branch = module(branch)
        return x + branch


class Positions(torch.nn.Module):
    def __init__(self, context: int, dim: int) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(context, dim))

    def forward(self, x: Tensor) -> Tensor:
        """It takes fewer tokens than the context too, as the start of a generated text has."""
        return x + self.weight[: x.shape[-2]]


class SelfAttention(torch.nn.Module):
    def __init__(self, dim: int, heads: int, causal: bool, bias: bool, dropout: float, qkv_bias: bool) -> None:
        super().__init__()
        self.causal = causal
        self.attention = torch.nn.MultiheadAttention(dim, heads, dropout, bias, batch_first=True)
        if not qkv_bias:
            self.attention.register_parameter("in_proj_bias", None)

    def forward(self, x: Tensor) -> Tensor:
        context = x.shape[-2]
        later = x.new_ones(context, context, dtype=torch.bool).triu(1) if self.causal else None
        mixed: Tensor = self.attention(x, x, x, need_weights=False, attn_mask=later, is_causal=self.causal)[0]
        return mixed


ACTIVATIONS: dict[str, Callable[[], torch.nn.Module]] = {
    "identity": torch.nn.Identity,
    "relu": torch.nn.ReLU,
    "leaky_relu": torch.nn.LeakyReLU,
    "tanh": torch.nn.Tanh,
    "sigmoid": torch.nn.Sigmoid,
    "gelu": torch.nn.GELU,
    "gelu_tanh": functools.partial(torch.nn.GELU, approximate="tanh"),
    "silu": torch.nn.SiLU,
    "square": Square,
}


def build(net: AnyNetwork, weights: Array) -> torch.nn.Sequential:
    assert isinstance(net, (MLP, Network))
    modules: list[torch.nn.Module] = []
    with torch.device("meta"):  # where a module draws no first weights
        for layer in _spelled_out(net) if isinstance(net, MLP) else net.layers:
            modules.append(_module(layer, modules))
    whole = torch.nn.Sequential(*modules)
    for parameter, view in zip(whole.parameters(), net.unflatten(weights).values(), strict=True):
        # A swap keeps a tied head tied.
        torch.utils.swap_tensors(parameter, torch.nn.Parameter(torch.from_numpy(view.copy())))
    return whole


def _spelled_out(net: MLP) -> list[nn.Layer]:
    layers = [nn.Embedding(*net.embedding), nn.Flatten()] if net.embedding else []
    for inputs, outputs in itertools.pairwise(net.widths):
        layers += [nn.Linear(inputs, outputs, net.bias), nn.Activation(net.activation)]
    return layers[:-1]


def _module(layer: nn.Layer, earlier: list[torch.nn.Module]) -> torch.nn.Module:
    match layer:
        case nn.Linear(inputs, outputs, bias):
            return torch.nn.Linear(inputs, outputs, bias)
        case nn.Activation(name):
            return ACTIVATIONS[name]()
        case nn.Gated(name):
            return Gated(ACTIVATIONS[name]())
        case nn.LayerNorm(width, eps, bias):
            return torch.nn.LayerNorm(width, eps, bias=bias)
        case nn.RMSNorm(width, eps):
            return torch.nn.RMSNorm(width, eps)
        case nn.Residual(layers):
            return Residual(*(_module(inner, earlier) for inner in layers))
        case nn.Dropout(p):
            return torch.nn.Dropout(p)
        case nn.Embedding(vocabulary, dim):
            return torch.nn.Embedding.from_pretrained(torch.empty(vocabulary, dim), freeze=False)  # type: ignore[no-any-return]
        case nn.Positions(context, dim):
            return Positions(context, dim)
        case nn.Flatten():
            return torch.nn.Flatten()
        case nn.Attention(dim, heads, causal, bias, dropout, qkv_bias):
            return SelfAttention(dim, heads, causal, bias, dropout, qkv_bias)
        case nn.TiedHead(bias):
            table = earlier[0].get_parameter("weight")
            head = torch.nn.Linear(table.shape[1], table.shape[0], bias)
            head.weight = table
            return head
    raise TypeError(f"{type(layer).__name__} has no PyTorch module")
