"""All that runs need to carry on, in memory and in a file."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert, _native
from ._convert import Array, RunSelection
from ._gpu import GpuArray
from ._optimizer_base import KINDS, Optimizer
from ._watch import Watch

FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

ARITHMETIC_VERSION: int = _native.arithmetic_version()
"""Rises whenever a release changes any bit of any result, random streams included."""


@dataclass(eq=False, repr=False)
class State:
    """All that runs need to carry on. Pass it as `init`; `state[indices]` selects and repeats runs.

    Attributes:
        weights: `(runs, P)`.
        first_moment: `(runs, P)`: the momentum buffer or the mean gradient. None for plain SGD.
        second_moment: `(runs, P)`: the mean square, for the optimizers that keep one.
        steps_taken: `(runs,)` non-empty steps so far, which index the schedule and drive Adam's bias correction.
        diverged_at: `(runs,)`, as in `Result`. A diverged run stays so.
        family: That of the optimizers that can carry this state on, such as `"adam"` for Adam and AdamW.
        third_moment: `(runs, P)` for centred RMSprop, or None.
        watch: What early stopping has seen, or None. `replace(state, watch=None)` lets stopped runs learn again.
    """

    weights: Array
    first_moment: Array | None
    second_moment: Array | None
    steps_taken: NDArray[np.int64]
    diverged_at: NDArray[np.int64]
    family: str
    arithmetic_version: int = ARITHMETIC_VERSION
    third_moment: Array | None = None
    watch: Watch | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, selection: RunSelection) -> State:
        runs = _convert.select_runs(selection, len(self))
        return replace(
            self,
            weights=self.weights[runs],
            first_moment=None if self.first_moment is None else self.first_moment[runs],
            second_moment=None if self.second_moment is None else self.second_moment[runs],
            steps_taken=self.steps_taken[runs],
            diverged_at=self.diverged_at[runs],
            third_moment=None if self.third_moment is None else self.third_moment[runs],
            watch=None if self.watch is None else self.watch._select(runs),
        )

    def save(self, path: FilePath) -> None:
        """Writes one file with nothing executable in it. After any failure the file is the old one or the new one."""
        _native.save_state(_parts(self, "state"), _file_name(path))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Reads what `save` or the C library wrote. A truncated, corrupt or newer file is a `ValueError`."""
        return cls._from_parts(_native.load_state(_file_name(path)))

    @classmethod
    def _from_parts(cls, parts: tuple[Any, ...]) -> Self:
        weights, first, second, taken, diverged_at, family, version, third, *watch = parts
        return cls(weights, first, second, taken, diverged_at, family, version, third, Watch._from_words(*watch))

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        raise TypeError("a State is no array; pass its .weights")

    def __repr__(self) -> str:
        return f"State({summary(self)}, family={self.family!r}, up to {self.steps_taken.max()} steps taken)"


class StateParts(NamedTuple):
    """A state as the engine reads it, field for field as in the C API's `oe_state`."""

    weights: Array | GpuArray
    first_moment: Array | GpuArray | None
    second_moment: Array | GpuArray | None
    steps_taken: Array
    diverged_at: Array
    family: str
    arithmetic_version: int
    third_moment: Array | GpuArray | None
    watch: Array | None
    best_weights: Array | GpuArray | None


def summary(state: State) -> str:
    runs, params = state.weights.shape
    stopped = "" if state.watch is None else f", {(state.watch.stopped_at >= 0).sum()} stopped"
    return f"{runs} runs x {params} {state.weights.dtype} weights, {(state.diverged_at >= 0).sum()} diverged{stopped}"


def starting_point(
    init: ArrayLike | State, optimizer: Optimizer, dtype: np.dtype[Any]
) -> Array | GpuArray | StateParts:
    if not isinstance(init, State):
        if isinstance(getattr(init, "state", None), State):
            raise TypeError(
                f"init is a {type(init).__name__}; "
                "pass its .state to carry the optimizer on, or its .weights to reset it"
            )
        return _convert.weight_rows(_convert.matrix_anywhere(init, "init", "P"), dtype, "init")
    if init.family != optimizer.family:
        raise ValueError(
            f"init is a state of the {init.family} family, but optimizer is {type(optimizer).__name__}; "
            "pass init=state.weights to start a fresh optimizer"
        )
    parts = _parts(init, "init")
    if (held := parts.weights.dtype) != dtype:
        raise ValueError(f"init is a {held} state, but dtype is '{dtype}'; pass dtype='{held}' to carry it on")
    return parts


def _parts(state: State, name: str) -> StateParts:
    if state.family not in (families := list(dict.fromkeys(kind.family for kind in KINDS.values()))):
        raise ValueError(f"{name}.family is {state.family!r}, but must be one of {', '.join(map(repr, families))}")
    watch = None if state.watch is None else _convert.instance(state.watch, Watch, f"{name}.watch", "a Watch or None")
    return StateParts(
        _convert.matrix_anywhere(state.weights, f"{name}.weights", "P"),
        _rows(state.first_moment, f"{name}.first_moment"),
        _rows(state.second_moment, f"{name}.second_moment"),
        _convert.counts(state.steps_taken, f"{name}.steps_taken"),
        _convert.counts(state.diverged_at, f"{name}.diverged_at"),
        state.family,
        _convert.integer(state.arithmetic_version, f"{name}.arithmetic_version", 0, 2**31 - 1),
        _rows(state.third_moment, f"{name}.third_moment"),
        None if watch is None else watch._words(f"{name}.watch"),
        None if watch is None else _rows(watch.best_weights, f"{name}.watch.best_weights"),
    )


def _rows(rows: Array | None, name: str) -> Array | GpuArray | None:
    return None if rows is None else _convert.matrix_anywhere(rows, name, "P")


def _file_name(path: FilePath) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError(f"path is {path!r}, but can't hold a null character")
    return name
