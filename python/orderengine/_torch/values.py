"""What a module's tensors hold, in the terms of layers.

A *value* is a result that means something to a network, such as a layer's outputs. Each of its numbers has an integer
name, a *cell*, and each tensor of a run is shadowed by the tensor of its cells. An operation that only moves numbers
(`view`, `transpose`, `split`, `cat`, indexing) is done to the cells too. So a layer sees exactly which numbers reach it
in which order, however the module shuffled them on the way.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .. import nn
from .stand_in import Refusal

# A constant that a module keeps in float32, such as the root of a head's size, is this near the true one.
ROUNDING = 1e-6
_INDEX_BITS = 40  # a cell is its value's number above these, and its index in that value below


class Value:
    def refusal(self, place: str) -> Refusal:
        """For an operation that can't read this."""
        return Refusal(f"it has no place for {place}")


class Weights(Value):
    """All of the module's parameters, end to end. It is value 0, so a cell is an index."""


class Tokens(Value):
    """The input, if it is token ids."""

    def refusal(self, place: str) -> Refusal:
        return Refusal(f"{place} reads the token ids, as a padding mask does, but only an Embedding can")


@dataclass(eq=False)
class Rows(Value):
    """Its cells are in the order (example, position, column)."""

    width: int
    positions: int  # 0 if it is no sequence
    place: str
    # If it is a function of each row of earlier signals, nearest first: what it makes of `formulas.probe`.
    curves: dict[Signal, Tensor] = field(default_factory=dict, kw_only=True)


@dataclass(eq=False)
class Signal(Rows):
    """What `layer` makes of `parent`, or with neither, the input's features."""

    parent: Signal | None = None
    layer: nn.Layer | None = None
    tensors: Sequence[Tensor] = ()  # the cells of the layer's weights

    def then(self, layer: nn.Layer, place: str, tensors: Sequence[Tensor] = (), width: int | None = None) -> Signal:
        return Signal(width or self.width, self.positions, place, self, layer, tensors)

    def lineage(self) -> Iterator[Signal]:
        """Itself, and back to the first."""
        signal: Signal | None = self
        while signal:
            yield signal
            signal = signal.parent


class Part(NamedTuple):
    """Numbers of one value, as a tensor holds them."""

    value: Value
    indices: Tensor

    def signal(self, place: str) -> Signal:
        if not isinstance(self.value, Signal):
            raise self.value.refusal(place)
        return self.value

    def whole_rows(self, place: str) -> Tensor:
        """The row that each line along the last axis is."""
        if not isinstance(self.value, Rows):
            raise self.value.refusal(place)
        width = self.value.width
        if self.indices.shape[-1:] == (width,):
            rows = self.indices[..., 0] // width
            if torch.equal(self.indices, indices_of(rows, width)):
                return rows
        raise Refusal(f"{place} must read the {width} outputs of {self.value.place} whole and in order")


def indices_of(rows: Tensor, width: int) -> Tensor:
    return rows[..., None] * width + torch.arange(width)


def in_order(shape: Sequence[int]) -> Tensor:
    return torch.arange(torch.Size(shape).numel()).reshape(tuple(shape))


def is_in_order(indices: Tensor) -> bool:
    return torch.equal(indices, in_order(indices.shape))


class Ledger:
    """The cells of every tensor that depends on the input or the weights. Any other tensor is a constant."""

    def __init__(self) -> None:
        self._values: list[Value] = [Weights()]
        # A refusal counts only if it reaches the output: a module may compute what it likes on the side.
        self.entries = WeakIdKeyDictionary()  # a tensor's cells, or the Refusal of what made it

    def name(self, part: Part) -> Tensor:
        if part.value not in self._values:
            self._values.append(part.value)
        return part.indices + (self._values.index(part.value) << _INDEX_BITS)

    def follows(self, argument: object) -> bool:
        return isinstance(argument, Tensor) and argument in self.entries

    def cells(self, tensor: object, place: str) -> Tensor:
        if not self.follows(tensor):
            raise Refusal(f"{place} needs a Parameter or a layer's outputs in place of a fixed tensor")
        entry: Tensor | Refusal = self.entries[tensor]
        if isinstance(entry, Refusal):
            raise entry
        return entry

    def values_in(self, cells: Tensor) -> list[Value]:
        first, last = (int(cell) >> _INDEX_BITS for cell in cells.aminmax()) if cells.numel() else (0, -1)
        numbers = [first] if first == last else (cells >> _INDEX_BITS).unique().tolist()
        return [self._values[number] for number in numbers]

    def part_of(self, cells: Tensor, place: str) -> Part:
        values = self.values_in(cells)
        if len(values) != 1:
            others = [value for value in values if isinstance(value, Rows) and not isinstance(value, Signal)]
            raise others[0].refusal(place) if others else Refusal(f"{place} reads several branches joined together")
        return Part(values[0], cells & ((1 << _INDEX_BITS) - 1))

    def part(self, tensor: object, place: str) -> Part:
        return self.part_of(self.cells(tensor, place), place)

    def weights(self, tensor: object, place: str) -> Tensor:
        value, indices = self.part(tensor, place)
        if not isinstance(value, Weights):
            raise Refusal(f"{place} needs a Parameter in place of a computed tensor")
        return indices
