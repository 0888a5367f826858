"""A spec becomes the arguments of `sweep`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import orders, schedules
from ..._network import MLP
from ..._optimizer_base import KINDS, Optimizer
from ...inputs.characters import EMBEDDING
from ...inputs.examples import Examples
from ...sweeps import Keep
from ...sweeps.recipe import TRAINING_NUMBERS
from ..arguments import UsageError
from .data import locate, read_examples
from .keys import KEYS
from .section import Section, read_toml

_PASSED_ON = ("dtype", "backend", "precision", "threads", "device", "memory", "shard_runs")
_LOSSES = ("cross_entropy", "mse", "binary_cross_entropy")
_SHAPES: dict[str, Callable[..., schedules.Schedule]] = {
    shape.__name__: shape for shape in (schedules.constant, schedules.linear, schedules.cosine, schedules.step)
}
_ORDER_KEYS = {
    "shuffled": ("seeds",),
    "shuffled_once": ("seeds",),
    "with_replacement": ("seeds", "length"),
    "sequential": (),
    "blocks": ("seeds", "sequence"),
    "alternating": ("seeds", "block_length"),
}


@dataclass
class Spec:
    """`arguments` are the keywords of `estimate`."""

    out: str
    arguments: dict[str, Any]
    examples: Examples

    @property
    def notes(self) -> list[str]:
        return self.examples.account.notes


def read_out(path: Path) -> str:
    """Where the spec's store lies, without reading its data."""
    return _out(Section(read_toml(path)), path)


def read_spec(path: Path) -> Spec:
    top = Section(read_toml(path))
    data, net, order, optimizer, keep = map(top.section, ("data", "net", "orders", "optimizer", "keep"))
    # What is quick to check goes before the data.
    arguments = top.given(*_PASSED_ON, *TRAINING_NUMBERS) | {
        "init_seeds": _seeds(top, "init_seeds"),
        "batch_size": top.several("batch_size") or 1,
        "optimizer": _optimizer(optimizer),
    }
    loss = net.choice("loss", _LOSSES, _LOSSES[0])
    found = read_examples(data, path.parent, loss)
    arguments |= {"net": _net(net, loss, found), "orders": _orders(order, found.sizes), "keep": _keep(keep, found)}
    return Spec(_out(top, path), arguments | {"data": found.data, "held_out": found.held_out}, found)


def _out(top: Section, path: Path) -> str:
    name: str = top.get("out", f"{path.stem}.zarr")
    return name if "://" in name or not name else str(locate(name, path.parent))


def _keep(section: Section, found: Examples) -> Keep:
    keywords = section.given(*KEYS["keep"])
    for key, name in section.given("predictions", "example_losses").items():
        keywords[key] = found.data if name == "training" else found.held_out
        if keywords[key] is None:
            raise UsageError(f"{section.path(key)} is '{name}', but the spec has no data.held_out")
    return Keep(**keywords)


def _seeds(section: Section, key: str) -> Sequence[int]:
    """A count, a list, or a table with `start` and `stop`."""
    seeds = section.get(key, 1)
    if isinstance(seeds, dict):
        span = section.section(key)
        seeds = range(span.get("start", 0), span.get("stop", 0))
    chosen = range(seeds) if isinstance(seeds, int) else seeds
    if not chosen:
        raise UsageError(f"{section.path(key)} gives no seeds; use a count such as 100, a list, or a start and a stop")
    return chosen


def _optimizer(section: Section) -> Optimizer:
    kind = section.choice("kind", KINDS, "sgd")
    keys = KINDS[kind]._arguments()
    section.allow_only(("kind", *keys), f"for {kind}")
    given = section.given(*keys)
    if isinstance(shaped := given.get("schedule"), (str, dict)):
        given["schedule"] = _schedule(
            Section({"shape": shaped} if isinstance(shaped, str) else shaped, "optimizer.schedule")
        )
    return KINDS[kind](**given)


def _schedule(section: Section) -> schedules.Schedule:
    shape = section.choice("shape", _SHAPES, "constant")
    keys = inspect.signature(_SHAPES[shape]).parameters
    section.allow_only(("shape", *keys), f"for the shape {shape}")
    return _SHAPES[shape](**section.given(*keys))


def _net(section: Section, loss: str, found: Examples) -> MLP:
    inputs, embedding = found.data.x.shape[1], None
    if found.vocabulary is not None:
        embedding = found.vocabulary, section.get("embedding", EMBEDDING)
        inputs *= embedding[1]
    elif "embedding" in section:
        raise UsageError("net.embedding is for text, but the data is not; remove it")
    if "hidden" in section and "widths" in section:
        raise UsageError("[net] has both net.hidden and net.widths; remove one")
    if "hidden" not in section and "widths" not in section:
        raise UsageError("[net] needs either hidden, such as hidden = [32, 32], or all widths")
    widths = section.get("widths")
    if widths is None:
        widths = [inputs, *section.several("hidden"), found.outputs]
    elif widths[:1] != [inputs] or widths[-1] < found.outputs:
        raise UsageError(f"net.widths is {widths}, but the data has {inputs} inputs and {found.outputs} outputs")
    named = {key: name.casefold() for key, name in section.given("activation").items()}
    return MLP(widths, loss=loss, embedding=embedding, **named, **section.given("bias"))


def _orders(section: Section, sizes: list[int]) -> orders.Orders:
    kind = section.choice("kind", _ORDER_KEYS, "shuffled")
    section.allow_only(("kind", "epochs", *_ORDER_KEYS[kind]), f"for {kind}")
    keywords = section.given("epochs", *_ORDER_KEYS[kind])
    by_book = kind in ("blocks", "alternating")
    if "seeds" in section or not (by_book or kind == "sequential"):
        keywords["seeds"] = _seeds(section, "seeds")
    rows = keywords.get("sequence")
    if "seeds" in keywords and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        seeds = keywords["seeds"]  # every sequence with every seed
        keywords |= {"sequence": [row for row in rows for _ in seeds], "seeds": [*seeds] * len(rows)}
    made: orders.Orders = getattr(orders, kind)(sizes if by_book else sum(sizes), **keywords)
    return made
