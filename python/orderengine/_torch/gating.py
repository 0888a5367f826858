"""Reads activation(a) x b, where a and b are the halves of a layer's outputs or those of two parallel linear layers."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import nn
from .stand_in import Call, Refusal
from .values import Ledger, Part, Signal, indices_of


def read_product(gate: Part, gated: Part, place: str) -> Part | None:
    """None if it is some other product."""
    signal = gate.value
    if isinstance(signal, Signal) and isinstance(signal.layer, nn.Activation) and signal.parent:
        activated = _gate(signal.layer.name, Part(signal.parent, gate.indices), gated, place)
        if activated:
            return activated
    return _gate("identity", gate, gated, place)


def read_glu(call: Call, ledger: Ledger) -> Part:
    """`F.glu`, whose gate is the second half."""
    value, indices = ledger.part(call.input, call.place)
    gated, gate = (Part(value, half) for half in indices.chunk(2, call.argument(1, "dim", -1)))
    if not (product := _gate("sigmoid", gate, gated, call.place)):
        raise Refusal(f"{call.place} must read the halves of a Linear layer's outputs")
    return product


def _gate(name: str, gate: Part, gated: Part, place: str) -> Part | None:
    first, second = gate.value, gated.value
    if not (isinstance(first, Signal) and isinstance(second, Signal)) or gate.indices.ndim < 2:
        return None
    rows = gate.indices[..., 0] // first.width
    gate_columns, gated_columns = _columns(gate.indices, rows, first), _columns(gated.indices, rows, second)
    if gate_columns is None or gated_columns is None or (first is second and gate_columns.equal(gated_columns)):
        return None
    width = len(gate_columns)
    if first is second and torch.cat([gate_columns, gated_columns]).equal(torch.arange(first.width)):
        halves = first
    elif isinstance(first.layer, nn.Linear) and isinstance(second.layer, nn.Linear) and first.parent is second.parent:
        if first.layer.bias != second.layer.bias:
            raise Refusal(f"{place} multiplies {first.place} by {second.place}, but only one of them has a bias")
        pairs = zip(first.tensors, second.tensors, strict=True)
        tensors = [torch.cat([left[gate_columns], right[gated_columns]]) for left, right in pairs]
        assert first.parent
        joint = nn.Linear(first.layer.inputs, 2 * width, first.layer.bias)
        halves = first.parent.then(joint, first.place, tensors, 2 * width)
    else:
        return None
    return Part(halves.then(nn.Gated(name), place, width=width), indices_of(rows, width))


def _columns(indices: Tensor, rows: Tensor, signal: Signal) -> Tensor | None:
    """Those that each line along the last axis takes from its row, if all take the same."""
    columns = indices.flatten(0, -2)[0] % signal.width
    return columns if indices.equal(rows[..., None] * signal.width + columns) else None
