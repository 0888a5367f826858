"""Shapes for an optimizer's `schedule=`: small values that the engine turns into a factor of `lr` at each step.

Step t counts a run's non-empty steps from 0, over its state's whole life. So a schedule carries on with a state, as
from one book to the next, and starts again with bare weights. In warm-up the factor is (t + 1) / warmup.

`steps=None` means the non-empty steps of the run's whole order. Wherever it could mean something else, it is refused:
for a state that has read another order, in an `Ensemble`, in `train_parallel`, and in `commute` with `carry_optimizer`.
Every number may be an array with one value a run.
"""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert, _native
from ._per_run import PerRun, per_run, vector

__all__ = ["Schedule", "constant", "cosine", "linear", "step"]

_COUNTS = ("warmup", "steps", "step_size")


class Schedule:
    """Make one with this module's functions. `settings` has the numbers that it was given."""

    shape: str
    _settings: dict[str, PerRun]

    def __init__(self, shape: str, **settings: ArrayLike | None) -> None:
        given = {
            name: value for name, value in settings.items() if value is not None or name in ("warmup", "end", "gamma")
        }
        numbers = {name: per_run(value, name, counts=name in _COUNTS) for name, value in given.items()}  # type: ignore[arg-type]
        vars(self).update(shape=shape, _settings=numbers)
        self._handle(self._runs)

    @property
    def settings(self) -> dict[str, PerRun]:
        return dict(self._settings)

    @property
    def lacks_steps(self) -> bool:
        """Whether its factors depend on a length that it leaves to the order."""
        return self.shape != "constant" and not {"steps", "step_size"} & set(self._settings)

    def spanning(self, steps: ArrayLike) -> Schedule:
        """With these steps, if it lacks them."""
        return Schedule(self.shape, **self._settings | {"steps": steps}) if self.lacks_steps else self

    def to_array(self, steps: int) -> NDArray[np.float64]:
        """The `(steps,)` or `(runs, steps)` factors that train to the same bits on an order of so many steps."""
        factors = self._handle().schedule_factors(self._runs, _convert.integer(steps, "steps", 1))
        return factors if any(map(np.ndim, self._settings.values())) else factors[0]

    @property
    def _runs(self) -> int:
        return max(map(np.size, self._settings.values()), default=1)

    def _handle(self, length: int | None = None) -> _native.Optimizer:
        numbers = {name: vector(values, length) for name, values in self._settings.items()}
        return _native.Optimizer("sgd", {}, {}, {}, self.shape, numbers)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("the array of a schedule depends on the number of steps; call to_array(steps)")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Schedule is immutable; make a new one to change {name}")

    def __getstate__(self) -> dict[str, Any]:
        return {"shape": self.shape, **self._settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Schedule.__init__(self, **state)

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, edgeitems=2):
            return f"{self.shape}({', '.join(f'{name}={value!r}' for name, value in self._settings.items())})"


def constant(*, warmup: ArrayLike = 0, steps: ArrayLike | None = None) -> Schedule:
    """1 after the warm-up, however many the steps are."""
    return Schedule("constant", warmup=warmup, steps=steps)


def linear(*, warmup: ArrayLike = 0, steps: ArrayLike | None = None, end: ArrayLike = 0) -> Schedule:
    """end + (1 - end)(1 - u), where u = (t - warmup) / (steps - warmup). Past `steps` it stays at `end`."""
    return Schedule("linear", warmup=warmup, steps=steps, end=end)


def cosine(*, warmup: ArrayLike = 0, steps: ArrayLike | None = None, end: ArrayLike = 0) -> Schedule:
    """end + (1 - end)(1 + cos πu) / 2, where u = (t - warmup) / (steps - warmup). Past `steps` it stays at `end`."""
    return Schedule("cosine", warmup=warmup, steps=steps, end=end)


def step(
    step_size: ArrayLike | None = None, gamma: ArrayLike = 0.1, *, warmup: ArrayLike = 0, steps: ArrayLike | None = None
) -> Schedule:
    """As PyTorch's `StepLR`, counted from the warm-up's end: the factor falls by `gamma` every `step_size` steps.

    By default `step_size` is a third of the steps after the warm-up, rounded up.
    """
    return Schedule("step", warmup=warmup, steps=steps, step_size=step_size, gamma=gamma)
