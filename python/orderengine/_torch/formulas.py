"""Recognises activations and norms by what they compute, so that one written out by hand counts as the stock one.

Each arithmetic operation on a signal is also done to a probe: rows of numbers of many sizes. The result is its *curve*.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import nn
from .modules import ACTIVATIONS
from .stand_in import Call, Refusal, tensors_in
from .values import ROUNDING, Ledger, Part, Rows, Signal

# None of these has a bend away from 0, as `clamp` has, which could lie beyond the probe.
ARITHMETIC = {"add", "radd", "sub", "rsub", "mul", "rmul", "div", "truediv", "rdiv", "rtruediv", "neg", "pow", "square"}
ARITHMETIC |= {"sqrt", "rsqrt", "exp", "erf", "tanh", "sigmoid", "relu", "leaky_relu", "gelu", "silu"}
STATISTICS = {"mean", "var"}


@dataclass(eq=False)
class Formula(Rows):
    """A function of a signal that is no layer, but may be a step towards one."""

    def refusal(self, place: str) -> Refusal:
        if (scaling := self.scaling()) and not scaling[0].layer:
            return Refusal(f"{self.place} scales the input by {scaling[1]:.4g}; scale the data instead")
        if scaling:
            return Refusal(
                f"{self.place} scales the outputs of {scaling[0].place} by {scaling[1]:.4g}; no layer does, and with "
                "that factor in the weights it would train differently"
            )
        return super().refusal(self.place)

    def scaling(self) -> tuple[Signal, float] | None:
        """The signal and the factor, if it is their product."""
        for signal, curve in self.curves.items():
            factor = float(curve[-1, 0] / probe(signal.width)[-1, 0])
            if _agree(curve, factor * probe(signal.width)):
                return signal, factor
        return None

    def norm(self) -> tuple[Signal, nn.Layer] | None:
        """The signal and the norm, if it is that before its learned scale."""
        for signal, curve in self.curves.items():
            x = probe(signal.width)
            for is_centred in (False, True):
                rows = x - x.mean(1, keepdim=True) if is_centred else x
                squares = rows.square().mean(1, keepdim=True)
                eps = float(f"{float(squares[0] / curve[0].square().mean() - squares[0]):.12g}")
                if _agree(curve, rows / (squares + eps).sqrt()):
                    return signal, nn.LayerNorm(self.width, eps, False) if is_centred else nn.RMSNorm(self.width, eps)
        return None


@functools.lru_cache(maxsize=8)
def probe(width: int) -> Tensor:
    """Its first row is so small that a norm's `eps` can be read from it."""
    sizes = torch.cat([torch.tensor([-8.0]), torch.linspace(-3, 4, 31)]).double()
    generator = torch.Generator().manual_seed(0)
    return 10 ** sizes[:, None] * torch.randn(len(sizes), width, generator=generator, dtype=torch.float64)


def read_arithmetic(call: Call, ledger: Ledger) -> Part:
    tensors = list(tensors_in([*call.args, *call.kwargs.values()]))
    parts = {id(tensor): ledger.part(tensor, call.place) for tensor in tensors if ledger.follows(tensor)}
    operands = {key: _rows(part, call) for key, part in parts.items()}
    if any(tensor.numel() > 1 for tensor in tensors if id(tensor) not in parts):
        raise _first_refusal(call, operands) or Refusal(
            f"{call.place} brings in a fixed tensor, as sinusoidal and rotary positions do; no layer holds one, and as "
            "weights it would be trained. A table that is added can be a Parameter with requires_grad=False instead"
        )
    widest = max(parts, key=lambda key: operands[key].width)
    width, indices = operands[widest].width, parts[widest].indices
    if call.name in STATISTICS:
        call, indices = _along_rows(call, parts[widest]), parts[widest].whole_rows(call.place)
    elif not all(_line_up(part.indices, operands[key].width, indices, width) for key, part in parts.items()):
        raise _branches(call, operands)

    known = {key: _curves(value) for key, value in operands.items()}
    curves = {
        signal: _run_on(call, {key: each[signal] for key, each in known.items()})
        for signal in known[widest]
        if all(signal in each for each in known.values())
    }
    if not curves:
        raise _branches(call, operands)
    formula = Formula(next(iter(curves.values())).shape[1], operands[widest].positions, call.place, curves=curves)
    return Part(_activation(formula) or formula, indices if call.name not in STATISTICS else indices[..., None])


def _rows(part: Part, call: Call) -> Rows:
    if not isinstance(part.value, Rows):
        raise part.value.refusal(call.place)
    return part.value


def _curves(value: Rows) -> dict[Signal, Tensor]:
    return ({value: probe(value.width)} if isinstance(value, Signal) else {}) | value.curves


def _line_up(indices: Tensor, width: int, widest_indices: Tensor, widest: int) -> bool:
    """Whether each number meets the same number of another value, or a statistic meets its row."""
    return bool((indices == (widest_indices if width == widest else widest_indices // widest)).all())


def _along_rows(call: Call, part: Part) -> Call:
    axes = call.argument(1, "dim")
    axes = list(axes) if isinstance(axes, (tuple, list)) else [axes]
    if axes not in ([-1], [part.indices.ndim - 1]) or call.result.ndim != part.indices.ndim:
        raise Refusal(f"it has no place for {call.place}, as no layer pools")
    return call.replace(1, "dim", -1)


def _run_on(call: Call, curves: dict[int, Tensor]) -> Tensor:
    def swapped(argument: object) -> object:
        if not isinstance(argument, Tensor):
            return argument
        return curves[id(argument)].clone() if id(argument) in curves else argument.reshape(())

    kwargs = {name: swapped(argument) for name, argument in call.kwargs.items()}
    curve: Tensor = call.function(*map(swapped, call.args), **kwargs)
    return curve


@functools.lru_cache(maxsize=8)
def _activation_curves(width: int) -> dict[str, Tensor]:
    return {name: module()(probe(width)) for name, module in ACTIVATIONS.items()}


def _activation(formula: Formula) -> Signal | None:
    for signal, curve in formula.curves.items():
        for name, wanted in _activation_curves(signal.width).items():
            if _agree(curve, wanted):
                if name == "identity":
                    return signal
                activated = signal.then(nn.Activation(name), formula.place)
                activated.curves = formula.curves
                return activated
    return None


def _agree(curve: Tensor, wanted: Tensor) -> bool:
    return curve.shape == wanted.shape and torch.allclose(curve, wanted, rtol=ROUNDING, atol=ROUNDING / 10)


def _first_refusal(call: Call, operands: dict[int, Rows]) -> Refusal | None:
    return next((value.refusal(call.place) for value in operands.values() if isinstance(value, Formula)), None)


def _branches(call: Call, operands: dict[int, Rows]) -> Refusal:
    return _first_refusal(call, operands) or Refusal(f"{call.place} joins two branches, but only x + f(x) is a layer")
