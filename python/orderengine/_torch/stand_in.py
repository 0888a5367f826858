"""Runs a copy of a module in float64 on the CPU, without dropout, and shows each of its operations to an observer."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, redispatch_function

CASTS = {"to", "type", "type_as", "float", "double", "half", "bfloat16", "long", "int", "cpu", "cuda"}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
# The modules of torch.nn that may hold weights.
_HOLDERS = {"Linear", "Embedding", "LayerNorm", "RMSNorm", "MultiheadAttention", "Module", "Sequential"}
_HOLDERS |= {"ModuleList", "ModuleDict", "ParameterList", "ParameterDict", "Identity"}


class Refusal(Exception):
    """Why a module can't become a network."""


class Failure(Refusal):
    """The module itself raised an error, after so many operations."""

    def __init__(self, message: str, operations: int) -> None:
        super().__init__(message)
        self.operations = operations


@dataclass
class Call:
    """One operation of PyTorch."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    name: str  # the same for a function, a method, an operator and their forms in place
    place: str  # for messages
    result: Any = None

    def argument(self, index: int, name: str, default: Any = None) -> Any:
        return self.args[index] if index < len(self.args) else self.kwargs.get(name, default)

    def replace(self, index: int, name: str, value: object) -> Call:
        if index < len(self.args):
            args = (*self.args[:index], value, *self.args[index + 1 :])
            return Call(self.function, args, self.kwargs, self.name, self.place)
        return Call(self.function, self.args, self.kwargs | {name: value}, self.name, self.place)

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    @property
    def input(self) -> Any:
        return self.args[0] if self.args else self.kwargs.get("input", self.kwargs.get("tensors"))

    @property
    def dropout(self) -> float:
        """The probability with which a call of `dropout` zeroes a unit."""
        return float(self.argument(1, "p", 0.5)) if self.argument(2, "training", self.kwargs.get("train", True)) else 0


class StandIn(TorchFunctionMode):
    """The copy has random weights, since the module's own, such as a matrix of zeros, could hide a misreading."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        _check_parts(module)
        self.module = _copy(module)
        self.parameters = {_plain(name): parameter for name, parameter in self.module.named_parameters()}
        self.drew_random_numbers = False
        is_double = any(parameter.dtype == torch.float64 for parameter in module.parameters())
        self._default_eps = torch.finfo(torch.float64 if is_double else torch.float32).eps
        self._observer: Callable[[Call], None] | None = None
        self._operations = 0
        self._open_modules: list[tuple[str, bool]] = []
        for name, part in self.module.named_modules():
            is_stock = type(part).__module__.startswith("torch.nn.modules") and "forward" not in vars(part)
            is_leaf = is_stock and not any(part.children())
            part.register_forward_pre_hook(functools.partial(self._enter, (_describe(name, part), is_leaf)))
            part.register_forward_hook(self._leave)

    def run(self, x: Tensor, observer: Callable[[Call], None] | None = None) -> Any:
        self._observer, self._operations, self._open_modules = observer, 0, []
        # Nothing is compiled unless the compiler is loaded, and loading it takes seconds.
        eager = torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else contextlib.nullcontext()
        with eager, torch.random.fork_rng(devices=[]):
            random_state = torch.get_rng_state()
            try:
                with self:
                    output = self.module(x)
            except Exception as error:
                inputs = f"{'inputs' if x.is_floating_point() else 'token ids'} of shape {tuple(x.shape)}"
                place = f" in {self._open_modules[-1][0]}" if self._open_modules else ""
                message = f"it fails on {inputs}{place} with {type(error).__name__}: {error}"
                raise Failure(message, self._operations) from error
            self.drew_random_numbers |= not torch.equal(random_state, torch.get_rng_state())
        return output

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.nn.functional.multi_head_attention_forward:
            with self:  # its own operations are shown, so it is read as any attention written by hand is
                return redispatch_function(func, types, args, kwargs)
        name = (func.__self__ if func.__name__ == "__get__" else func).__name__.strip("_")
        owner, is_leaf = self._open_modules[-1]
        call = Call(func, tuple(args), kwargs, name, owner if is_leaf else f"{name}() in {owner}")
        if name == "rms_norm" and call.argument(3, "eps") is None:
            call = call.replace(3, "eps", self._default_eps)
        call.result = _run_plainly(call)
        self._operations += 1
        if self._observer:
            self._observer(call)
        return call.result

    def _enter(self, module: tuple[str, bool], *_: object) -> None:
        self._open_modules.append(module)

    def _leave(self, *_: object) -> None:
        self._open_modules.pop()


