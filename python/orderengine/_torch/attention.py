"""Reads attention in its stages: scores, their scale and mask, softmax, dropout, the mixing, the output's matrix."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .. import nn
from .formulas import Formula
from .stand_in import Call, Refusal
from .values import ROUNDING, Ledger, Part, Signal, Value, in_order, indices_of, is_in_order

_HIDING = -1e4  # a score this low gets a probability of 0, as minus infinity does


@dataclass(eq=False)
class Projection:
    """Queries, keys or values: a matrix (position, column) for each of several groups, each one head of one example."""

    linear: Signal
    examples: Tensor  # (groups,)
    columns: Tensor  # (groups, head size), among the linear layer's outputs
    scale: float


@dataclass(eq=False)
class Scores(Value):
    """Its cells are in the order (group, query, key)."""

    queries: Projection
    keys: Projection
    scale: float
    hidden: Tensor | None = None
    is_softmaxed: bool = False
    dropout: float = 0

    def refusal(self, place: str) -> Refusal:
        return Refusal(f"it has no place for {place} on attention's scores")


@dataclass(eq=False)
class Heads(Value):
    """The mixed values. Its cells are in the order (group, position, column)."""

    projections: tuple[Projection, Projection, Projection]
    causal: bool
    dropout: float

    def refusal(self, place: str) -> Refusal:
        return Refusal(f"{place} reads attention's heads, which must go straight to a Linear layer")


def read_fused(call: Call, ledger: Ledger) -> Part:
    """`scaled_dot_product_attention`."""
    place = call.place
    query, key, value = (
        ledger.part(call.argument(index, name), place) for index, name in enumerate(("query", "key", "value"))
    )
    scores, indices = multiply(query, Part(key.value, key.indices.mT), place)
    assert isinstance(scores, Scores)
    scale = call.kwargs.get("scale")
    scores.scale *= query.indices.shape[-1] ** -0.5 if scale is None else scale
    if (mask := call.argument(3, "attn_mask")) is not None:
        mask = _constant(mask, ledger, place)
        scores = _hide(scores, ~mask if mask.dtype == torch.bool else _hidden_by_adding(mask, place))
    if call.argument(5, "is_causal"):
        scores = _hide(scores, _later(indices.shape[-1]))
    scores = replace(scores, is_softmaxed=True, dropout=call.argument(4, "dropout_p", 0))
    return multiply(Part(scores, indices), value, place)


def multiply(left: Part, right: Part, place: str) -> Part:
    """Queries by transposed keys, or probabilities by values."""
    if min(left.indices.ndim, right.indices.ndim) < 2 or left.indices.shape[:-2] != right.indices.shape[:-2]:
        raise Refusal(f"{place} must have a query, a key and a value for each head")
    indices = in_order((*left.indices.shape[:-1], right.indices.shape[-1]))
    if not isinstance(left.value, Scores):
        queries, keys = _projection(left, place), _projection(Part(right.value, right.indices.mT), place)
        return Part(Scores(queries, keys, queries.scale * keys.scale), indices)

    scores, values = _whole_scores(left, place), _projection(right, place)
    projections = scores.queries, scores.keys, values
    size = values.columns.shape[1]
    if not scores.is_softmaxed or values.scale != 1:
        raise Refusal(f"{place} must mix the values by the softmax of the scores")
    if any(p.linear.parent is not values.linear.parent or not p.examples.equal(values.examples) for p in projections):
        raise Refusal(f"{place} is not self-attention: its queries, keys and values come from different inputs")
    if scores.queries.columns.shape[1] != size:
        raise Refusal(f"{place} has keys and values of different sizes")
    if not math.isclose(scores.scale, size**-0.5, rel_tol=ROUNDING):
        raise Refusal(
            f"{place} follows scores scaled by {scores.scale:.4g}, not by 1/sqrt({size}) for its heads of {size}; with "
            "the difference in the weights it would train differently"
        )
    later = _later(values.linear.positions)
    causal = scores.hidden is not None and bool((scores.hidden == later).all())
    if scores.hidden is not None and not causal and scores.hidden.any():
        raise Refusal(f"{place} follows a mask that is not the causal one")
    return Part(Heads(projections, causal, scores.dropout), indices)


def read_on_scores(call: Call, ledger: Ledger, operand: Tensor) -> Part:
    """An operation between the two products."""
    place, part = call.place, ledger.part(operand, call.place)
    scores, is_first = _whole_scores(part, place), operand is call.input
    other = call.argument(1, "other") if is_first else call.input
    if call.result.shape != operand.shape or "alpha" in call.kwargs or "rounding_mode" in call.kwargs:
        raise scores.refusal(place)
    match call.name, scores.is_softmaxed:
        case "dropout", True if not scores.dropout:
            scores = replace(scores, dropout=call.dropout)
        case "softmax", False if call.argument(1, "dim") in (-1, operand.ndim - 1):
            scores = replace(scores, is_softmaxed=True)
        case "mul" | "rmul", False:
            scores = replace(scores, scale=scores.scale * _factor(other, ledger, place))
        case "div" | "truediv", False if is_first:
            scores = replace(scores, scale=scores.scale / _factor(other, ledger, place))
        case "add", False:
            scores = add_mask(scores, other, ledger, place)
        case "masked_fill", False if is_first and _hides(call.argument(2, "value"), ledger, place):
            scores = _hide(scores, _constant(call.argument(1, "mask"), ledger, place))
        case "where", False if len(call.args) == 3 and not is_first:
            condition, if_true, if_false = call.args
            if not _hides(if_false if operand is if_true else if_true, ledger, place):
                raise scores.refusal(place)
            scores = _hide(scores, _constant(condition, ledger, place) ^ (operand is if_true))
        case _:
            raise scores.refusal(place)
    return Part(scores, part.indices)


def add_mask(scores: Scores, mask: object, ledger: Ledger, place: str) -> Scores:
    return _hide(scores, _hidden_by_adding(_constant(mask, ledger, place), place))


def project(cells: Tensor, tensors: list[Tensor], ledger: Ledger, place: str) -> Part:
    """The layer that ends in the linear layer with these weights, which reads the heads side by side."""
    first = ledger.values_in(cells)[0]
    assert isinstance(first, Heads)
    source, size = first.projections[0].linear.parent, first.projections[0].columns.shape[1]
    assert source
    dim, context = source.width, source.positions
    if tensors[0].shape != (dim, dim) or dim % size:
        raise Refusal(f"{place} ends an attention, so its heads together and its outputs must be {dim} wide")

    rows: list[Tensor] = []
    joint: list[list[list[Tensor]]] = [[], [], []]  # for q, k and v, each head's matrix and bias
    for head in cells.split(size, -1):
        heads, indices = ledger.part_of(head, place)
        lines = indices[..., 0] // size
        if not isinstance(heads, Heads) or not indices.equal(indices_of(lines, size)):
            raise Refusal(f"{place} must read each position's heads side by side")
        query = heads.projections[0]
        settings = query.linear.parent, query.columns.shape[1], heads.causal, heads.dropout
        if settings != (source, size, first.causal, first.dropout):
            raise Refusal(f"{place} reads heads that differ in their inputs, size, mask or dropout")
        groups = lines // context
        rows.append(query.examples[groups] * context + lines % context)
        for weights, projection in zip(joint, heads.projections, strict=True):
            columns = projection.columns[groups.flatten()]
            if not rows[-1].equal(rows[0]) or not (columns == columns[0]).all():
                raise Refusal(f"{place} must read each position's heads side by side")
            weights.append([tensor[columns[0]] for tensor in projection.linear.tensors])
    in_turn = [head for weights in joint for head in weights]
    biases = {len(head) == 2 for head in in_turn}
    has_bias = len(tensors) == 2
    if biases not in ({has_bias}, {False}):
        raise Refusal(
            f"{place} ends an attention with biases on only some of its queries, keys, values and outputs; Attention "
            "has all, none or the output's alone, and with zeros for the rest it would train differently"
        )
    layer = nn.Attention(dim, dim // size, first.causal, has_bias, first.dropout, qkv_bias=biases == {has_bias})
    joined = [torch.cat(pieces) for pieces in zip(*in_turn, strict=True)]
    return Part(source.then(layer, place, joined + tensors), indices_of(rows[0], dim))


def _projection(part: Part, place: str) -> Projection:
    scaling = part.value.scaling() if isinstance(part.value, Formula) else None
    linear, scale = scaling or (part.signal(place), 1.0)
    if not isinstance(linear.layer, nn.Linear):
        raise Refusal(f"{place} takes queries, keys or values from {linear.place}, not from a Linear layer")
    indices = part.indices.reshape(-1, *part.indices.shape[-2:])
    context, width = linear.positions, linear.width
    if indices.shape[1] == context:
        examples, columns = indices[:, 0, 0] // (context * width), indices[:, 0] % width
        if indices.equal(indices_of(examples, context)[..., None] * width + columns[:, None]):
            return Projection(linear, examples, columns, scale)
    raise Refusal(
        f"{place} must attend over all positions of one example, from an input of token ids (examples, context); "
        "is batch_first right?"
    )


def _whole_scores(part: Part, place: str) -> Scores:
    scores = part.value
    assert isinstance(scores, Scores)
    context, groups = scores.queries.linear.positions, len(scores.queries.examples)
    is_whole = part.indices.shape[-2:] == (context, context) and part.indices.numel() == groups * context**2
    if not is_whole or not is_in_order(part.indices):
        raise Refusal(f"{place} must read attention's scores whole, with a line for each query")
    return scores


def _later(context: int) -> Tensor:
    return torch.ones(context, context, dtype=torch.bool).triu(1)


def _hide(scores: Scores, hidden: Tensor) -> Scores:
    return replace(scores, hidden=hidden.clone() if scores.hidden is None else scores.hidden | hidden)


def _constant(argument: object, ledger: Ledger, place: str) -> Tensor:
    if ledger.follows(argument):
        raise Refusal(f"{place} has a mask, bias or scale that is learned or depends on the input")
    return argument if isinstance(argument, Tensor) else torch.tensor(argument, dtype=torch.float64)


def _factor(argument: object, ledger: Ledger, place: str) -> float:
    factor = _constant(argument, ledger, place)
    if factor.numel() != 1 or not factor > 0:
        raise Refusal(f"{place} must scale attention's scores by one positive number")
    return float(factor)


def _hides(fill: object, ledger: Ledger, place: str) -> bool:
    return bool((_constant(fill, ledger, place) <= _HIDING).all())


def _hidden_by_adding(mask: Tensor, place: str) -> Tensor:
    hidden = mask <= _HIDING
    if not (hidden | (mask == 0)).all():
        raise Refusal(f"{place} adds a bias to attention's scores, where a mask would add 0 or minus infinity")
    return hidden
