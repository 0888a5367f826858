"""A sweep's design: its axes, and for each cell the problem and the values that it trains with."""

from __future__ import annotations

import contextlib
import itertools
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._convert import Array
from .._data import Dataset
from .._result import Result
from .problem import ROWS, Problem, argument_of, on_host
from .recipe import FIRST_NUMBERS, TRAINING_NUMBERS

MOST_RUNS = 2**48
_INDEX = "_index"


class Variant(NamedTuple):
    """A position among the data sets, the networks and the optimizers."""

    data: int
    net: int
    optimizer: int


CHOICES = Variant._fields
APART = (*CHOICES, "batch_size")  # runs that differ in one of these can't train in one call
_OTHER_NUMBERS = ""
_SEQUENCE = (*APART, *FIRST_NUMBERS, _OTHER_NUMBERS, *TRAINING_NUMBERS, *ROWS[:-1], "seed", "order")


class Coordinate(NamedTuple):
    dims: tuple[str, ...]
    values: Array


@dataclass(frozen=True, eq=False)
class Design:
    """All but the data.

    Attributes:
        names: The keys of `data`, `net` and `optimizer`, for those that are dictionaries.
        problems: One for each variant that some cell has.
        paired: Groups of settings that move together, along the axis of the first.
    """

    names: dict[str, Array]
    problems: dict[Variant, Problem]
    paired: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def of(cls, given: Mapping[str, Any], records: int) -> Design:
        """`given` is the arguments of `sweep`."""
        names = {name: _names(given[name], name) for name in CHOICES if isinstance(given[name], Mapping)}
        nets, optimizers = (options(given[name]) for name in ("net", "optimizer"))
        inits = for_each(given, "init", "net")
        orders = for_each(given, "orders", "data")
        on_hosts = {id(each): on_host(each) for each in {id(each): each for each in orders}.values()}
        paired, problems = _groups(given["paired"]), {}
        for variant in variants(names, paired):
            chosen = {
                "net": nets[variant.net],
                "init": inits[variant.net],
                "orders": on_hosts[id(orders[variant.data])],
                "optimizer": optimizers[variant.optimizer],
            }
            with naming(names, variant):
                problems[variant] = Problem.of({**given, **chosen}, records)
        records = min(records, max(problem.most_steps for problem in problems.values()))
        design = cls(names, {key: replace(problem, records=records) for key, problem in problems.items()}, paired)
        design._check()
        return design

    def _check(self) -> None:
        for group in self.paired:
            if unknown := [name for name in group if name not in self.lengths]:
                raise ValueError(f"paired has {unknown[0]!r}, but the settings are {', '.join(self.lengths)}")
            _check_paired_lengths(group, self.lengths)
        for name, (dims, values) in self.coordinates.items():
            if len(set(dims)) < len(dims):
                raise ValueError(
                    f"{name} can't be paired with optimizer, since each optimizer has its own values of it"
                )
            if dims == (name,):
                _check_labels(values, argument_of(name))
        for variant, problem in self.problems.items():
            with naming(self.names, variant):
                for name, values in problem.settings.items():
                    if self.axis_of.get(name) == name + _INDEX:
                        _check_labels(values, name)
        seeded = (problem.init is None or problem.net._shape.has_dropout for problem in self.problems.values())
        if self.lengths["seed"] > 1 and not any(seeded):
            raise ValueError("init gives the weights and there is no dropout, so all init_seeds would train alike")
        if (runs := math.prod(self.shape)) > MOST_RUNS:
            raise ValueError(f"the axes make {runs:,} runs, but a sweep takes at most {MOST_RUNS:,}")

    @property
    def first(self) -> Problem:
        """For what all problems share: the type, the records and the batch sizes."""
        return next(iter(self.problems.values()))

    @property
    def is_plain(self) -> bool:
        """Whether it is one problem, on the product of its settings, from weights that seeds give."""
        return not self.names and not self.paired and self.first.init is None

    @cached_property
    def lengths(self) -> dict[str, int]:
        """How many values each setting has, in the sequence of the axes."""
        found = {name: {len(names)} for name, names in self.names.items()}
        for problem in self.problems.values():
            for name, values in problem.settings.items():
                found.setdefault(name, set()).add(len(values))
        for name, counts in found.items():
            if len(counts - (set() if name in ("order", "init") else {1})) > 1:
                owners = {"order": "data sets", "init": "networks"}.get(name, "optimizers")
                listed = " and ".join(map(str, sorted(counts)))
                raise ValueError(f"the {owners} have {listed} values of {name}, but one axis needs as many from each")
        ordered = sorted(found, key=lambda name: _SEQUENCE.index(name if name in _SEQUENCE else _OTHER_NUMBERS))
        return {name: max(found[name]) for name in ordered}

    @cached_property
    def by_optimizer(self) -> dict[str, Array]:
        """`(optimizers, values)` of the numbers in which the optimizers differ, and NaN where one lacks it."""
        settings = {variant.optimizer: problem.settings for variant, problem in sorted(self.problems.items())}
        tables = {}
        for name, length in self.lengths.items():
            own = [each[name] for each in settings.values() if name in each]
            if not all(np.array_equal(own[0], other) for other in own) or (
                length == 1 and 0 < len(own) < len(settings)
            ):
                rows = (settings[place].get(name, np.nan) for place in range(len(settings)))
                tables[name] = np.stack([np.broadcast_to(row, length) for row in rows])
        return tables

    @cached_property
    def axis_of(self) -> dict[str, str]:
        """For each setting that has several values. Where these differ by optimizer, the axis only counts them."""
        leaders = {name: group[0] for group in self.paired for name in group}
        varied = {name: leaders.get(name, name) for name, length in self.lengths.items() if length > 1}
        return {name: leader + _INDEX * (leader in self.by_optimizer) for name, leader in varied.items()}

    @cached_property
    def axes(self) -> tuple[str, ...]:
        return tuple(axis for name, axis in self.axis_of.items() if leader_of(axis) == name)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.lengths[leader_of(axis)] for axis in self.axes)

    def axis(self, setting: str | None) -> int | None:
        """The number of the axis along which it changes."""
        return self.axes.index(self.axis_of[setting]) if setting in self.axis_of else None

    @cached_property
    def apart(self) -> tuple[int, ...]:
        """The axes whose cells can't share a shard."""
        return tuple(sorted({axis for axis in map(self.axis, APART) if axis is not None}))

    @cached_property
    def coordinates(self) -> dict[str, Coordinate]:
        """A setting with a single value has no dimension."""
        found, values = (
            {},
            {name: each for problem in self.problems.values() for name, each in problem.settings.items()},
        )
        for name, each in ((name, (values | self.names | self.by_optimizer)[name]) for name in self.lengths):
            dims = (self.axis_of["optimizer"],) if name in self.by_optimizer else ()
            if name in self.axis_of:
                found[name] = Coordinate((*dims, self.axis_of[name]), each)
            else:
                found[name] = Coordinate(dims, each.reshape(each.shape[:-1]))
        counters = (pair for pair in zip(self.axes, self.shape, strict=True) if pair[0] not in found)
        return found | {axis: Coordinate((axis,), np.arange(size)) for axis, size in counters}

    def labels(self, cells: Array) -> dict[str, Array]:
        """Each coordinate at these `(axes, runs)` positions: one value a run, or one for all."""
        along = dict(zip(self.axes, cells, strict=True))
        return {
            name: np.atleast_1d(values[tuple(along[dim] for dim in dims)])
            for name, (dims, values) in self.coordinates.items()
        }

    def runs(self, cells: Array) -> Runs:
        """Those at these `(axes, runs)` positions, which differ along no axis that is `apart`."""
        positions = {name: cells[self.axes.index(axis)] for name, axis in self.axis_of.items()}
        variant = Variant(*(int(positions[name][0]) if name in positions else 0 for name in CHOICES))
        return Runs(self, variant, cells, positions)

    def repeats(self, cells: Array) -> Array:
        """Which of these `(axes, runs)` cells equal an earlier one, since an axis means nothing to their problem."""
        found = np.zeros(cells.shape[1], bool)
        for variant, problem in self.problems.items():
            own = (name for name in self.axis_of if name in CHOICES or len(problem.settings.get(name, ())) > 1)
            if idle := list(set(range(len(self.axes))) - set(map(self.axis, own))):
                places = ((self.axis(name), place) for name, place in variant._asdict().items())
                is_own = np.all([cells[axis] == place for axis, place in places if axis is not None], axis=0)
                found |= is_own & cells[idle].any(axis=0)
        return found

    def together(self, cells: Array) -> list[list[int]]:
        """The numbers of these `(axes, runs)` cells, in groups that one call can train."""
        groups: dict[tuple[int, ...], list[int]] = {}
        for number, places in enumerate(cells[list(self.apart)].T.tolist()):
            groups.setdefault(tuple(places), []).append(number)
        return list(groups.values())

    def first_cells(self) -> list[Array]:
        """The first `(axes, 1)` cell of each variant and batch size."""
        spans = (range(size if axis in self.apart else 1) for axis, size in enumerate(self.shape))
        return [np.array(cell, np.int64).reshape(-1, 1) for cell in itertools.product(*spans)]