def tensors_in(arguments: Any) -> Iterator[Tensor]:
    if isinstance(arguments, Tensor):
        yield arguments
    elif isinstance(arguments, (tuple, list)):
        for argument in arguments:
            yield from tensors_in(argument)


def _run_plainly(call: Call) -> Any:
    if call.name == "dropout" and call.dropout:
        return call.input if call.kwargs.get("inplace") or call.function is torch.dropout_ else call.input.clone()
    if call.name == "scaled_dot_product_attention":
        call = call.replace(4, "dropout_p", 0.0)
    result = call.run()
    if not isinstance(result, Tensor):
        return result
    if call.name in CASTS and call.input.is_floating_point() and result.is_floating_point():
        result = call.input
    return result.to("cpu", torch.float64 if result.is_floating_point() else result.dtype)


def _plain(name: str) -> str:
    """Without the level that `torch.compile` adds."""
    return ".".join(level for level in name.split(".") if level != "_orig_mod")


def _describe(name: str, part: torch.nn.Module) -> str:
    return f"{type(part).__name__} {_plain(name)!r}" if _plain(name) else type(part).__name__


def _check_parts(module: torch.nn.Module) -> None:
    """What a run would not show, or could fail on before it shows the cause."""
    for name, part in module.named_modules():
        if isinstance(part, torch.jit.ScriptModule):
            raise Refusal(f"{_describe(name, part)} is TorchScript; pass the module that it was made from")
        if any(getattr(part, hooks) for hooks in _HOOKS):
            raise Refusal(f"{name or type(part).__name__!r} has a hook, as a pruned or uninitialised lazy layer does")
        stock = next(kind for kind in type(part).__mro__ if getattr(torch.nn, kind.__name__, None) is kind)
        if stock.__name__ not in _HOLDERS and list(part.parameters(recurse=False)):
            raise Refusal(f"it has no place for {_describe(name, part)}")
    owners: dict[int, str] = {}
    for name, parameter in module.named_parameters():
        if parameter.is_meta or not parameter.is_floating_point() or not parameter.numel():
            raise Refusal(f"{name!r} must hold real weights, but is {parameter.dtype} on {parameter.device}")
        if (owner := owners.setdefault(parameter.data_ptr(), name)) != name:
            raise Refusal(f"{name!r} is shared with {owner!r}")
    if not owners:
        raise Refusal("it has no Linear layer, nor any other weights")


def _copy(module: torch.nn.Module) -> torch.nn.Module:
    generator = torch.Generator().manual_seed(0)
    replacements: dict[int, Any] = {}
    for part in module.modules():
        # Activations that an earlier call kept can't be copied while they are part of autograd's graph.
        for tensor in tensors_in([*vars(part).values(), *part.buffers(recurse=False)]):
            dtype = torch.float64 if tensor.is_floating_point() else tensor.dtype
            replacements[id(tensor)] = tensor.detach().to("cpu", dtype, copy=True)
    for parameter in module.parameters():
        drawn = torch.randn(parameter.shape, generator=generator, dtype=torch.float64)
        replacements[id(parameter)] = torch.nn.Parameter(drawn / max(parameter.shape[1:], default=2) ** 0.5)
    try:
        stand_in = copy.deepcopy(module, replacements)
    except Exception as error:
        raise Refusal(f"copy.deepcopy fails on {type(module).__name__}: {error}") from error
    for part in stand_in.modules():
        if isinstance(part, torch.nn.DataParallel):
            part.device_ids = []
    return stand_in
