"""A design as JSON plus a few arrays, from which it can be compared and built again."""

from __future__ import annotations

import functools
import hashlib
import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._convert import Array
from .._data import Dataset
from .._layered import as_plain_data, from_plain_data
from .._network import MLP
from .._order_parts import Kind, Part, Shuffle
from ..orders import Orders
from .design import Design, Variant, in_words, variants
from .problem import AXES, Problem
from .recipe import Recipe

_HASHED_VALUES = 2**20
_SHOWN_VALUES = 8
_ORDER_ARRAYS = ("indices", "sizes", "sequence", "padded_as", "seeds", "left_out", "left_out_ranks", "rank_seeds")
_ORDER_NUMBERS = ("block_length", "epochs", "first_epoch", "draws")
# These are left out of a description, so that older stores keep their fingerprints.
_DEFAULTS: dict[str, Any] = {"init_scheme": "pytorch", "choices": {}, "example_weights": None, "init": None}
_LAYOUT = ("names", "paired")
_TABLES = {"schedule": "schedules", "example_weights": "example_weights"}


def describe_array(array: Array, dtype: str | None = None) -> list[Any] | str:
    """A few values as they are, and more as their shape and digest. Type, stride and byte order don't count."""
    if array.ndim == 1 and array.size <= _SHOWN_VALUES and dtype is None:
        return list(array.tolist())
    digest = hashlib.sha256()
    rows = max(1, _HASHED_VALUES * len(array) // max(1, array.size))
    for first in range(0, len(array), rows):
        piece = array[first : first + rows]
        digest.update(piece.astype(dtype or ("<f8" if array.dtype.kind == "f" else "<i8"), order="C").data)
    return f"{' x '.join(map(str, array.shape))} values, sha256 {digest.hexdigest()[:32]}"


def describe_data(data: Dataset | None) -> dict[str, Any] | None:
    if data is None:
        return None
    return {"x": describe_array(np.asarray(data.x), "<f8"), "y": describe_array(np.asarray(data.y), "<f8")}


def describe_each(design: Design, data: Sequence[Dataset | None]) -> dict[str, Any] | None:
    """Of the data sets, by their names if they have any."""
    if "data" not in design.names or data[0] is None:
        return describe_data(data[0])
    return dict(zip(map(str, design.names["data"].tolist()), map(describe_data, data), strict=True))


def data_entry(description: dict[str, Any], argument: str, place: int) -> dict[str, Any] | None:
    """What `describe_data` gave for one position along `data`."""
    entry: dict[str, Any] | None = description[argument]
    return list(entry.values())[place] if entry and "data" in description.get("names", ()) else entry


def describe_design(design: Design) -> dict[str, Any]:
    if design.is_plain:
        return describe_problem(design.first)
    return {
        "names": {name: labels.tolist() for name, labels in design.names.items()},
        "paired": design.paired,
        "problems": {in_words(design.names, key): describe_problem(each) for key, each in design.problems.items()},
    }


def describe_problem(problem: Problem) -> dict[str, Any]:
    choices = dict(problem.recipe.choices)
    tables = {_TABLES[name]: describe_array(table) for name, table in problem.recipe.tables.items()}
    nesterov = choices.pop("nesterov", False)
    optional = {
        "init_scheme": problem.init_scheme,
        "choices": choices,
        "example_weights": tables.get("example_weights"),
        "init": None if problem.init is None else describe_array(problem.init),
    }
    return {
        "net": as_plain_data(problem.net),
        "orders": {str(number): _describe_part(part) for number, part in enumerate(problem.orders._parts)},
        "optimizer": problem.recipe.optimizer,
        "nesterov": nesterov,
        "schedules": tables.get("schedules"),
        "settings": {name: describe_array(values) for name, values in problem.settings.items()},
        "dtype": problem.dtype,
        "records": problem.records,
    } | {name: value for name, value in optional.items() if value != _DEFAULTS[name]}


def with_defaults(problem: dict[str, Any]) -> dict[str, Any]:
    return _DEFAULTS | problem


def comparable(description: dict[str, Any]) -> dict[str, Any]:
    """In one form for all designs. A problem that is alone stands at the top, as in a plain design."""
    problems = {words: with_defaults(each) for words, each in description.get("problems", {"": {}}).items()}
    rest = {name: value for name, value in description.items() if name != "problems"}
    return {"names": {}, "paired": []} | problems.pop("", {}) | rest | {"problems": problems}


def _describe_part(part: Part) -> dict[str, Any]:
    arrays = {name: describe_array(getattr(part, name)) for name in _ORDER_ARRAYS if getattr(part, name) is not None}
    numbers = {name: getattr(part, name) for name in _ORDER_NUMBERS}
    return {"kind": part.kind.name.lower(), "shuffle": part.shuffle.name.lower(), **numbers, **arrays}


def _problem_arrays(problem: Problem) -> dict[str, Array]:
    arrays = {f"problem/{_TABLES[name]}": table for name, table in problem.recipe.tables.items()}
    for number, part in enumerate(problem.orders._parts):
        found = {name: getattr(part, name) for name in _ORDER_ARRAYS}
        arrays |= {f"problem/orders_{number}_{name}": array for name, array in found.items() if array is not None}
    return arrays if problem.init is None else arrays | {"problem/init": problem.init}


def design_arrays(design: Design) -> tuple[dict[str, Array], dict[str, dict[str, str]]]:
    """What `rebuild` reads besides the coordinates, and for each problem the names under which it finds its own."""
    if design.is_plain:
        return _problem_arrays(design.first), {}
    arrays: dict[str, Array] = {}
    homes: dict[str, dict[str, str]] = {}
    for variant, problem in design.problems.items():
        own = homes[in_words(design.names, variant)] = {}
        for key, array in (_problem_arrays(problem) | problem.settings).items():
            stem = key if "/" in key else f"problem/values_of_{key}"
            names = (f"{stem}_{number}" for number in itertools.count())
            own[key] = next(name for name in names if _are_same(arrays.setdefault(name, array), array))
    return arrays, homes


def _are_same(first: Array, second: Array) -> bool:
    return first is second or (first.dtype == second.dtype and np.array_equal(first, second))


def rebuild(description: dict[str, Any], homes: Mapping[str, dict[str, str]], read: Callable[[str], Array]) -> Design:
    if "problems" not in description:
        return Design({}, {Variant(0, 0, 0): _rebuild_problem(description, read)})
    names = {name: np.array(labels) for name, labels in description["names"].items()}
    paired, once = tuple(map(tuple, description["paired"])), functools.cache(read)

    def problem(words: str) -> Problem:
        return _rebuild_problem(description["problems"][words], lambda key: once(homes[words][key]))

    return Design(names, {variant: problem(in_words(names, variant)) for variant in variants(names, paired)}, paired)


def _rebuild_problem(description: dict[str, Any], read: Callable[[str], Array]) -> Problem:
    parts = []
    for number, part in description["orders"].items():
        fields: dict[str, Any] = {name: part[name] for name in _ORDER_NUMBERS}
        fields |= {name: read(f"problem/orders_{number}_{name}") for name in _ORDER_ARRAYS if name in part}
        parts.append(Part(Kind[part["kind"].upper()], shuffle=Shuffle[part["shuffle"].upper()])._replace(**fields))
    description = with_defaults(description)
    tables = {name: read(f"problem/{key}") for name, key in _TABLES.items() if description[key] is not None}
    return Problem(
        from_plain_data(description["net"]),
        Orders(tuple(parts)),
        Recipe(description["optimizer"], description["choices"] | {"nesterov": description["nesterov"]}, tables),
        {name: np.atleast_1d(read(name)) for name in description["settings"]},
        description["dtype"],
        description["records"],
        description["init_scheme"],
        None if description["init"] is None else read("problem/init"),
    )


def fits_first_format(problem: Problem) -> bool:
    """Whether a release that knows only format 1 could train for it."""
    left_out = any(part.left_out is not None or part.left_out_ranks is not None for part in problem.orders._parts)
    is_plain = problem.recipe.optimizer in ("sgd", "adam", "adamw") and set(problem.settings) <= set(AXES)
    return (
        is_plain and isinstance(problem.net, MLP) and problem.init_scheme == _DEFAULTS["init_scheme"] and not left_out
    )


def as_json(description: dict[str, Any]) -> str:
    return json.dumps(description, separators=(",", ":"))


def fingerprint(description: dict[str, Any]) -> str:
    return hashlib.sha256(as_json(description).encode()).hexdigest()


def differences(stored: dict[str, Any], given: dict[str, Any]) -> str:
    """What differs, in words; empty if nothing does."""
    found = list(_differences(json.loads(as_json(stored)), json.loads(as_json(given)), ""))
    return "; ".join(found[:_SHOWN_VALUES] + [f"and {len(found) - _SHOWN_VALUES} more"] * (len(found) > _SHOWN_VALUES))


def _differences(stored: Any, given: Any, path: str) -> Iterator[str]:
    if not path and any(stored.get(key) != given.get(key) for key in _LAYOUT):  # the rest then follows from these
        stored, given = ({key: each.get(key) for key in _LAYOUT} for each in (stored, given))
    if isinstance(stored, dict) and isinstance(given, dict):
        for key in stored | given:
            yield from _differences(stored.get(key), given.get(key), f"{path}.{key}")
    elif path.endswith(".layers") and isinstance(stored, list) and isinstance(given, list):
        for place, (there, here) in enumerate(itertools.zip_longest(stored, given)):
            yield from _differences(there, here, f"{path}[{place}]")
    elif stored != given:
        yield f"{path[1:]} is {json.dumps(stored)} there, but {json.dumps(given)} here"
