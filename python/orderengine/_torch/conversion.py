"""From a module to a network: finds its input, reads a run, gathers the weights, and checks the result."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .. import _convert, nn
from .._convert import Array
from .._layered import Network
from .._network import MLP, AnyNetwork
from .frozen import tell_of_frozen
from .modules import build
from .reader import Reader
from .stand_in import Failure, Refusal, StandIn
from .values import ROUNDING, in_order

# A module must run on both numbers. They share no factor, so `view(-1, width)` passes on no input that is too narrow.
_READ_EXAMPLES, _CHECKED_EXAMPLES = 3, 2
_SHORT_CONTEXT = 4  # for a module that takes any
_LONGEST_GUESS = 4096  # attention over a longer context, such as a vocabulary taken for one, could exhaust memory


@dataclass(frozen=True)
class Input:
    is_tokens: bool
    columns: int

    def zeros(self, examples: int) -> Tensor:
        return torch.zeros(examples, self.columns, dtype=torch.int64 if self.is_tokens else torch.float64)


@dataclass
class Reading:
    input: Input
    layers: list[nn.Layer]
    tensors: list[Tensor]  # where each of the layers' weights is among the module's parameters, end to end
    position_tables: list[Tensor]
    last_place: str
    is_last_position: bool
    has_selected: bool
    is_context_a_guess: bool = False


def convert(module: torch.nn.Module, loss: str, context: int | None) -> tuple[AnyNetwork, Array]:
    with _plain_modes():
        stand_in = StandIn(module)
        reading = _read_with_right_input(stand_in, context)
        if reading.is_context_a_guess:
            raise Refusal("nothing in it fixes the number of tokens in an example; pass context=")
        if isinstance(reading.layers[-1], nn.Activation) and loss != "mse":
            raise Refusal(f"it ends in an activation, {reading.last_place}; leave that out, as {loss} takes logits")
        net, order = _network_and_order(stand_in, reading, loss)
        tell_of_frozen(*_frozen_tensors(module, stand_in, net, order))
    return net, _all_weights(module)[order.numpy()]


def fill(module: torch.nn.Module, net: AnyNetwork, weights: Array, context: int | None) -> None:
    """The inverse of `convert`. Positions beyond the network's context keep their weights."""
    with _plain_modes():
        stand_in = StandIn(module)
        reading = _read_with_right_input(stand_in, context or net._shape.context or None)
        found, order = _network_and_order(stand_in, reading, "mse")
    require_same_tensors(found, net)
    flat = _all_weights(module).astype(np.float64)
    flat[order.numpy()] = weights
    pieces = torch.from_numpy(flat).split([parameter.numel() for parameter in module.parameters()])
    with torch.no_grad():
        for parameter, piece in zip(module.parameters(), pieces, strict=True):
            parameter.copy_(piece.view(parameter.shape))


def require_same_tensors(found: AnyNetwork, net: AnyNetwork) -> None:
    """By kind and shape, and not by place, which dropout shifts and `eval()` mode would then change."""

    def listed(of: AnyNetwork) -> list[str]:
        return [f"a {name.rpartition('.')[2]} of shape {shape}" for name, shape in of.shapes.items()]

    names = list(net.shapes)
    for place, (has, needs) in enumerate(itertools.zip_longest(listed(found), listed(net), fillvalue="nothing")):
        if has != needs:
            where = f"for {names[place]!r}, {needs}," if place < len(names) else "after the network's last tensor"
            raise Refusal(f"{where} it has {has}")


@contextlib.contextmanager
def _plain_modes() -> Iterator[None]:
    # Asking for a device slows every operation.
    on_cpu = contextlib.nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    with on_cpu, torch.inference_mode(False), torch.enable_grad():
        yield


def _network_and_order(stand_in: StandIn, reading: Reading, loss: str) -> tuple[AnyNetwork, Tensor]:
    """The order is where each of the network's weights lies among the module's parameters, end to end."""
    order = _order_of_weights(stand_in, reading)
    net = _as_mlp(reading.layers, loss) or Network(reading.layers, loss=loss)
    _check(stand_in, reading, net, order)
    return net, order


def _all_weights(module: torch.nn.Module) -> Array:
    return np.concatenate([_convert.numbers(tensor.cpu(), name).ravel() for name, tensor in module.named_parameters()])


def _frozen_tensors(
    module: torch.nn.Module, stand_in: StandIn, net: AnyNetwork, order: Tensor
) -> tuple[list[str], list[str]]:
    """Wholly, and in part. A parameter is frozen if it requires no gradient, or got none in `_check`."""
    copies = list(stand_in.parameters.values())
    has_gradients = any(copy.grad is not None for copy in copies)
    pairs = zip(module.parameters(), copies, strict=True)
    is_frozen = torch.tensor([not own.requires_grad or (has_gradients and copy.grad is None) for own, copy in pairs])
    tensors = net.unflatten(is_frozen[_owners(stand_in)][order].float().numpy())
    whole = [name for name, flags in tensors.items() if flags.all()]
    return whole, [name for name, flags in tensors.items() if flags.any() and name not in whole]


