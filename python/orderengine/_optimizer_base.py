"""What all optimizers share: checked settings, and their form for the engine."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from types import MappingProxyType
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _native
from ._convert import Array
from ._per_run import PerRun, frozen_floats, optional, per_run, vector
from .schedules import Schedule

Scales: TypeAlias = Mapping[str, ArrayLike] | None
AnySchedule: TypeAlias = Schedule | ArrayLike | None

SCALES = ("lr_scale", "decay_scale")
KINDS: dict[str, type[Optimizer]] = {}
"""The optimizers, by the names that the engine knows them by."""


class Optimizer:
    """What all optimizers share. An optimizer is an immutable description; a `State` holds its memory.

    Every number may be an array with one value a run. In a sweep each array is an axis of a grid, so their lengths may
    differ. Besides its own arguments, each optimizer takes these keywords.

    Attributes:
        schedule: One of `orderengine.schedules`, or factors of `lr`, `(steps,)` or `(runs, steps)`. It is indexed by
            the number of non-empty steps that a run's state has taken.
        clip_norm: As `clip_grad_norm_`, over all the tensors that train, before any decay. `inf` clips nothing.
        lr_scale: `{pattern: factor}`, with `fnmatch` patterns over the names of `net.unflatten`. The last match wins,
            and a pattern that matches nothing is an error. A factor of 0 freezes a tensor, moments and all.
        decay_scale: Likewise, for `weight_decay`.
    """

    _KIND: ClassVar[str]
    family: ClassVar[str]
    """Optimizers of one family can carry on each other's states."""

    lr: PerRun
    weight_decay: PerRun
    schedule: Schedule | Array | None
    clip_norm: PerRun | None
    lr_scale: Mapping[str, PerRun] | None
    decay_scale: Mapping[str, PerRun] | None
    _own: dict[str, Any]
    _handle: _native.Optimizer | None

    def __init_subclass__(cls, kind: str | None = None, family: str | None = None) -> None:
        if kind is not None:
            cls._KIND, cls.family, KINDS[kind] = kind, family or kind, cls

    def __init__(self) -> None:
        raise TypeError("Optimizer is only a base class; use one such as SGD, Adam or AdamW")

    @classmethod
    def _arguments(cls) -> list[str]:
        return list(inspect.signature(KINDS[cls._KIND]).parameters)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in self._arguments()}
        return {name: dict(value) if name in SCALES and value else value for name, value in state.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        KINDS[self._KIND].__init__(self, **state)

    def _but(self, **changes: Any) -> Optimizer:
        return KINDS[self._KIND](**self.__getstate__() | changes)

    def _set(
        self, schedule: AnySchedule, clip_norm: ArrayLike | None, lr_scale: Scales, decay_scale: Scales, **own: Any
    ) -> None:
        """`own` are the checked arguments of the class, which the engine has settings of the same names for."""
        vars(self).update(
            own,
            _own=own,
            schedule=_schedule(schedule),
            clip_norm=optional(clip_norm, "clip_norm"),
            lr_scale=_scales(lr_scale, "lr_scale"),
            decay_scale=_scales(decay_scale, "decay_scale"),
        )
        lengths = {np.size(values) for _, values in self._numbers()} | {len(self._rows()) or 1}
        is_grid = len(lengths - {0, 1}) > 1  # which only a sweep takes; its values are checked all the same
        handle = self._build(max(lengths) if is_grid else None)
        vars(self)["_handle"] = None if is_grid else handle

    def _settings(self) -> dict[str, Any]:
        """The engine's settings: numbers, flags, tuples of numbers, or None for those that are left out."""
        return self._own | {"clip_norm": self.clip_norm}

    def _numbers(self) -> Iterator[tuple[str, PerRun]]:
        """Each number that may differ by run, under the name of the axis that a sweep makes of it."""
        for name, value in self._settings().items():
            if isinstance(value, tuple):
                yield from ((f"{name.removesuffix('s')}{place}", item) for place, item in enumerate(value, 1))
            elif value is not None and not isinstance(value, bool):
                yield name, value
        for name in SCALES:
            yield from ((f"{name}_{place}", item) for place, item in enumerate((getattr(self, name) or {}).values()))
        if isinstance(self.schedule, Schedule):
            yield from ((f"schedule_{name}", item) for name, item in self.schedule.settings.items())

    def _rows(self) -> Array:
        """Of a schedule that is an array."""
        is_array = isinstance(self.schedule, np.ndarray)
        return _convert.matrix(self.schedule, "schedule", "steps") if is_array else np.empty((0, 0))

    def _build(self, length: int | None = None) -> _native.Optimizer:
        def vectors(numbers: Mapping[str, Any] | None) -> dict[str, Array]:
            return {name: vector(values, length) for name, values in (numbers or {}).items() if values is not None}

        settings: dict[str, Any] = {}
        for name, value in self._settings().items():
            settings |= (
                {f"{name}[{k}]": item for k, item in enumerate(value)} if isinstance(value, tuple) else {name: value}
            )
        numbers = vectors(settings), vectors(self.lr_scale), vectors(self.decay_scale)
        if isinstance(self.schedule, Schedule):
            return _native.Optimizer(self._KIND, *numbers, self.schedule.shape, vectors(self.schedule.settings))
        rows = self._rows()
        rows = np.resize(rows, (length, rows.shape[1])) if length and len(rows) > 1 else rows
        return _native.Optimizer(self._KIND, *numbers, None if self.schedule is None else rows, {})

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable; make a new one to change {name}")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, edgeitems=2):
            settings = [f"{name}={value!r}" for name, value in self.__getstate__().items() if value is not None]
        return f"{type(self).__name__}({', '.join(settings)})"


def several(values: Any, name: str, wanted: str, count: int) -> tuple[PerRun, ...]:
    """An argument such as `betas`, of which each entry may be an array."""
    complaint = f"{name} must be {wanted}, got {_convert.describe(values)}"
    try:
        items = list(values)
    except TypeError:
        raise TypeError(complaint) from None
    if len(items) != count:
        raise ValueError(complaint)
    return tuple(per_run(item, f"{name}[{place}]") for place, item in enumerate(items))


def _schedule(schedule: AnySchedule) -> Schedule | Array | None:
    if isinstance(schedule, str) or callable(schedule):
        raise TypeError(
            "schedule must be one such as orderengine.schedules.cosine(), or an array with a factor of lr for each "
            f"step, got {_convert.describe(schedule)}"
        )
    return schedule if schedule is None or isinstance(schedule, Schedule) else frozen_floats(schedule, "schedule")


def _scales(scales: object, name: str) -> Mapping[str, PerRun] | None:
    if scales is None:
        return None
    if not isinstance(scales, Mapping):
        raise TypeError(f"{name} must be a dictionary such as {{'*.bias': 0}}, got {_convert.describe(scales)}")
    for pattern in scales:
        if "\0" in _convert.instance(pattern, str, f"each key of {name}", "a pattern such as '*.bias'"):
            raise ValueError(f"{name} has the pattern {pattern!r}, but none can hold a null character")
    factors = {pattern: per_run(factor, f"{name}[{pattern!r}]") for pattern, factor in scales.items()}
    return MappingProxyType(factors) if factors else None


def factor_of(tensor: str, scales: Mapping[str, PerRun] | None) -> PerRun:
    """That of the last pattern that matches its name, or 1."""
    return [1, *(factor for pattern, factor in (scales or {}).items() if fnmatchcase(tensor, pattern))][-1]


def checked_optimizer(optimizer: object) -> Optimizer:
    return _convert.instance(optimizer, Optimizer, "optimizer", "one of orderengine's, such as SGD, Adam or AdamW")


def optimizer_handle(optimizer: object) -> _native.Optimizer:
    rule = checked_optimizer(optimizer)
    return rule._handle or rule._build()  # which refuses a grid