@dataclass(frozen=True, eq=False)
class Runs:
    """Cells that one call can train."""

    design: Design
    variant: Variant
    cells: Array
    positions: dict[str, Array]

    def __len__(self) -> int:
        return int(self.cells.shape[1])

    @property
    def problem(self) -> Problem:
        return self.design.problems[self.variant]

    @property
    def batch_size(self) -> int:
        return int(self.problem.values(self.positions)["batch_size"][0])

    def train(self, data: Dataset, most_steps: int | None = None, **options: Any) -> Result:
        return self.problem.train(data, self.positions, len(self), most_steps, **options)


def leader_of(axis: str) -> str:
    """The setting after which it is named."""
    return axis.removesuffix(_INDEX)


def options(given: Any) -> list[Any]:
    return list(given.values()) if isinstance(given, Mapping) else [given]


def for_each(given: Mapping[str, Any], argument: str, choice: str) -> list[Any]:
    """An argument for each of the data sets or the networks. They share it, unless it is a dictionary like theirs."""
    value, owners = given[argument], given[choice]
    if not isinstance(value, Mapping):
        return [value] * len(options(owners))
    if not isinstance(owners, Mapping):
        raise TypeError(f"{argument} is a dictionary, which in a sweep goes with a dictionary as {choice}")
    if set(value) != set(owners):
        raise ValueError(f"{argument} has the keys {list(value)}, but needs those of {choice}: {list(owners)}")
    return [value[name] for name in owners]