def _read_with_right_input(stand_in: StandIn, context: int | None) -> Reading:
    if context in (None, 1) and (reading := _read_as_mlp_of_one_token(stand_in)):
        return reading
    if context:
        return _read(stand_in, _first_that_runs(stand_in, [Input(True, context)]))
    reading = _read(stand_in, _first_that_runs(stand_in, _guesses(stand_in)))
    if reading.position_tables:
        table = list(stand_in.parameters.values())[int(_owners(stand_in)[reading.position_tables[0][0]])]
        whole = Input(True, table.numel() * reading.input.columns // len(reading.position_tables[0]))
        return reading if whole == reading.input else _read(stand_in, _first_that_runs(stand_in, [whole], True))
    # At another context, a mask or a choice of position could mean something else.
    depends_on_context = reading.is_last_position or _attends(reading.layers)
    reading.is_context_a_guess = depends_on_context and nn.Flatten() not in reading.layers
    return reading


def _read_as_mlp_of_one_token(stand_in: StandIn) -> Reading | None:
    """With one token no run shows a sequence being flattened, except that the output has no axis for positions."""
    one_token = Input(True, 1)
    with contextlib.suppress(Refusal), torch.no_grad():
        if _logits(stand_in.run(one_token.zeros(_READ_EXAMPLES))).ndim < 3:
            reading = _read(stand_in, one_token)
            reading.layers.insert(1, nn.Flatten())
            if not reading.has_selected and _as_mlp(reading.layers, "mse"):
                return reading
    return None


def _guesses(stand_in: StandIn) -> list[Input]:
    """Every input that the parameters' shapes suggest. 1 is last, since it is broadcast to any width."""
    lengths = {length for parameter in stand_in.parameters.values() for length in parameter.shape}
    dims = {part.embedding_dim for part in stand_in.module.modules() if isinstance(part, torch.nn.Embedding)}
    flattened = {length // dim for length in lengths for dim in dims or lengths if length % dim == 0}
    contexts = {_SHORT_CONTEXT, *flattened, *(length for length in lengths if length <= _LONGEST_GUESS)}
    features = [Input(False, width) for width in sorted(lengths, key=lambda width: (width == 1, width))]
    tokens = [Input(True, context) for context in sorted(contexts, key=lambda context: (context == 1, context))]
    return tokens if dims else features + tokens


def _first_that_runs(stand_in: StandIn, inputs: list[Input], is_guess: bool = False) -> Input:
    failures = []
    for candidate in inputs:
        try:
            with torch.no_grad():
                for examples in (_READ_EXAMPLES, _CHECKED_EXAMPLES):
                    stand_in.run(candidate.zeros(examples))
        except Failure as failure:
            failures.append((failure, candidate))
        else:
            return candidate
    furthest, candidate = max(failures, key=lambda pair: pair[0].operations)
    advice = "; if that is the wrong context, pass context=" if candidate.is_tokens and (is_guess or inputs[1:]) else ""
    if isinstance(furthest.__cause__, TypeError) and not _takes_one_argument(stand_in.module):
        advice = "; forward gets the inputs alone, so give its other arguments defaults, as in targets=None"
    raise Refusal(f"{furthest}{advice}") from furthest.__cause__


def _takes_one_argument(module: torch.nn.Module) -> bool:
    try:
        inspect.signature(module.forward).bind(None)
    except TypeError:
        return False
    return True


def _logits(output: object) -> Tensor:
    """`(logits, None)` is what a module gives that would add its loss if it had targets."""
    given = list(output.values()) if isinstance(output, dict) else output
    given = [each for each in given if each is not None] if isinstance(given, (tuple, list)) else [given]
    if len(given) != 1 or not isinstance(given[0], Tensor):
        raise Refusal("forward must return the last layer's outputs, and nothing else but None")
    return given[0]


def _read(stand_in: StandIn, given: Input) -> Reading:
    x = given.zeros(_READ_EXAMPLES)
    reader = Reader(x, stand_in.parameters.values())
    with torch.no_grad():
        output = _logits(stand_in.run(x, reader))
    part = reader.ledger.part(output, "the output")
    last = part.signal("the output")
    if reader.escape:
        raise reader.escape
    if stand_in.drew_random_numbers:
        raise Refusal("it draws random numbers other than dropout's")
    if last.parent and last.layer == nn.Flatten() and last.parent.width == 1:  # one output a position, squeezed
        last = last.parent
    signals = [signal for signal in last.lineage() if signal.layer][::-1]
    if not signals:
        raise Refusal("forward returns its input")

    whole = in_order((len(x), last.positions or 1, last.width))
    found = part.indices.squeeze()
    is_last_position = last.positions > 1 and found.equal(whole[:, -1].squeeze())
    if not (is_last_position or found.equal(whole.squeeze()) or found.equal(whole.flatten(0, 1).squeeze())):
        rows = "each position, or the last," if last.positions else "each example"
        raise Refusal(
            f"inputs of shape {tuple(x.shape)} give {tuple(output.shape)}, which is not a row for {rows} with the "
            f"{last.width} outputs of {last.place}"
        )
    return Reading(
        given,
        [signal.layer for signal in signals if signal.layer],
        [tensor.flatten() for signal in signals for tensor in signal.tensors],
        [signal.tensors[0] for signal in signals if isinstance(signal.layer, nn.Positions)],
        last.place,
        is_last_position,
        reader.has_selected,
    )


def _attends(layers: list[nn.Layer]) -> bool:
    return any(
        isinstance(layer, nn.Attention) or (isinstance(layer, nn.Residual) and _attends(list(layer.layers)))
        for layer in layers
    )


def _owners(stand_in: StandIn) -> Tensor:
    """For each weight, the number of its parameter."""
    return torch.repeat_interleave(torch.tensor([parameter.numel() for parameter in stand_in.parameters.values()]))


def _order_of_weights(stand_in: StandIn, reading: Reading) -> Tensor:
    """Each weight must be used once, but for the positions beyond a context that was asked for."""
    names, owners = list(stand_in.parameters), _owners(stand_in)
    order = torch.cat([torch.arange(0), *reading.tensors])
    uses = torch.bincount(order, minlength=len(owners))
    if len(shared := owners[uses > 1]):
        raise Refusal(f"{names[shared[0]]!r} is shared, as it is used twice; only a head can share the token table")
    for table in reading.position_tables:
        uses[owners == owners[table[0]]] = 1
    if len(unused := owners[uses == 0]):
        extent = "all of " if uses[owners == unused[0]].any() else ""
        remedy = "" if extent else "; delete it from the module"
        raise Refusal(f"forward doesn't use {extent}{names[unused[0]]!r}{remedy}")
    return order


def _as_mlp(layers: list[nn.Layer], loss: str) -> MLP | None:
    first, embedding = layers[0], None
    if isinstance(first, nn.Embedding) and layers[1:2] == [nn.Flatten()]:
        layers, embedding = layers[2:], (first.vocabulary, first.dim)
    linear = [layer for layer in layers if isinstance(layer, nn.Linear)]
    name = next((layer.name for layer in layers if isinstance(layer, nn.Activation)), None)
    with_activations = list(itertools.chain.from_iterable((layer, nn.Activation(name or "")) for layer in linear))[:-1]
    if len({layer.bias for layer in linear}) != 1 or layers != (with_activations if name else linear):
        return None
    activation = name or ("identity" if linear[1:] else "relu")
    widths = [linear[0].inputs, *(layer.outputs for layer in linear)]
    return MLP(widths, activation=activation, loss=loss, bias=linear[0].bias, embedding=embedding)


def _check(stand_in: StandIn, reading: Reading, net: AnyNetwork, order: Tensor) -> None:
    """Compares outputs and gradients on new examples, since code may do what no operation of one run shows."""
    generator, shape = torch.Generator().manual_seed(0), (_CHECKED_EXAMPLES, reading.input.columns)
    if reading.input.is_tokens:
        x = torch.randint(net._shape.vocabulary, shape, generator=generator)
    else:
        x = torch.randn(shape, generator=generator, dtype=torch.float64)
    parameters = list(stand_in.parameters.values())
    rebuilt = build(net, _end_to_end(parameters)[order].numpy()).eval()
    ours, theirs = rebuilt(x), _logits(stand_in.run(x.clone()))
    ours = ours[:, -1] if reading.is_last_position else ours
    if theirs.numel() != ours.numel() or not _agree(theirs.flatten(), ours.flatten()):
        raise Refusal("its outputs differ from those of the layers that were found in it")
    if not theirs.requires_grad:
        return

    errors = torch.randn(ours.shape, generator=generator, dtype=torch.float64)
    our_gradient = _end_to_end(list(torch.autograd.grad((ours * errors).sum(), list(rebuilt.parameters()))))
    (theirs.flatten() * errors.flatten()).sum().backward()
    # A parameter that gets none is frozen by `no_grad`, and its weights are taken like any other.
    gradients = [torch.full_like(p, torch.nan) if p.grad is None else p.grad.to_dense() for p in parameters]
    their_gradient = _end_to_end(gradients)[order]
    if not _agree(their_gradient.where(~their_gradient.isnan(), our_gradient), our_gradient):
        raise Refusal("its gradients differ from those of the layers that were found in it")


def _end_to_end(tensors: list[Tensor] | list[torch.nn.Parameter]) -> Tensor:
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def _agree(theirs: Tensor, ours: Tensor) -> bool:
    largest = float(ours.detach().nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(theirs, ours, rtol=0, atol=10 * ROUNDING * largest, equal_nan=True)
