"""Reads Transformers' GPT-2 classes by their parts. Following each operation would take gigabytes."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _convert, nn
from .._convert import Array
from .._layered import Network, Transformer
from .._network import AnyNetwork
from .._queries import predict
from .conversion import require_same_tensors
from .frozen import tell_of_frozen
from .stand_in import Refusal

_ACTIVATIONS = {name: name for name in ("gelu", "relu", "leaky_relu", "sigmoid", "silu", "tanh")}
_ACTIVATIONS |= {"gelu_python": "gelu", "swish": "silu", "linear": "identity"}
_ACTIVATIONS |= {f"gelu_{kind}": "gelu_tanh" for kind in ("new", "fast", "accurate", "pytorch_tanh", "python_tanh")}
_NEEDED = {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False, "add_cross_attention": False}
_HEADS = ("lm_head", "classifier", "score")
_CHECKED_TOKENS = 8


def gpt2_in(module: torch.nn.Module) -> Any:
    """The GPT-2 that holds all of the module's weights, or None."""
    if "transformers.models.gpt2.modeling_gpt2" not in sys.modules:
        return None
    models = (part for part in module.modules() if isinstance(part, sys.modules["transformers"].GPT2PreTrainedModel))
    return next((model for model in models if set(model.parameters()) == set(module.parameters())), None)


def convert(module: torch.nn.Module, model: Any, loss: str, context: int | None) -> tuple[Network, Array]:
    """`model` is `gpt2_in(module)`."""
    context = _checked_context(module, model, context)
    net = _network(model, context, loss)
    tensors = _tensors(model, context)
    tell_of_frozen([name for name, (owner, _) in zip(net.shapes, tensors, strict=True) if not owner.requires_grad], [])
    return net, _flat(tensors)


def fill(module: torch.nn.Module, model: Any, net: AnyNetwork, weights: Array) -> None:
    """The inverse of `convert`."""
    context = _checked_context(module, model, net._shape.context or None)
    require_same_tensors(_network(model, context, "mse"), net)
    with torch.no_grad():
        for (_, held), tensor in zip(_tensors(model, context), net.unflatten(weights).values(), strict=True):
            held.copy_(torch.tensor(tensor))


def _checked_context(module: torch.nn.Module, model: Any, context: int | None) -> int:
    _require_plain(model)
    positions: int = model.base_model.wpe.num_embeddings
    if (context := context or positions) > positions:
        raise Refusal(f"context is {context}, but it has only {positions} positions")
    _check(module, model, min(context, _CHECKED_TOKENS))
    return context


def _require_plain(model: Any) -> None:
    config = model.config
    for name, needed in _NEEDED.items():
        if bool(getattr(config, name, needed)) != needed:
            raise Refusal(f"its config has {name}={not needed}")
    if config.activation_function not in _ACTIVATIONS:
        raise Refusal(f"it has no place for the activation {config.activation_function!r}")
    used = {id(owner) for owner, _ in _tensors(model, 1)}
    for name, parameter in model.named_parameters():
        if id(parameter) not in used:
            raise Refusal(f"{name!r} is no part of GPT-2, nor of a head for tokens, labels or a sequence's class")
        if parameter.is_meta or not parameter.is_floating_point():
            raise Refusal(f"{name!r} must hold real weights, but is {parameter.dtype} on {parameter.device}")


def _head(model: Any) -> Any:
    return next((getattr(model, name) for name in _HEADS if hasattr(model, name)), None)


def _is_tied(model: Any) -> bool:
    return _head(model) is not None and _head(model).weight is model.base_model.wte.weight


