"""Where the cells of a stored design lie in a larger one, or why they don't."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._convert import Array
from .._order_parts import PER_RUN
from ..orders import Orders
from . import description
from .design import CHOICES, Design, Variant, naming
from .problem import ROWS, Problem, argument_of

_SHARED = ("triton_precision", "keep", "outputs")


class Described(NamedTuple):
    design: Design
    description: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Embedding:
    """For each axis of the larger design.

    Attributes:
        axes: The stored design's axis, or None if that had one value.
        places: Each position's on that axis, or -1 if it is new.
        nets: The same for the networks, which need not have an axis.
    """

    axes: tuple[str | None, ...]
    places: tuple[Array, ...]
    nets: Array


def embed(old: Described, new: Described) -> Embedding:
    """Raises a `ValueError` that says what stands in the way."""
    shared = (
        {name: each.description[name] for name in _SHARED} | {"paired": each.design.paired} for each in (old, new)
    )
    _check_same(*shared)
    refusals = []
    for choices in itertools.product(*(_candidates(name, old.design, new.design) for name in CHOICES)):
        try:
            return _embed(old, new, dict(zip(CHOICES, choices, strict=True)))
        except ValueError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _candidates(name: str, old: Design, new: Design) -> list[Array]:
    """The new positions of the stored data sets, networks or optimizers. One that had no name may be any."""
    if name not in old.names:
        return [np.array([place]) for place in range(new.lengths.get(name, 1))]
    if name not in new.names:
        raise ValueError(f"{name} is a dictionary there, with the keys {old.names[name].tolist()}, but not here")
    return [_positions(name, old.names[name], new.names[name])]


def _positions(name: str, stored: Array, given: Array) -> Array:
    found = {value: place for place, value in enumerate(given.tolist())}
    if lost := [value for value in stored.tolist() if value not in found]:
        more = f" and {len(lost) - 1:,} more" if lost[1:] else ""
        raise ValueError(f"{argument_of(name)} has {lost[0]!r}{more} there, but not here")
    return np.array([found[value] for value in stored.tolist()])


def _embed(old: Described, new: Described, choices: Mapping[str, Array]) -> Embedding:
    claims = list(choices.items())
    for variant, problem in old.design.problems.items():
        larger = Variant(*(int(choices[name][place]) for name, place in variant._asdict().items()))
        if larger not in new.design.problems:
            raise ValueError("the paired settings have other partners there")
        with naming(new.design.names, larger):
            for argument in ("data", "held_out"):
                sides = (old.description, variant.data), (new.description, larger.data)
                _check_same(*({argument: description.data_entry(each, argument, place)} for each, place in sides))
            claims += _settings_positions(problem, new.design.problems[larger])
    stored: dict[str, str | None] = dict.fromkeys(new.design.axes)
    stored |= {new.design.axis_of[name]: axis for name, axis in old.design.axis_of.items()}
    sizes = dict(zip(old.design.axes, old.design.shape, strict=True))
    places = []
    for axis, length in zip(new.design.axes, new.design.shape, strict=True):
        own = [name for name, each in new.design.axis_of.items() if each == axis]
        made = [positions for name, positions in claims if name in own]
        if any(len(each) != sizes.get(stored[axis] or "", 1) or not np.array_equal(each, made[0]) for each in made):
            raise ValueError(f"the values of {' and '.join(own)} that share a position there must share one here")
        # Where only new optimizers have the number, a stored run is the same at each of its values.
        places.append(_inverse(made[0], length) if made else np.zeros(length, np.int64))
    return Embedding(tuple(stored.values()), tuple(places), _inverse(choices["net"], new.design.lengths.get("net", 1)))


def _settings_positions(old: Problem, new: Problem) -> Iterator[tuple[str, Array]]:
    """The new positions of the stored values, for each setting that has several now."""
    stored = {"label_smoothing": np.zeros(1)} | old.settings
    positions = {}
    for name, values in new.settings.items():
        if name in ROWS and len(stored.get(name, ())) > len(values):
            raise ValueError(f"{argument_of(name)} has {len(stored[name]):,} rows there, but {len(values):,} here")
        if name not in stored:
            positions[name] = np.arange(len(values))
        elif name in ROWS:
            positions[name] = _row_positions(_rows(old, name), _rows(new, name))
        else:
            positions[name] = _positions(name, stored[name], values)
    part = new.part(positions)
    if "label_smoothing" not in old.settings:
        part = replace(part, settings={name: each for name, each in part.settings.items() if name != "label_smoothing"})
    _check_same(*(description.with_defaults(description.describe_problem(_unpadded(each))) for each in (old, part)))
    return ((name, each) for name, each in positions.items() if len(new.settings[name]) > 1)


def _rows(problem: Problem, name: str) -> list[tuple[bytes, ...]]:
    """What tells each row of a table, or each order, from the others."""
    if name != "order":
        return [(row.tobytes(),) for row in np.asarray(problem.init if name == "init" else problem.recipe.tables[name])]
    columns = []
    for part, field in itertools.product(problem.orders._parts, PER_RUN):
        if (rows := getattr(part, field)) is not None:
            keys = [(row[row >= 0] if field == "left_out" else row).astype(np.int64).tobytes() for row in rows]
            columns.append(keys * (problem.orders.runs // len(keys)))
    return list(zip(*columns, strict=True)) or [()]


def _row_positions(stored: list[tuple[bytes, ...]], given: list[tuple[bytes, ...]]) -> Array:
    """Rows may repeat. If one is lost, the first ones are taken, and comparing those says what differs."""
    free = defaultdict(list)
    for place in reversed(range(len(given))):
        free[given[place]].append(place)
    found = [free[row].pop() for row in stored if free[row]]
    return np.array(found) if len(found) == len(stored) else np.arange(len(stored))


def _unpadded(problem: Problem) -> Problem:
    """Each run's left-out examples are padded to the longest list, which may be a new run's."""
    parts = (
        part
        if part.left_out is None
        else part._replace(left_out=part.left_out[:, : 1 + max(np.nonzero(part.left_out >= 0)[1], default=0)])
        for part in problem.orders._parts
    )
    return replace(problem, orders=Orders(tuple(parts)))


def _inverse(positions: Array, length: int) -> Array:
    places = np.full(length, -1)
    places[positions] = np.arange(len(positions))
    return places


def _check_same(stored: dict[str, Any], given: dict[str, Any]) -> None:
    if found := description.differences(stored, given):
        if any(word in found for word in ("orders.", "schedules", "example_weights", "init is")):
            found += " (every stored row must still be there)"
        elif found.startswith("records is"):
            found += f" (no run has more records than steps, so ask for Keep(records={stored['records']}))"
        raise ValueError(found)
