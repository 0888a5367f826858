"""`train` itself."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native, _triton
from ._convert import Seeds
from ._data import Dataset
from ._execution import Execution, Progress
from ._job import Job
from ._network import AnyNetwork
from ._optimizer_base import Optimizer
from ._result import Result
from ._state import State
from .orders import Orders


def train(
    net: AnyNetwork,
    data: Dataset,
    orders: Orders | ArrayLike,
    *,
    init: ArrayLike | State,
    optimizer: Optimizer,
    batch_size: int = 1,
    dropout_seeds: Seeds | None = None,
    dtype: DTypeLike = "float32",
    backend: str = "auto",
    threads: int | None = None,
    steps: tuple[int, int | None] | None = None,
    record_every: int | None = None,
    record_at: Iterable[int] | None = None,
    held_out: Dataset | Mapping[Any, Dataset] | None = None,
    label_smoothing: ArrayLike = 0,
    example_weights: ArrayLike | None = None,
    patience: ArrayLike | None = None,
    stop_at_loss: ArrayLike | None = None,
    snapshot_every: int | None = None,
    snapshot_at: Iterable[int] | None = None,
    progress: Progress = None,
    device: int | None = None,
    stream: object = None,
    keep_on_gpu: bool = False,
    precision: str = "ieee",
    update: object = None,
    kernel: str = "auto",
) -> Result:
    """Train one network for each order. A run's result depends on its own inputs and on nothing else.

    `orders`, `init`, `dropout_seeds` and the numbers of the optimizer and the recipe each give one value a run, or
    one for all runs.

    Args:
        net: The network.
        data: The examples, shared by all runs.
        orders: Lazy orders, or integers `(runs, length)`. `batch_size` consecutive entries make a step. -1 is an
            empty slot: a step averages over the examples that it has, and a step with none changes nothing.
        init: `(P,)` or `(runs, P)` weights, which start a fresh optimizer, or a `result.state`, which carries it on.
        optimizer: Such as `SGD` or `AdamW`, with its schedule, clipping and frozen tensors.
        batch_size: Slots in a step.
        dropout_seeds: Needed by a network with dropout: one seed a run, or one if all are to share their masks.
        dtype: `"float32"` or `"float64"`.
        backend: `"auto"`, `"cpu"`, `"cuda"` or `"reference"`. All give the same bits. `"auto"` takes a GPU for inputs
            that are on one, and for large float32 jobs. `"triton"` gives other bits, and is never chosen unasked.
        threads: At most so many; by default every core that the process may use.
        steps: `(start, stop)` trains that part of the orders. A stop of None is their end.
        record_every: End an interval of `result.loss` at each multiple of this step count. One always ends at the
            stop, so by default there is one.
        record_at: Or end them at these rising steps.
        held_out: Data to evaluate at the end of each interval, or a dictionary of data sets. Named columns are matched
            to those of `data`.
        label_smoothing: As in PyTorch's `cross_entropy`. Held-out losses stay unsmoothed.
        example_weights: `(n,)` or `(runs, n)` factors of each example's loss. The divisor stays the count, so a 0
            leaves every other example's part in its step as it was.
        patience: A run stops after so many records without a lower loss on the first held-out set, and goes back to the
            weights of its best. Only the records of `record_every` or `record_at` count.
        stop_at_loss: A run stops at the first such record whose loss is at most this: the held-out loss, or without
            `held_out` the training loss.
        snapshot_every: Keep the weights at each multiple of this step count, and at the stop.
        snapshot_at: Or keep them at just these rising steps; the start may be one.
        progress: None shows a bar on a terminal when a call is long, True always, False never. A function gets the
            fraction done, and cancels the call by raising.
        device: The GPU's number; by default that of the inputs, or else the current one.
        stream: The CUDA stream for the kernels: one of PyTorch or CuPy, or a handle.
        keep_on_gpu: Leave weights, deltas, moments and snapshots on the GPU, as `GpuArray`s, or from `"triton"` as
            PyTorch tensors.
        precision: Of the matrix products of `"triton"`: `"ieee"`, `"tf32"` or `"bf16"`.
        update: For `"triton"`, a rule to use in place of the optimizer's. See `orderengine.kernels.rules`.
        kernel: Forces one of the back end's kernels, for tests and benchmarks.
    """
    given = dict(locals())
    job, call = Job.of(given), Execution.of("training", given)
    if job.stops_by is not None and record_every is None and record_at is None:
        needs = "held_out, and " if patience is not None and held_out is None else ""
        raise ValueError(f"{job.stops_by} judges a run at its records, so it needs {needs}record_every or record_at")
    if backend == "triton":
        outcome = _triton.train(job, call, update)
    elif update is not None:
        raise ValueError(f"update was given, but backend is {backend!r}; only 'triton' takes a rule of your own")
    else:
        allocator = call.place_results(*job.inputs)
        with call as execution:
            outcome = _native.train(job, allocator, execution)
    return _named(Result._of(job, *outcome), held_out, job)


def _named(result: Result, held_out: object, job: Job) -> Result:
    """The held-out scores keep their axis of sets only if those have names."""
    if not isinstance(held_out, Mapping):
        result.held_out_loss, result.held_out_accuracy = (
            None if scores is None else scores[..., 0] for scores in (result.held_out_loss, result.held_out_accuracy)
        )
        return result
    result.held_out_names = tuple(held_out)
    if result.held_out_accuracy is not None:
        lacks_classes = [not _native.has_accuracy(job.net._handle, each._handle) for each in job.held_out]
        result.held_out_accuracy[..., lacks_classes] = np.nan
    return result