def _network(model: Any, context: int, loss: str) -> Network:
    """A `Transformer`, if one has these layers."""
    body, head, heads = model.base_model, _head(model), model.config.n_head
    (vocabulary, dim), activation = body.wte.weight.shape, _ACTIVATIONS[model.config.activation_function]

    def rate(dropout: Any) -> float:
        return float(dropout.p) if isinstance(dropout, torch.nn.Dropout) and dropout.training else 0

    def drops(dropout: Any) -> list[nn.Layer]:
        return [nn.Dropout(rate(dropout))] if rate(dropout) else []

    layers: list[nn.Layer] = [nn.Embedding(vocabulary, dim), nn.Positions(context, dim), *drops(body.drop)]
    for block in body.h:
        attention, hidden = nn.Attention(dim, heads, dropout=rate(block.attn.attn_dropout)), len(block.mlp.c_fc.bias)
        mixer = [nn.Linear(dim, hidden), nn.Activation(activation), nn.Linear(hidden, dim)]
        layers.append(nn.Residual([nn.LayerNorm(dim, block.ln_1.eps), attention, *drops(block.attn.resid_dropout)]))
        layers.append(nn.Residual([nn.LayerNorm(dim, block.ln_2.eps), *mixer, *drops(block.mlp.dropout)]))
    layers += [nn.LayerNorm(dim, body.ln_f.eps), *drops(getattr(model, "dropout", None))]
    if head is None:
        return Network(layers, loss=loss)
    outputs, has_bias, tied = len(head.weight), head.bias is not None, _is_tied(model)
    net = Network([*layers, nn.TiedHead(has_bias) if tied else nn.Linear(dim, outputs, has_bias)], loss=loss)
    sizes = {"dim": dim, "heads": heads, "layers": len(body.h), "hidden": model.config.n_inner, "outputs": outputs}
    stock = Transformer(
        vocabulary, context, **sizes, activation=activation, tied=tied, dropout=rate(body.drop), loss=loss
    )
    return stock if stock == net else net


def _tensors(model: Any, context: int) -> list[tuple[Tensor, Tensor]]:
    """In the network's order: each parameter, and what the network holds of it."""
    body, head = model.base_model, _head(model)

    def of(*layers: Any) -> Iterator[tuple[Tensor, Tensor]]:
        for layer in layers:  # GPT-2's Conv1D keeps a matrix as (inputs, outputs)
            yield layer.weight, layer.weight.t()
            yield layer.bias, layer.bias

    tensors = [(body.wte.weight, body.wte.weight), (body.wpe.weight, body.wpe.weight[:context])]
    for block in body.h:
        tensors += of(block.ln_1, block.attn.c_attn, block.attn.c_proj, block.ln_2, block.mlp.c_fc, block.mlp.c_proj)
    tensors += of(body.ln_f)
    own = [] if head is None else [head.bias] if _is_tied(model) else [head.weight, head.bias]
    return tensors + [(tensor, tensor) for tensor in own if tensor is not None]


def _flat(tensors: list[tuple[Tensor, Tensor]]) -> Array:
    return np.concatenate([_convert.numbers(held.detach().cpu(), "module").ravel() for _, held in tensors])


def _check(module: torch.nn.Module, model: Any, context: int) -> None:
    """Compares the outputs on one short sequence, since a subclass, a wrapper or a hook may change them."""
    table = model.base_model.wte.weight
    words = np.setdiff1d(np.arange(len(table)), [model.config.pad_token_id or 0])
    tokens = np.random.default_rng(0).choice(words, (1, context))
    modes = [(part, part.training) for part in module.modules()]
    try:
        with torch.no_grad():
            output = module.eval()(torch.tensor(tokens, device=table.device))
    except Exception as error:
        raise Refusal(f"it fails on token ids of shape {tokens.shape} with {type(error).__name__}: {error}") from error
    finally:
        for part, mode in modes:
            part.training = mode
    theirs = _convert.numbers((output if isinstance(output, Tensor) else output[0]).cpu(), "its output")
    ours = predict(_network(model, context, "mse"), _flat(_tensors(model, context)), tokens, progress=False)[0]
    ours = ours[:, -1] if theirs.ndim == 2 else ours
    tolerance = max(1e-3, 16 * torch.finfo(table.dtype).eps) * np.abs(np.nan_to_num(ours, posinf=0, neginf=0)).max()
    if theirs.shape != ours.shape or not np.allclose(theirs, ours, rtol=0, atol=tolerance, equal_nan=True):
        raise Refusal("its outputs differ from those of GPT-2 with its weights")
