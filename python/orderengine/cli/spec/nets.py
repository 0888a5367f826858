"""The section `[net]`."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ... import nn
from ..._convert import Array
from ..._layered import LAYERS, Network, Transformer
from ..._network import MLP, AnyNetwork
from ..._weights_file import load_weights
from ...inputs.characters import EMBEDDING
from ...inputs.errors import suggestion
from ...inputs.origin import ReadData
from ..arguments import UsageError
from .data import paths_of
from .section import Section

_LOSSES = ("cross_entropy", "mse", "binary_cross_entropy")
_TRANSFORMER_KEYS = tuple(name for name in inspect.signature(Transformer).parameters if name != "context")
_KEYS = {
    "mlp": ("hidden", "widths", "activation", "loss", "bias", "embedding"),
    "layers": ("layers", "loss"),
    "transformer": _TRANSFORMER_KEYS,
}


def pretrained(section: Section, folder: Path) -> tuple[AnyNetwork, Array] | None:
    if "init" not in section:
        return None
    section.allow_only(("init",), f"beside {section.path('init')}, whose file has the network")
    return load_weights(paths_of(section, "init", folder)[0])


def loss_of(section: Section) -> str:
    return section.choice("loss", _LOSSES, _LOSSES[0])


def network(section: Section, data: ReadData) -> AnyNetwork:
    """Its inputs and outputs are the data's."""
    kind = section.choice("kind", _KEYS, "layers" if isinstance(section.get("layers"), list) else "mlp")
    section.allow_only(("kind", *_KEYS[kind]), f"for the kind {kind}")
    return {"mlp": _mlp, "layers": _layered, "transformer": _transformer}[kind](section, data)


def _mlp(section: Section, data: ReadData) -> AnyNetwork:
    origin, path = data.origin, section.path
    inputs, embedding = origin.width, None
    if origin.vocabulary is not None:
        embedding = origin.vocabulary, section.get("embedding", EMBEDDING)
        inputs *= embedding[1]
    elif "embedding" in section:
        raise UsageError(f"{path('embedding')} is for text, but the data is not; remove it")
    if "hidden" in section and "widths" in section:
        raise UsageError(f"[{section.name}] has both {path('hidden')} and {path('widths')}; remove one")
    if "hidden" not in section and "widths" not in section:
        raise UsageError(f"[{section.name}] needs either hidden, such as hidden = [32, 32], or all widths")
    widths = section.get("widths")
    if widths is None:
        widths = [inputs, *section.several("hidden"), origin.outputs]
    elif widths[:1] != [inputs] or widths[-1] < origin.outputs:
        raise UsageError(f"{path('widths')} is {widths}, but the data has {inputs} inputs and {origin.outputs} outputs")
    named = {key: name.casefold() for key, name in section.given("activation").items()}
    return MLP(widths, loss=loss_of(section), embedding=embedding, **named, **section.given("bias"))


def _tokens(section: Section, data: ReadData) -> int:
    if data.origin.vocabulary is None and (data.x.min() < 0 or (data.x % 1).any()):
        raise UsageError(f"[{section.name}] reads tokens, but the data is neither text nor whole numbers from 0")
    return data.origin.vocabulary or int(data.x.max()) + 1


def _transformer(section: Section, data: ReadData) -> AnyNetwork:
    for key, example in (("dim", 64), ("heads", 4), ("layers", 2)):
        if not isinstance(section.get(key), int):
            raise UsageError(f"a transformer needs one number as {section.path(key)}, such as {key} = {example}")
    given: dict[str, Any] = section.given(*_TRANSFORMER_KEYS) | {"loss": loss_of(section)}
    given |= {"norm": None} if given.get("norm") is False else {}
    given.setdefault("vocabulary", _tokens(section, data))
    if not given.get("tied"):
        given.setdefault("outputs", data.origin.outputs)
    return Transformer(context=data.origin.width, **given)


def _layered(section: Section, data: ReadData) -> AnyNetwork:
    if not isinstance(tables := section.get("layers"), list):
        raise UsageError(f'the kind layers needs a list as {section.path("layers")}, such as [{{ kind = "linear" }}]')
    walk = _Walk(section, data, data.origin.width)
    return Network(list(walk.layers(tables, section.path("layers"), data.origin.outputs)), loss=loss_of(section))


@dataclasses.dataclass
class _Walk:
    """Fills in the sizes that follow from the data and from the layers before."""

    section: Section
    data: ReadData
    width: int

    def layers(self, tables: list[Any], path: str, outputs: int) -> Iterator[nn.Layer]:
        """`outputs` is what the last linear layer gives, unless it says otherwise."""
        kinds = [table.get("kind") if isinstance(table, dict) else None for table in tables]
        for place, (kind, table) in enumerate(zip(kinds, tables, strict=True)):
            if not isinstance(kind, str) or kind not in LAYERS:
                raise UsageError(f"{path}[{place}] needs the kind of a layer; {suggestion(str(kind), LAYERS)}")
            last = {"outputs": outputs} if "linear" not in kinds[place + 1 :] else {}
            yield self._layer(kind, table, f"{path}[{place}]", last)

    def _layer(self, kind: str, table: dict[str, Any], path: str, known: dict[str, Any]) -> nn.Layer:
        fields = {field.name: field for field in dataclasses.fields(LAYERS[kind])}
        if unknown := [key for key in table if key not in (*fields, "kind")]:
            raise UsageError(
                f"the spec has the unknown key '{path}.{unknown[0]}'; {suggestion(unknown[0], ['kind', *fields])}"
            )
        known = known | {"inputs": self.width, "width": self.width, "context": self.data.origin.width}
        known |= {"vocabulary": _tokens(self.section, self.data)} if kind == "embedding" else {"dim": self.width}
        given = {key: value for key, value in (known | table).items() if key in fields}
        if needed := [
            name for name, field in fields.items() if name not in given and field.default is dataclasses.MISSING
        ]:
            raise UsageError(f"{path} is a {kind} layer, which needs {' and '.join(needed)}")
        if kind == "residual" and isinstance(given["layers"], list):
            given["layers"] = list(self.layers(given["layers"], f"{path}.layers", self.width))
        try:
            layer = LAYERS[kind](**given)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{path}: {error}") from None
        widths = {"gated": self.width // 2, "flatten": self.width * self.data.origin.width}
        self.width = given.get("outputs", given.get("dim", widths.get(kind, self.width)))
        return layer
