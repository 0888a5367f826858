from __future__ import annotations

import inspect
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _native
from ._convert import Array

PerRun: TypeAlias = float | Array


def _floats(value: ArrayLike, name: str) -> Array:
    return _convert.frozen(_convert.floats(_convert.numbers(value, name), _convert.FLOAT64, name), name)


def _per_run(value: ArrayLike, name: str) -> PerRun:
    array = _floats(value, name)
    if array.ndim > 1:
        raise ValueError(f"{name} has shape {array.shape}, but must be one number or one number a run")
    return array if array.ndim else float(array)


def _schedule(schedule: ArrayLike | None) -> Array | None:
    if isinstance(schedule, str) or callable(schedule):
        raise TypeError(
            f"schedule must be an array with a factor of lr for each step, got {_convert.describe(schedule)}"
        )
    return None if schedule is None else _floats(schedule, "schedule")


class Optimizer:
    """What `SGD`, `Adam` and `AdamW` share. An optimizer is an immutable description; a `State` holds its memory.

    Every number may be an array with one value a run. `schedule` holds factors of `lr`, `(steps,)` or
    `(runs, steps)`, indexed by the number of non-empty steps that a run's state has taken. In a sweep each array is
    an axis of a grid, so their lengths may differ.
    """

    _KIND: ClassVar[int]
    family: ClassVar[str]
    """Optimizers of one family can carry on each other's states."""

    lr: PerRun
    weight_decay: PerRun
    schedule: Array | None
    _arrays: list[Array]
    _handle: _native.Optimizer | None

    def __init__(self) -> None:
        raise TypeError("Optimizer is only a base class; use SGD, Adam or AdamW")

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state)

    def _set(self, **settings: Any) -> None:
        vars(self).update(settings)
        beta1, beta2 = settings.get("betas", (0.0, 0.0))
        values = (self.lr, settings.get("momentum", 0.0), beta1, beta2, settings.get("eps", 0.0), self.weight_decay)
        arrays = [np.atleast_1d(value) for value in values]
        if self.schedule is not None:
            arrays.append(_convert.matrix(self.schedule, "schedule", "steps"))
        vars(self)["_arrays"] = arrays
        longest = max(map(len, arrays))
        if all(len(array) in (0, 1, longest) for array in arrays):
            vars(self)["_handle"] = self._build(arrays)
        else:  # a grid, which only a sweep takes; its values are checked all the same
            self._build([np.resize(array, (longest, *array.shape[1:])) if len(array) else array for array in arrays])
            vars(self)["_handle"] = None

    def _build(self, arrays: list[Array]) -> _native.Optimizer:
        lr, momentum, beta1, beta2, eps, decay, *schedule = arrays
        nesterov = getattr(self, "nesterov", False)
        factors = schedule[0] if schedule else None
        return _native.Optimizer(self._KIND, nesterov, lr, momentum, beta1, beta2, eps, decay, factors)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable; make a new one to change {name}")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, edgeitems=2):
            settings = [f"{name}={value!r}" for name, value in self.__getstate__().items() if value is not None]
        return f"{type(self).__name__}({', '.join(settings)})"


class SGD(Optimizer):
    """Stochastic gradient descent, as `torch.optim.SGD` without dampening."""

    _KIND = 0
    family = "sgd"
    momentum: PerRun
    nesterov: bool

    def __init__(
        self,
        lr: ArrayLike = 1e-3,
        momentum: ArrayLike = 0,
        nesterov: bool = False,
        weight_decay: ArrayLike = 0,
        *,
        schedule: ArrayLike | None = None,
    ) -> None:
        self._set(
            lr=_per_run(lr, "lr"),
            momentum=_per_run(momentum, "momentum"),
            nesterov=_convert.flag(nesterov, "nesterov"),
            weight_decay=_per_run(weight_decay, "weight_decay"),
            schedule=_schedule(schedule),
        )


class Adam(Optimizer):
    """Adam, as `torch.optim.Adam`: `weight_decay` is added to the gradient. Each of `betas` may be an array."""

    _KIND = 1
    family = "adam"
    betas: tuple[PerRun, PerRun]
    eps: PerRun

    def __init__(
        self,
        lr: ArrayLike = 1e-3,
        betas: tuple[ArrayLike, ArrayLike] = (0.9, 0.999),
        eps: ArrayLike = 1e-8,
        weight_decay: ArrayLike = 0,
        *,
        schedule: ArrayLike | None = None,
    ) -> None:
        try:
            beta1, beta2 = betas
        except (TypeError, ValueError) as error:
            raise type(error)(f"betas must be the pair (beta1, beta2), got {_convert.describe(betas)}") from None
        self._set(
            lr=_per_run(lr, "lr"),
            betas=(_per_run(beta1, "betas[0]"), _per_run(beta2, "betas[1]")),
            eps=_per_run(eps, "eps"),
            weight_decay=_per_run(weight_decay, "weight_decay"),
            schedule=_schedule(schedule),
        )


class AdamW(Adam):
    """AdamW, as `torch.optim.AdamW`: `weight_decay` shrinks the weights directly."""

    _KIND = 2

    def __init__(
        self,
        lr: ArrayLike = 1e-3,
        betas: tuple[ArrayLike, ArrayLike] = (0.9, 0.999),
        eps: ArrayLike = 1e-8,
        weight_decay: ArrayLike = 0.01,
        *,
        schedule: ArrayLike | None = None,
    ) -> None:
        super().__init__(lr, betas, eps, weight_decay, schedule=schedule)


def checked_optimizer(optimizer: object) -> Optimizer:
    return _convert.instance(optimizer, Optimizer, "optimizer", "an orderengine SGD, Adam or AdamW")


def optimizer_handle(optimizer: object) -> _native.Optimizer:
    rule = checked_optimizer(optimizer)
    return rule._handle or rule._build(rule._arrays)  # which refuses a grid
