"""Dropout in experiments that are made of many calls of `train`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .. import nn
from .._convert import Array
from .._layered import Network
from .._network import AnyNetwork

_SEED_STRIDE = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: its multiples stay far from one another


def further_seeds(seeds: Array, numbers: ArrayLike) -> Array:
    """Seeds for other masks, of which number 0 is the seed itself.

    A mask depends on the run's count of steps, so under one seed a fresh optimizer would meet the same masks again.
    """
    return np.asarray(seeds + np.atleast_1d(numbers).astype(np.uint64) * _SEED_STRIDE)


def without_dropout(net: AnyNetwork) -> AnyNetwork:
    """A network of the same weights, in which `train` sees what `gradient` does."""
    if not isinstance(net, Network) or not net._shape.has_dropout:
        return net
    return Network(map(_switched_off, net.layers), loss=net.loss)


def _switched_off(layer: nn.Layer) -> nn.Layer:
    if isinstance(layer, nn.Residual):
        return nn.Residual(map(_switched_off, layer.layers))
    if isinstance(layer, nn.Attention):
        return replace(layer, dropout=0)
    return nn.Dropout(0) if isinstance(layer, nn.Dropout) else layer
