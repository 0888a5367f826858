"""Carries a network and its weights to PyTorch and back. The modules here load PyTorch, so they load on first use.

`modules` builds a network's PyTorch modules. The other way, `stand_in` runs a copy of a module, `reader` turns each
operation of that run into layers, and `conversion` makes the network of them and checks it against the copy. `gpt2`
takes a shorter way for Transformers' GPT-2. Both can also fill the module with a network's weights.
"""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, TypeVar, overload

from numpy.typing import ArrayLike

from .. import _convert
from .._convert import Array
from .._extras import require
from .._network import AnyNetwork
from .._weights_file import checked_weights

if TYPE_CHECKING:
    import torch

Module = TypeVar("Module", bound="torch.nn.Module")


@overload
def to_torch(net: AnyNetwork, weights: ArrayLike) -> torch.nn.Sequential: ...
@overload
def to_torch(net: AnyNetwork, weights: ArrayLike, *, into: Module, context: int | None = None) -> Module: ...
def to_torch(
    net: AnyNetwork, weights: ArrayLike, *, into: torch.nn.Module | None = None, context: int | None = None
) -> torch.nn.Module:
    """One run as a `torch.nn.Sequential` on the CPU, whose `parameters_to_vector` is a copy of `weights`.

    It is float64 if they are, and otherwise float32. PyTorch's random state is left alone.

    Args:
        into: A module of your own, such as the one that `from_torch` made `net` of. It is returned instead, with each
            weight copied to where `from_torch` would have read it. Its parameters keep their types and devices.
        context: With `into`, the `context` that `from_torch` needed, if any.
    """
    flat = checked_weights(net, weights)
    if flat.size != net.n_params:
        raise ValueError(f"weights holds {len(flat)} runs, but a module holds one; pass weights[run]")
    torch = _require_torch()
    if into is None:
        from .modules import build  # noqa: PLC0415

        return build(net, flat.reshape(-1))
    _convert.instance(into, torch.nn.Module, "into", "a torch.nn.Module")
    from . import conversion, gpt2  # noqa: PLC0415
    from .stand_in import Refusal  # noqa: PLC0415

    try:
        if (model := gpt2.gpt2_in(into)) is not None:
            gpt2.fill(into, model, net, flat.reshape(-1))
        else:
            conversion.fill(into, net, flat.reshape(-1), _checked_context(context))
    except Refusal as refusal:
        raise ValueError(f"into can't take the network's weights: {refusal}") from refusal.__cause__
    return into


def from_torch(
    module: torch.nn.Module, *, loss: str = "cross_entropy", context: int | None = None
) -> tuple[AnyNetwork, Array]:
    """The network that `module` computes, an `MLP` if one can, and a copy of its weights, `(P,)`, in its order.

    A copy of `module` is run on one input, of features or of token ids `(examples, context)`. Whatever the layers
    can't represent is a `ValueError` that names it. The weights are float64 if the module's are, and otherwise float32.
    If some parameters are frozen, a warning gives the `lr_scale` that keeps them so. Transformers' GPT-2 classes are
    taken too.

    Args:
        module: In training mode its dropout is kept, and in `eval()` mode left out.
        loss: That of the network.
        context: The tokens in an example, where no table of positions or flattened sequence tells.
    """
    _convert.instance(module, _require_torch().nn.Module, "module", "a torch.nn.Module")
    from . import conversion, gpt2  # noqa: PLC0415
    from .stand_in import Refusal  # noqa: PLC0415

    context = _checked_context(context)
    try:
        if (model := gpt2.gpt2_in(module)) is not None:
            return gpt2.convert(module, model, loss, context)
        return conversion.convert(module, loss, context)
    except Refusal as refusal:
        raise ValueError(f"module can't become a network: {refusal}") from refusal.__cause__


def _checked_context(context: int | None) -> int | None:
    return None if context is None else _convert.integer(context, "context", 1)


def _require_torch() -> ModuleType:
    return require("torch", "torch", "exchanging networks with PyTorch")


def __getattr__(name: str) -> type:
    """Stored pickles look for `Square` here."""
    if name != "Square":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .modules import Square  # noqa: PLC0415

    return Square
