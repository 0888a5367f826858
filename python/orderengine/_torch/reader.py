"""Turns the operations of one run of a module into layers."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from .. import nn
from . import attention, formulas, gating
from .stand_in import CASTS, Call, Refusal, tensors_in
from .values import Ledger, Part, Signal, Tokens, Weights, in_order, indices_of, is_in_order

_RESHAPES = {"view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"}
_RESHAPES |= {"contiguous", "clone"}
_SELECTIONS = {"getitem", "select", "narrow", "index_select", "split", "tensor_split", "chunk", "unbind"}
_MOVES = {"transpose", "swapaxes", "permute", "movedim", "t", "T", "mT", "expand", "expand_as", "repeat"}
_MOVES |= {"repeat_interleave"} | _SELECTIONS
_JOINS = {"cat", "concat", "concatenate", "stack"}
# These take only a shape or a type from the tensor that they are given, or from the second.
_FACTORIES = {f"{kind}_like" for kind in ("zeros", "ones", "full", "empty")}
_FACTORIES |= {f"new_{kind}" for kind in ("zeros", "ones", "full", "empty", "tensor")}
_IMITATIONS = {"to", "type_as", "view_as", "reshape_as", "expand_as"}
# Through these, numbers reach Python, where nothing follows them.
_ESCAPES = {"bool", "int", "float", "index", "item", "tolist", "numpy", "array", "equal", "allclose", "contains"}
_ESCAPES |= {"is_nonzero"}


class Reader:
    """Observes a run on `x`. Afterwards `ledger` tells what the output is."""

    def __init__(self, x: Tensor, parameters: Iterable[Tensor]) -> None:
        self.ledger = Ledger()
        self.escape: Refusal | None = None
        self.has_selected = False
        self._examples = len(x)
        self._input_shape = x.shape
        self._norms: list[Signal] = []
        start = 0
        for parameter in parameters:
            self.ledger.entries[parameter] = start + in_order(parameter.shape)
            start += parameter.numel()
        first = Signal(x.shape[1], 0, "the input") if x.is_floating_point() else Tokens()
        self.ledger.entries[x] = self.ledger.name(Part(first, in_order(x.shape)))

    def __call__(self, call: Call) -> None:
        arguments = call.input if call.name in _IMITATIONS else [*call.args, *call.kwargs.values()]
        operands = list(filter(self.ledger.follows, tensors_in(arguments)))
        if not operands or call.name in _FACTORIES:
            return
        results = list(tensors_in(call.input if call.name == "setitem" else call.result))
        if not results:
            if call.name in _ESCAPES:
                self.escape = self.escape or Refusal(f"{call.place} lets the code depend on the data or the weights")
            return
        try:
            with torch.no_grad():
                entries: list[Tensor] | list[Refusal] = self._read(call, operands)
        except Refusal as refusal:
            entries = [refusal.with_traceback(None)] * len(results)
        for result, entry in zip(results, entries, strict=True):
            self.ledger.entries[result] = entry

    def _read(self, call: Call, operands: list[Tensor]) -> list[Tensor]:
        ledger, name = self.ledger, call.name
        cells = [ledger.cells(operand, call.place) for operand in operands]
        is_kept = (name in CASTS and call.result.dtype == call.input.dtype) or (name == "dropout" and not call.dropout)
        if name in _RESHAPES or is_kept:
            return [self._flattened(cells[0].reshape(call.result.shape), call.place)]
        if name in _MOVES and len(operands) == 1 and operands[0] is call.input:
            self.has_selected |= name in _SELECTIONS
            return list(tensors_in(call.replace(0, "input", cells[0][...]).run()))
        if name in _JOINS:
            joined = call.replace(0, "tensors", [ledger.cells(piece, call.place) for piece in call.input]).run()
            return [self._flattened(joined, call.place)]
        if name in _LAYERS:
            return [ledger.name(_LAYERS[name](self, call))]
        parts = [ledger.part_of(each, call.place) for each in cells]
        for operand, part in zip(operands, parts, strict=True):
            if isinstance(part.value, attention.Scores):
                return [ledger.name(attention.read_on_scores(call, ledger, operand))]
        return [ledger.name(self._read_arithmetic(call, parts)).expand(call.result.shape)]

    def _read_arithmetic(self, call: Call, parts: list[Part]) -> Part:
        if call.name == "dropout":
            return Part(parts[0].signal(call.place).then(nn.Dropout(call.dropout), call.place), parts[0].indices)
        if call.name in ("add", "mul") and len(parts) == 2 and "alpha" not in call.kwargs:
            left, right = (Part(part.value, part.indices.expand(call.result.shape)) for part in parts)
            read = self._read_sum if call.name == "add" else self._read_product
            if layer := read(left, right, call.place) or read(right, left, call.place):
                return layer
        if call.name in formulas.ARITHMETIC | formulas.STATISTICS:
            return formulas.read_arithmetic(call, self.ledger)
        advice = "; at the end leave it out, as losses take logits" if call.name.endswith("softmax") else ""
        if "complex" in call.name:
            advice = ", nor for rotary positions; a learned table of positions is the kind that it has"
        unfinished = [part.value for part in parts if isinstance(part.value, (formulas.Formula, Tokens))]
        raise unfinished[0].refusal(call.place) if unfinished else Refusal(f"it has no place for {call.place}{advice}")

    def _read_sum(self, left: Part, right: Part, place: str) -> Part | None:
        if isinstance(right.value, Weights) and not isinstance(left.value, Weights):
            return Part(self._add_weights(left, right.indices, place), left.indices)
        skip, end = left.value, right.value
        if not (isinstance(skip, Signal) and isinstance(end, Signal) and left.indices.equal(right.indices)):
            return None
        lineage = list(end.lineage())
        if skip not in lineage[1:] or (skip.width, skip.positions) != (end.width, end.positions):
            return None
        branch = lineage[: lineage.index(skip)][::-1]
        layer = nn.Residual([signal.layer for signal in branch if signal.layer])
        return Part(skip.then(layer, place, [tensor for signal in branch for tensor in signal.tensors]), left.indices)

    def _add_weights(self, part: Part, weights: Tensor, place: str) -> Signal:
        signal = part.signal(place)
        layer, width, context = signal.layer, signal.width, signal.positions
        lacks_bias = isinstance(layer, (nn.Linear, nn.LayerNorm, nn.TiedHead)) and not layer.bias
        if lacks_bias and (bias := _pattern(weights, part.indices, width)) is not None:
            assert signal.parent
            assert isinstance(layer, (nn.Linear, nn.LayerNorm, nn.TiedHead))
            return signal.parent.then(dataclasses.replace(layer, bias=True), place, [*signal.tensors, bias], width)
        if context and (table := _pattern(weights, part.indices, context * width)) is not None:
            return signal.then(nn.Positions(context, width), place, [table])
        raise Refusal(f"{place} adds weights that are neither a layer's bias nor a vector for each position")

    def _read_product(self, left: Part, right: Part, place: str) -> Part | None:
        if isinstance(left.value, formulas.Formula) and isinstance(right.value, Weights):
            norm, scale = left.value.norm(), _pattern(right.indices, left.indices, left.value.width)
            if not norm or scale is None:
                raise left.value.refusal(place)
            return Part(self._normed(*norm, [scale], place), left.indices)
        return gating.read_product(left, right, place)

    def _read_norm(self, call: Call) -> Part:
        place, is_rms = call.place, call.name == "rms_norm"
        part = self.ledger.part(call.input, place)
        signal = part.signal(place)
        part.whole_rows(place)
        given = [call.argument(2, "weight"), None if is_rms else call.argument(3, "bias")]
        if given[0] is None:
            raise Refusal(f"{place} has no learned scale, and with one it would train differently")
        if given[0].ndim != 1:
            raise Refusal(f"{place} must normalise the last axis alone")
        tensors = [self.ledger.weights(tensor, place) for tensor in given if tensor is not None]
        layer = (
            nn.RMSNorm(signal.width, call.argument(3, "eps"))
            if is_rms
            else nn.LayerNorm(signal.width, call.argument(4, "eps", 1e-5), len(tensors) == 2)
        )
        return Part(self._normed(signal, layer, tensors, place), part.indices)

    def _normed(self, signal: Signal, layer: nn.Layer, tensors: list[Tensor], place: str) -> Signal:
        """A norm that is called for each of q, k and v is one layer."""
        for norm in self._norms:
            if (norm.parent, norm.layer) == (signal, layer) and all(map(torch.equal, norm.tensors, tensors)):
                return norm
        self._norms.append(signal.then(layer, place, tensors))
        return self._norms[-1]

    def _flattened(self, cells: Tensor, place: str) -> Tensor:
        """Adds `Flatten` if each example's sequence has become one row."""
        values = self.ledger.values_in(cells)
        signal = values[0] if len(values) == 1 else None
        if not isinstance(signal, Signal) or signal.positions < 2:
            return cells
        width, indices = signal.positions * signal.width, self.ledger.part_of(cells, place).indices
        is_flat = cells.shape[-1:] == (width,) and cells.numel() == self._examples * width and is_in_order(indices)
        if not is_flat or (signal.width == 1 and cells.ndim > 2):
            return cells
        return self.ledger.name(Part(Signal(width, 0, place, signal, nn.Flatten()), indices))

    def _read_embedding(self, call: Call) -> Part:
        for index, option in ((2, "padding_idx"), (3, "max_norm"), (5, "scale_grad_by_freq")):
            if (given := call.argument(index, option)) is not None and given is not False:
                raise Refusal(
                    f"{call.place} sets {option}, which no table here has; leave it out, and train without it"
                )
        table = self.ledger.weights(call.argument(1, "weight"), call.place)
        if not self.ledger.follows(call.input):
            return self.ledger.part_of(table[call.input], call.place)
        return self._look_up(table, call.input, call.place)

    def _read_indexing(self, call: Call) -> Part:
        is_table = self.ledger.follows(call.input) and self.ledger.follows(call.args[1]) and call.input.ndim == 2
        if not is_table:
            raise Refusal(f"it has no place for {call.place}, whose index depends on the input")
        return self._look_up(self.ledger.weights(call.input, call.place), call.args[1], call.place)

    def _look_up(self, table: Tensor, ids: Tensor, place: str) -> Part:
        tokens, rows = self.ledger.part(ids, place)
        if not isinstance(tokens, Tokens):
            raise tokens.refusal(place)
        vocabulary, dim = table.shape
        signal = Signal(dim, self._input_shape[1], place, None, nn.Embedding(vocabulary, dim), [table])
        return Part(signal, indices_of(rows, dim))

    def _read_linear(self, call: Call) -> Part:
        matrix = self.ledger.weights(call.argument(1, "weight"), call.place)
        return self._linear(self.ledger.cells(call.input, call.place), matrix, call.argument(2, "bias"), call.place)

    def _linear(self, cells: Tensor, matrix: Tensor, bias: Tensor | None, place: str) -> Part:
        tensors = [matrix] if bias is None else [matrix, self.ledger.weights(bias, place)]
        if matrix.ndim != 2 or (bias is not None and bias.shape != matrix.shape[:1]):
            raise Refusal(f"{place} must have one matrix, and one bias for each output or none")
        if any(isinstance(value, attention.Heads) for value in self.ledger.values_in(cells)[:1]):
            return attention.project(cells, tensors, self.ledger, place)
        part, (outputs, inputs) = self.ledger.part_of(cells, place), matrix.shape
        signal = part.signal(place)
        *_, first = signal.lineage()
        if isinstance(first.layer, nn.Embedding) and first.tensors[0].equal(matrix):
            result = signal.then(nn.TiedHead(bias is not None), place, tensors[1:], outputs)
        else:
            result = signal.then(nn.Linear(inputs, outputs, bias is not None), place, tensors, outputs)
        return Part(result, indices_of(part.whole_rows(place), outputs))

    def _multiply(self, left: Tensor, right: Tensor, added: Tensor | None, place: str) -> Part:
        """The matrix product of these cells, and a bias or a mask."""
        factor = self.ledger.part_of(right, place)
        if isinstance(factor.value, Weights):
            return self._linear(left, factor.indices.transpose(0, -1), added, place)
        product = attention.multiply(self.ledger.part_of(left, place), factor, place)
        if added is None:
            return product
        if not isinstance(product.value, attention.Scores):
            raise product.value.refusal(place)
        return Part(attention.add_mask(product.value, added, self.ledger, place), product.indices)

    def _read_matmul(self, call: Call) -> Part:
        *added, left, right = tensors_in([*call.args, *call.kwargs.values()])
        if call.kwargs.get("alpha", 1) != 1 or call.kwargs.get("beta", 1) != 1:
            raise Refusal(f"{call.place} sets alpha or beta")
        cells = self.ledger.cells(left, call.place), self.ledger.cells(right, call.place)
        return self._multiply(*cells, added[0] if added else None, call.place)

    def _read_einsum(self, call: Call) -> Part:
        """One that is a matrix product but for the order of its axes."""
        inputs, _, result = str(call.args[0]).replace(" ", "").partition("->")
        left, _, right = inputs.partition(",")
        groups = "".join(axis for axis in result if axis in left and axis in right)
        rows, columns = ("".join(axis for axis in result if axis not in other) for other in (right, left))
        summed = "".join(axis for axis in left if axis not in result)
        orders = [(left, groups + rows + summed), (right, groups + summed + columns)]
        is_product = all(given.isalpha() and sorted(given) == sorted(set(order)) for given, order in orders)
        if not is_product or len(summed) != 1 or len(columns) != 1 or (groups and len(rows) != 1):
            raise Refusal(f"it has no place for {call.place}, which is no plain matrix product")
        first, second = (
            self.ledger.cells(tensor, call.place).permute(*map(given.index, order))
            for tensor, (given, order) in zip(tensors_in(call.args), orders, strict=True)
        )
        value, indices = self._multiply(first, second, None, call.place)
        return Part(value, indices.permute(*map((groups + rows + columns).index, result)))


def _pattern(weights: Tensor, indices: Tensor, period: int) -> Tensor | None:
    """The `period` weights that meet every stretch of that many numbers of a signal, if all stretches meet the same."""
    pattern = torch.full((period,), -1)
    pattern[indices % period] = weights
    return pattern if pattern.min() >= 0 and pattern[indices % period].equal(weights) else None


_LAYERS: dict[str, Callable[[Reader, Call], Part]] = {
    "linear": Reader._read_linear,
    "embedding": Reader._read_embedding,
    "getitem": Reader._read_indexing,
    "layer_norm": Reader._read_norm,
    "rms_norm": Reader._read_norm,
    "einsum": Reader._read_einsum,
    "glu": lambda reader, call: gating.read_glu(call, reader.ledger),
    "scaled_dot_product_attention": lambda reader, call: attention.read_fused(call, reader.ledger),
} | dict.fromkeys(("matmul", "mm", "bmm", "addmm", "baddbmm"), Reader._read_matmul)
