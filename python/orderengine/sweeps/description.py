"""A problem as JSON plus a few arrays, from which it can be compared and built again."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._convert import Array
from .._data import Dataset
from .._layered import as_plain_data, from_plain_data
from .._network import MLP
from .._order_parts import Kind, Part, Shuffle
from ..orders import Orders
from .problem import AXES, Problem
from .recipe import Recipe

_HASHED_VALUES = 2**20
_SHOWN_VALUES = 8
_ORDER_ARRAYS = ("indices", "sizes", "sequence", "padded_as", "seeds", "left_out", "left_out_ranks", "rank_seeds")
_ORDER_NUMBERS = ("block_length", "epochs", "first_epoch", "draws")
# These are left out of a description, so that older stores keep their fingerprints.
_DEFAULTS: dict[str, Any] = {"init_scheme": "pytorch", "choices": {}, "example_weights": None}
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


def describe_problem(problem: Problem) -> dict[str, Any]:
    choices = dict(problem.recipe.choices)
    tables = {_TABLES[name]: describe_array(table) for name, table in problem.recipe.tables.items()}
    nesterov = choices.pop("nesterov", False)
    optional = {
        "init_scheme": problem.init_scheme,
        "choices": choices,
        "example_weights": tables.get("example_weights"),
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


def with_defaults(description: dict[str, Any]) -> dict[str, Any]:
    return _DEFAULTS | description


def _describe_part(part: Part) -> dict[str, Any]:
    arrays = {name: describe_array(getattr(part, name)) for name in _ORDER_ARRAYS if getattr(part, name) is not None}
    numbers = {name: getattr(part, name) for name in _ORDER_NUMBERS}
    return {"kind": part.kind.name.lower(), "shuffle": part.shuffle.name.lower(), **numbers, **arrays}


def problem_arrays(problem: Problem) -> dict[str, Array]:
    """What `rebuild` reads, besides the settings."""
    arrays = {f"problem/{_TABLES[name]}": table for name, table in problem.recipe.tables.items()}
    for number, part in enumerate(problem.orders._parts):
        found = {name: getattr(part, name) for name in _ORDER_ARRAYS}
        arrays |= {f"problem/orders_{number}_{name}": array for name, array in found.items() if array is not None}
    return arrays


def rebuild(description: dict[str, Any], read: Callable[[str], Array]) -> Problem:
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
    return "; ".join(_differences(stored, json.loads(as_json(given)), ""))


def _differences(stored: Any, given: Any, path: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(given, dict):
        for key in stored | given:
            yield from _differences(stored.get(key), given.get(key), f"{path}.{key}")
    elif path.endswith(".layers") and isinstance(stored, list) and isinstance(given, list):
        for place, (there, here) in enumerate(itertools.zip_longest(stored, given)):
            yield from _differences(there, here, f"{path}[{place}]")
    elif stored != given:
        yield f"{path[1:]} is {json.dumps(stored)} there, but {json.dumps(given)} here"
