"""`from_torch` tells of frozen parameters, and gives the `lr_scale` that keeps them so."""

import ast

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

import orderengine as oe
from orderengine import nn as layers


def told_of(module, **keywords):
    with pytest.warns(UserWarning, match="module has frozen parameters") as caught:
        net, weights = oe.from_torch(module, **keywords)
    (warning,) = caught
    assert warning.filename == __file__
    return net, weights, str(warning.message)


def test_the_given_lr_scale_trains_as_the_module_does():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.Tanh(), nn.Linear(4, 2)).double()
    module[0].requires_grad_(False)
    module[1].bias.requires_grad_(False)
    net, weights, message = told_of(module)
    lr_scale = ast.literal_eval(message.partition("lr_scale=")[2])
    assert lr_scale == {"0.linear.weight": 0, "0.linear.bias": 0, "1.layer_norm.bias": 0}

    x, y = torch.randn(6, 3, dtype=torch.float64), torch.arange(6) % 2
    nn.functional.cross_entropy(module(x), y).backward()
    torch.optim.AdamW(module.parameters(), lr=0.1).step()
    settings = {"init": weights, "optimizer": oe.AdamW(0.1, lr_scale=lr_scale), "batch_size": 6, "dtype": "float64"}
    result = oe.train(net, oe.Dataset(x, y), np.arange(6), **settings)
    np.testing.assert_allclose(result.weights[0], parameters_to_vector(module.parameters()).detach(), rtol=1e-9)


def test_a_layer_under_no_grad_is_frozen_too():
    class Probe(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.body = nn.Linear(4, 2), nn.Linear(3, 4)

        def forward(self, x):
            with torch.no_grad():
                features = self.body(x).relu()
            return self.head(features)

    assert told_of(Probe())[2].endswith("lr_scale={'layers.0.weight': 0, 'layers.0.bias': 0}")


def test_a_tensor_that_would_be_frozen_in_part_is_named():
    class Attending(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(5, 4)
            self.q, self.k, self.v, self.out = (nn.Linear(4, 4, bias=False) for _ in range(4))

        def forward(self, tokens):
            x = self.table(tokens)
            return self.out(nn.functional.scaled_dot_product_attention(self.q(x), self.k(x), self.v(x)))

    module = Attending()
    module.k.requires_grad_(False)
    net, _, message = told_of(module, context=3)
    assert isinstance(net.layers[1], layers.Attention)
    assert "'1.attention.in_proj.weight' would be frozen only in part" in message
