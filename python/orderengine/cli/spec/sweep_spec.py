"""A spec becomes the arguments of `sweep`."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import orders, schedules
from ..._network import AnyNetwork
from ..._optimizer_base import KINDS, Optimizer
from ...inputs import arrays
from ...inputs.examples import Examples
from ...inputs.origin import Origin
from ...sweeps import Keep
from ...sweeps.recipe import TRAINING_NUMBERS
from ..arguments import UsageError
from . import nets
from .data import locate, paths_of, read_examples
from .keys import KEYS
from .section import Section, read_toml

_PASSED_ON = ("init_scheme", "paired", "dtype", "backend", "precision", "threads", "device", "memory", "shard_runs")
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
    "subsets": ("seeds", "keep", "order_seeds"),
    "leave_out": ("examples", "order_seeds"),
    "folds": ("k", "seed", "order_seeds"),
}


@dataclass
class Spec:
    """`arguments` are the keywords of `estimate`. `origins` are by name, which is None for a data set that is alone."""

    out: str
    arguments: dict[str, Any]
    origins: dict[Any, Origin]

    @property
    def notes(self) -> list[str]:
        told = ((name, note) for name, origin in self.origins.items() for note in origin.account.notes)
        return [note if name is None else f"with data '{name}': {note}" for name, note in told]


def read_out(path: Path) -> str:
    """Where the spec's store lies, without reading its data."""
    return _out(Section(read_toml(path)), path)


def read_spec(path: Path) -> Spec:
    top, folder = Section(read_toml(path)), path.parent
    data, net, optimizer = map(top.sections, ("data", "net", "optimizer"))
    order, keep = map(top.section, ("orders", "keep"))
    # What is quick to check goes before the data.
    arguments = top.given(*_PASSED_ON, *TRAINING_NUMBERS) | {
        "init_seeds": _seeds(top, "init_seeds"),
        "batch_size": top.several("batch_size") or 1,
        "optimizer": _axis({name: _optimizer(section, name) for name, section in optimizer.items()}),
    }
    if "example_weights" in top:
        arguments["example_weights"] = arrays.read_array(paths_of(top, "example_weights", folder)[0])
    saved = {name: pair for name, section in net.items() if (pair := nets.pretrained(section, folder))}
    losses = {saved[name][0].loss if name in saved else nets.loss_of(section) for name, section in net.items()}
    if len(losses) > 1:
        raise UsageError(f"the networks have the losses {' and '.join(sorted(losses))}, but need one to be compared")

    found = {name: read_examples(section, folder, min(losses)) for name, section in data.items()}
    networks = {name: saved[name][0] if name in saved else _net(section, found) for name, section in net.items()}
    arguments |= {
        "net": _axis(networks),
        "data": _axis({name: each.data for name, each in found.items()}),
        "held_out": _axis({name: each.held_out for name, each in found.items()}),
        "orders": _axis({name: _orders(order, each.sizes) for name, each in found.items()}),
        "keep": _keep(keep, list(found.values())),
    }
    if saved:
        arguments["init"] = _axis({name: saved[name][1] if name in saved else None for name in net})
    return Spec(_out(top, path), arguments, {name: each.data.origin for name, each in found.items()})


def _axis(named: dict[Any, Any]) -> Any:
    return named.get(None, named)


def _net(section: Section, found: dict[Any, Examples]) -> AnyNetwork:
    first, *others = (nets.network(section, each.data) for each in found.values())
    if any(other != first for other in others):
        sizes = (
            f"'{name}' has {each.data.origin.width} and {each.data.origin.outputs}" for name, each in found.items()
        )
        raise UsageError(f"one network must fit all data sets, but as inputs and outputs {', '.join(sizes)}")
    return first


def _out(top: Section, path: Path) -> str:
    name: str = top.get("out", f"{path.stem}.zarr")
    return name if "://" in name or not name else str(locate(name, path.parent))


def _keep(section: Section, found: list[Examples]) -> Keep:
    keywords = section.given(*KEYS["keep"])
    for key, name in section.given("predictions", "example_losses").items():
        if found[1:]:
            raise UsageError(f"{section.path(key)} is '{name}', but the spec has several data sets, whose rows differ")
        keywords[key] = found[0].data if name == "training" else found[0].held_out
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


def _optimizer(section: Section, name: str | None) -> Optimizer:
    own = (name or "").casefold()
    kind = section.choice("kind", KINDS, own if own in KINDS else "sgd")
    if own in KINDS and kind != own:
        raise UsageError(
            f"{section.path('kind')} is '{kind}', which [{section.name}] would take; rename that, or remove this"
        )
    near = [each for each in KINDS if each in own] + difflib.get_close_matches(own, KINDS, cutoff=0.75)
    if "kind" not in section and near and kind not in near:
        raise UsageError(f'[{section.name}] names no optimizer, so it needs a kind, such as kind = "{near[0]}"')
    keys = KINDS[kind]._arguments()
    section.allow_only(("kind", *keys), f"for {kind}")
    given = section.given(*keys)
    if isinstance(shaped := given.get("schedule"), (str, dict)):
        given["schedule"] = _schedule(
            section.section("schedule", {"shape": shaped} if isinstance(shaped, str) else None)
        )
    return KINDS[kind](**given)


def _schedule(section: Section) -> schedules.Schedule:
    shape = section.choice("shape", _SHAPES, "constant")
    keys = inspect.signature(_SHAPES[shape]).parameters
    section.allow_only(("shape", *keys), f"for the shape {shape}")
    return _SHAPES[shape](**section.given(*keys))


def _orders(section: Section, sizes: list[int]) -> orders.Orders:
    kind = section.choice("kind", _ORDER_KEYS, "shuffled")
    section.allow_only(("kind", "epochs", *_ORDER_KEYS[kind]), f"for {kind}")
    keywords = section.given("epochs", *_ORDER_KEYS[kind])
    by_book = kind in ("blocks", "alternating")
    if needed := [key for key in ("keep", "examples", "k") if key in _ORDER_KEYS[kind] and key not in section]:
        raise UsageError(f"orders.kind is '{kind}', which needs {section.path(needed[0])}")
    if "seeds" in section or ("seeds" in _ORDER_KEYS[kind] and not by_book):
        keywords["seeds"] = _seeds(section, "seeds")
    if "order_seeds" in section:
        keywords["order_seeds"] = _seeds(section, "order_seeds")
    each_run = {key: keywords.get(key) for key in ("seeds", "keep", "examples", "order_seeds")}
    counts = {key: len(each) for key, each in each_run.items() if isinstance(each, Sequence) and len(each) > 1}
    if len(set((counts := counts | section.given("k")).values())) > 1:
        listed = " and ".join(f"{section.path(key)} {count}" for key, count in counts.items())
        raise UsageError(f"these give the number of orders, and must agree: {listed}")
    rows = keywords.get("sequence")
    if "seeds" in keywords and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        seeds = keywords["seeds"]  # every sequence with every seed
        keywords |= {"sequence": [row for row in rows for _ in seeds], "seeds": [*seeds] * len(rows)}
    made: orders.Orders = getattr(orders, kind)(sizes if by_book else sum(sizes), **keywords)
    return made
