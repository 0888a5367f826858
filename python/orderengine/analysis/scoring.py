"""Which of a network's outputs a data set scores. A loss is the mean over those, and not always over the examples."""

from __future__ import annotations

import numpy as np

from .._convert import Array
from .._data import Dataset
from .._network import AnyNetwork, checked_network

_EXAMPLES_AT_ONCE = 1 << 16  # since windows of labels may be far smaller than a matrix of their shape


def require_scored(net: AnyNetwork, data: Dataset, name: str) -> None:
    if not scored_counts(net, data).any():
        raise ValueError(f"every label of {name} is -1, but a loss needs at least one scored position")


def scored_positions(net: AnyNetwork, data: Dataset, examples: slice = slice(None)) -> Array:
    """`(examples, positions)` booleans, as the engine reads `y`. Outputs that are no sequence have one position."""
    shape, count = checked_network(net)._shape, len(range(len(data))[examples])
    if not shape.outputs_sequence:
        return np.broadcast_to(True, (count, 1))
    y, context = data.y, data.x.shape[1]
    takes_labels = shape.outputs > 1 and net.loss != "binary_cross_entropy"
    are_last_targets = y.dtype.kind == "f" and y.shape[1:] == (shape.outputs,)
    if takes_labels and y.shape[1:] == (context,) and not are_last_targets:
        return y[examples] >= 0
    first = 0 if y.shape[1:] == (context * shape.outputs,) else context - 1
    return np.broadcast_to(np.arange(context) >= first, (count, context))


def scored_counts(net: AnyNetwork, data: Dataset) -> Array:
    """`(n,)`: each example's scored positions, which are its weight in a step's loss."""
    pieces = (slice(first, first + _EXAMPLES_AT_ONCE) for first in range(0, len(data), _EXAMPLES_AT_ONCE))
    return np.concatenate([scored_positions(net, data, piece).sum(axis=1) for piece in pieces])


def scored_slots(slots: Array, counts: Array) -> Array:
    """An order's slots, with -1 also where the example has nothing to score."""
    return np.where(counts[slots] > 0, slots, -1)