def variants(names: Mapping[str, Array], paired: Iterable[tuple[str, ...]]) -> list[Variant]:
    lengths = {name: len(names[name]) if name in names else 1 for name in CHOICES}
    groups = [tuple(name for name in group if name in names) for group in paired]
    for group in groups:
        _check_paired_lengths(group, lengths)
    every = (Variant(*places) for places in itertools.product(*map(range, lengths.values())))
    return [one for one in every if all(len({getattr(one, name) for name in group}) <= 1 for group in groups)]


def in_words(names: Mapping[str, Array], variant: Variant) -> str:
    return ", ".join(f"{name} {labels[getattr(variant, name)].item()!r}" for name, labels in names.items())


@contextlib.contextmanager
def naming(names: Mapping[str, Array], variant: Variant) -> Iterator[None]:
    """Says which variant a mistake is in."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if not names or type(error) not in (ValueError, TypeError):
            raise
        raise type(error)(f"with {in_words(names, variant)}: {error}") from error


def _names(given: Mapping[Any, Any], argument: str) -> Array:
    keys = list(given)
    if not keys:
        raise ValueError(f"{argument} is an empty dictionary, but needs at least one entry")
    if all(isinstance(key, str) and key and "\0" not in key for key in keys):
        _check_labels(np.array([key.casefold() for key in keys]), f"{argument}, if case is ignored,")
        return np.array(keys)
    if all(isinstance(key, numbers.Real) and not isinstance(key, bool) and abs(float(key)) < 2**63 for key in keys):
        return np.array(keys)
    raise TypeError(f"{argument} has the keys {keys}, but they must be all names or all numbers")


def _groups(paired: Any) -> tuple[tuple[str, ...], ...]:
    """Users name some settings as `sweep` takes them, and others as the result has them."""
    if paired is None:
        return ()
    wanted = "names such as ('seed', 'order'), or a list of such groups"
    listed = list(paired) if isinstance(paired, (list, tuple)) else [paired]
    groups = [listed] if listed and all(isinstance(name, str) for name in listed) else listed
    for group in groups:
        if not isinstance(group, (list, tuple)) or len(group) < 2 or not all(isinstance(name, str) for name in group):
            raise TypeError(f"paired must be two or more {wanted}, got {paired!r}")
    settings = {argument_of(name): name for name in ("seed", "order")}
    found = tuple(tuple(settings.get(name, name) for name in group) for group in groups)
    if found:
        _check_labels(np.concatenate(found), "paired", "a setting can be in only one group")
    return found


def _check_paired_lengths(group: tuple[str, ...], lengths: Mapping[str, int]) -> None:
    if len({lengths[name] for name in group}) > 1:
        counts = " and ".join(f"{lengths[name]:,} of {name}" for name in group)
        raise ValueError(f"paired settings need as many values each, but there are {counts}")


def _check_labels(values: Array, name: str, rule: str = "the values along an axis must differ") -> None:
    ordered = np.sort(values)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        raise ValueError(f"{name} has {repeated[0]} twice, but {rule}")
