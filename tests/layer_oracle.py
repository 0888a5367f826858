"""A `Network` from PyTorch's own modules, with dropout's masks rebuilt from the stream of docs/same-bits.md."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from orderengine import nn as ours


class Square(nn.Module):
    def forward(self, x):
        return x * x


ACTIVATIONS = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "gelu_tanh": lambda: nn.GELU(approximate="tanh"),
    "sigmoid": nn.Sigmoid,
    "square": Square,
    "identity": nn.Identity,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "leaky_relu": nn.LeakyReLU,
}


def dropout_mask(p, seed, step, layer, slot, units):
    counter = (slot + (step << 64) + (layer << 128) - 1) % 2**256  # NumPy adds 1 before it draws
    word = int(np.random.Philox(counter=counter, key=int(seed) + (5 << 64)).random_raw())
    x = (np.arange(units, dtype=np.uint32) + np.uint32(word % 2**32)) * np.uint32(0x9E3779B1)
    x = (x ^ x >> 16 ^ np.uint32(word >> 32)) * np.uint32(0x85EBCA77)
    x = (x ^ x >> 15) * np.uint32(0xC2B2AE3D)
    return (x >> 8 >= int(p * 2**24)) / (1 - p)


@dataclass
class Step:
    """What masks depend on. Outside training there are no slots."""

    seed: int = 0
    count: int = 0
    slots: list | None = None

    def drop(self, x, p, layer):
        if self.slots is None or not p:
            return x
        masks = [dropout_mask(p, self.seed, self.count, layer, slot, x[0].numel()) for slot in self.slots]
        return x * torch.tensor(np.array(masks)).view(x.shape)


class Function(nn.Module):
    """function(x, *parts), where the parts hold the weights."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def _attention(layer, place, step):
    def attend(x, module):
        context = x.shape[1]
        hidden = torch.ones(context, context, dtype=torch.bool).triu(1) if layer.causal else None
        if not layer.dropout:
            return module(x, x, x, attn_mask=hidden)[0]
        p = module(x, x, x, attn_mask=hidden, average_attn_weights=False)[1]
        v = nn.functional.linear(x, module.in_proj_weight, module.in_proj_bias).chunk(3, dim=-1)[2]
        y = step.drop(p, layer.dropout, place) @ v.unflatten(-1, (layer.heads, -1)).transpose(1, 2)
        return module.out_proj(y.transpose(1, 2).flatten(2))

    attention = nn.MultiheadAttention(layer.dim, layer.heads, bias=layer.bias, batch_first=True)
    if not layer.qkv_bias:
        attention.in_proj_bias = None
    return Function(attend, attention)


def to_modules(layers, step):
    places, tables = itertools.count(), []

    def module_of(layer):
        place = next(places)
        match layer:
            case ours.Linear():
                return nn.Linear(layer.inputs, layer.outputs, layer.bias)
            case ours.Activation():
                return ACTIVATIONS[layer.name]()
            case ours.Gated():
                return Function(lambda x, gate: gate(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1], ACTIVATIONS[layer.name]())
            case ours.LayerNorm():
                return nn.LayerNorm(layer.width, layer.eps, bias=layer.bias)
            case ours.RMSNorm():
                return nn.RMSNorm(layer.width, layer.eps)
            case ours.Residual():
                return Function(lambda x, inner: x + inner(x), nn.Sequential(*map(module_of, layer.layers)))
            case ours.Dropout():
                return Function(lambda x: step.drop(x, layer.p, place))
            case ours.Embedding():
                tables.append(nn.Embedding(layer.vocabulary, layer.dim))
                return tables[0]
            case ours.Positions():
                return Function(lambda x, table: x + table.weight, nn.Embedding(layer.context, layer.dim))
            case ours.Flatten():
                return nn.Flatten()
            case ours.Attention():
                return _attention(layer, place, step)
            case ours.TiedHead():
                head = nn.Linear(*reversed(tables[0].weight.shape), layer.bias)
                head.weight = tables[0].weight
                return head
        raise NotImplementedError(layer)

    return nn.Sequential(*map(module_of, layers))


def spelled_out(mlp):
    layers = [ours.Embedding(*mlp.embedding), ours.Flatten()] if mlp.embedding else []
    for inputs, outputs in itertools.pairwise(mlp.widths):
        layers += [ours.Linear(inputs, outputs, mlp.bias), ours.Activation(mlp.activation)]
    return layers[:-1]
