"""What a sweep keeps of its runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from numpy.typing import ArrayLike

from .. import _convert
from .._convert import Array
from .._data import Dataset


@dataclass(frozen=True, eq=False)
class Run:
    """One run's outputs, for `Keep.function`. The arrays are read-only, and NaN if the run diverged.

    Attributes:
        cell: The value of each setting, such as `seed`, `order` and `lr`.
        weights, deltas: `(P,)`.
        loss: `(records,)`.
        diverged_at: As in `Result`.
    """

    cell: dict[str, int | float | str]
    weights: Array
    deltas: Array
    loss: Array
    diverged_at: int


@dataclass(frozen=True, kw_only=True)
class Keep:
    """What to keep besides each run's `delta_norm`, `final_loss`, held-out metrics and `diverged_at`.

    Attributes:
        deltas: Whole deltas.
        projection: So many random coordinates of each delta, which preserve distances.
        projection_seed: Sweeps with the same seed, size and network can be compared.
        curves: The loss over each interval, and the held-out metrics at its end.
        records: The number of equal intervals in a run. `final_loss` is the mean loss over the last.
        mean_over: An axis along which to take the mean and variance of the deltas.
        extremes: The deltas and settings of so many best and worst runs.
        rank_by: The variable that ranks them; by default `held_out_loss`, or else `final_loss`. Lower is better,
            except for `held_out_accuracy`.
        function: Takes a `Run`, and returns a number, an array or a dictionary of them, alike for every run.
        predictions: Data on whose inputs to keep `predict`'s outputs.
        example_losses: Data on which to keep each example's own loss.
        membership: Whether the run's order reads each training example at all.
    """

    deltas: bool = False
    projection: int = 0
    projection_seed: int = 0
    curves: bool = False
    records: int = 10
    mean_over: str | None = None
    extremes: int = 0
    rank_by: str | None = None
    function: Callable[[Run], ArrayLike | Mapping[str, ArrayLike]] | None = None
    predictions: Dataset | None = None
    example_losses: Dataset | None = None
    membership: bool = False

    def __post_init__(self) -> None:
        vars(self).update(
            deltas=_convert.flag(self.deltas, "deltas"),
            curves=_convert.flag(self.curves, "curves"),
            membership=_convert.flag(self.membership, "membership"),
            projection=_convert.integer(self.projection, "projection", 0, 4096),
            projection_seed=_convert.integer(self.projection_seed, "projection_seed", 0, 2**64 - 1),
            records=_convert.integer(self.records, "records", 1),
            extremes=_convert.integer(self.extremes, "extremes"),
        )
        for name in ("mean_over", "rank_by"):
            if getattr(self, name) is not None:
                _convert.instance(getattr(self, name), str, name, "a name")
        for name in ("predictions", "example_losses"):
            if getattr(self, name) is not None:
                _convert.instance(getattr(self, name), Dataset, name, "an orderengine.Dataset")
        if self.rank_by is not None and not self.extremes:
            raise ValueError(f"rank_by is {self.rank_by!r}, but extremes is 0; say how many runs to keep")
        if self.function is not None and not callable(self.function):
            raise TypeError(f"function must be callable, got {_convert.describe(self.function)}")
