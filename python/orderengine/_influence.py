"""Exact derivatives of a target through whole runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _convert, _native
from ._convert import Array, Seeds
from ._data import Dataset, data_handle, matched
from ._execution import Execution, Progress
from ._job import Job
from ._network import AnyNetwork
from ._optimizer_base import Optimizer
from ._sizes import parse_size
from ._state import State
from .orders import Orders

DataSets: TypeAlias = Dataset | Sequence[Dataset] | Mapping[Any, Dataset]


@dataclass(eq=False, repr=False)
class Influence:
    """What `influence` returns. Every array begins with the axes `(runs, targets)`, and is NaN for a diverged run.

    Attributes:
        value: The target itself.
        by_example: `(..., n)`: its derivative by that example's entry in `example_weights`. Below 0, it helped.
        by_slot: `(..., slots)`, in the places of the order's array: by the weight of one visit, and 0 for an empty
            slot. An example's visits sum to its `by_example`.
        by_rate: `(..., steps)`: by that step's factor in the schedule, and 0 for an empty step.
        by_init: `(..., P)`: by the starting weights.
        by_probe: `(..., probes, steps)`: by ε, where ε times the probe's mean loss is added to that step's loss. It is
            what reading the probe would have done at that moment.
        batch_size: The slots of a step.
        target_names, probe_names: The keys of a dictionary of data sets, or else their places.
        backend, isa, threads: What ran. None of them changes a bit.
    """

    value: NDArray[np.float64]
    by_example: NDArray[np.float64]
    by_slot: NDArray[np.float64]
    by_rate: NDArray[np.float64]
    by_init: Array
    by_probe: NDArray[np.float64]
    batch_size: int
    target_names: tuple[Any, ...]
    probe_names: tuple[Any, ...]
    backend: str
    isa: str
    threads: int

    @property
    def consensus(self) -> NDArray[np.float64]:
        """`(targets, n)`: the median of `by_example` over the runs that stayed finite, and NaN if none did.

        A mean would be ruled by the few visits that fall on a sensitive step, such as Adam's first ones.
        """
        finite = self.by_example[np.isfinite(self.by_example).all(axis=(1, 2))]
        return np.median(finite, axis=0) if len(finite) else np.full(self.by_example.shape[1:], np.nan)

    def __repr__(self) -> str:
        runs, targets, probes, steps = self.by_probe.shape
        diverged = np.isnan(self.value[:, 0]).sum()
        return f"Influence({runs} runs x {targets} targets, {steps} steps, {probes} probes, {diverged} diverged)"


def influence(
    net: AnyNetwork,
    data: Dataset,
    orders: Orders | ArrayLike,
    *,
    init: ArrayLike | State,
    optimizer: Optimizer,
    batch_size: int = 1,
    target: DataSets,
    probes: DataSets = (),
    dropout_seeds: Seeds | None = None,
    label_smoothing: ArrayLike = 0,
    example_weights: ArrayLike | None = None,
    patience: ArrayLike | None = None,
    stop_at_loss: ArrayLike | None = None,
    steps: tuple[int, int | None] | None = None,
    dtype: DTypeLike = "float32",
    backend: str = "auto",
    threads: int | None = None,
    memory: int | str | None = None,
    progress: Progress = None,
) -> Influence:
    """The exact derivatives of a target through each whole run. The other arguments are those of `train`.

    In a chaotic run they are exact and useless, which `analysis.check_influence` finds out. It takes a GPU only
    for `backend="cuda"` or for arrays that are on one. Lion and early stopping have no derivative, and are refused.

    Args:
        target: A data set, which stands for its mean loss at the final weights; or a list or dictionary of them.
        probes: Data sets whose effect at every step is wanted. Each costs a pass over it, for each step and target.
        steps: The part of the orders to train on, which is then all that the results cover.
        memory: The most that all threads may take besides the results, in bytes or as text such as `"1 GiB"`. Less
            costs time and changes no bit. By default each thread's grows with the square root of the steps.
    """
    given = dict(locals())
    job = Job.of(given)
    if name := job.stops_by:
        raise ValueError(
            f"influence can't differentiate an early stop, so it takes no {name}; find the step with train, and pass "
            "steps=(0, that step)"
        )
    targets, probed = named_sets(target, data, "target"), named_sets(probes, data, "probes")
    if not targets:
        raise ValueError("target is empty, but needs at least one data set")
    if backend == "triton":
        raise ValueError("the triton back end doesn't run influence; use backend 'cuda' or 'cpu'")
    handles = (tuple(map(data_handle, sets.values())) for sets in (targets, probed))
    limit = 0 if memory is None else max(1, parse_size(memory))
    with Execution.of("tracing", given) as execution:
        arrays, (backend, isa, _, used, _) = _native.influence(
            job, next(handles), next(handles), len(data), limit, execution
        )
    value, by_example, by_slot, by_rate, by_init, by_probe = arrays
    if not isinstance(orders, Orders):
        length = np.shape(job.orders._parts[0].indices)[1] - job.start * job.batch_size  # type: ignore[arg-type]
        by_slot = by_slot.reshape(*value.shape, -1)[..., : max(length, 0)]
    else:
        by_slot = _in_whole_steps(by_slot, job.batch_size).reshape(*value.shape, -1)
    names = tuple(targets), tuple(probed)
    return Influence(value, by_example, by_slot, by_rate, by_init, by_probe, job.batch_size, *names, backend, isa, used)


def named_sets(sets: DataSets, like: Dataset, name: str) -> dict[Any, Dataset]:
    if isinstance(sets, Dataset):
        return {0: matched(sets, like, name)}
    if not isinstance(sets, (list, tuple, Mapping)):
        raise TypeError(f"{name} must be a Dataset, or a list or dictionary of them, got {_convert.describe(sets)}")
    pairs = sets.items() if isinstance(sets, Mapping) else enumerate(sets)
    return {key: matched(each, like, f"{name}[{key!r}]") for key, each in pairs}


def _in_whole_steps(by_slot: Array, batch_size: int) -> Array:
    """The engine leaves out the slots that no step can fill."""
    if by_slot.shape[3] == batch_size:
        return by_slot
    _native.check_memory(by_slot.nbytes // by_slot.shape[3] * batch_size, "by_slot")
    whole = np.pad(by_slot, [(0, 0)] * 3 + [(0, batch_size - by_slot.shape[3])])
    whole[np.isnan(by_slot).all(axis=(2, 3))] = np.nan
    return whole
