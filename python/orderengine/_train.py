from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _convert, _native, _triton
from ._convert import Array, Seeds
from ._data import Dataset, data_handle, for_triton, matched
from ._execution import Execution, Progress, place_results
from ._job import JobParts, job_parts
from ._network import AnyNetwork
from ._optimizer_base import Optimizer
from ._per_run import optional_vector
from ._result import Result, Timings
from ._state import State, StateParts
from ._watch import Watch
from .orders import Orders, as_orders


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
    orders = as_orders(orders)
    objective = label_smoothing, example_weights
    job = job_parts(net, data, orders, init, optimizer, batch_size, dropout_seeds, dtype, steps, *objective)
    start, stop, starting = job.start, job.stop, job.init
    records, unjudged = _records(record_every, record_at, start, stop)
    if record_every is None and record_at is None and (patience is not None or stop_at_loss is not None):
        name = "stop_at_loss" if patience is None else "patience"
        needs = "held_out, and " if patience is not None and held_out is None else ""
        raise ValueError(f"{name} judges a run at its records, so it needs {needs}record_every or record_at")
    snapshot_steps = _chosen_steps("snapshot", snapshot_every, snapshot_at, start, stop)

    first_weights = starting.weights if isinstance(starting, StateParts) else starting
    names, sets = _held_out_sets(held_out, data)
    job = job._replace(
        records=records,
        snapshots=snapshot_steps,
        held_out=tuple(map(data_handle, sets)),
        patience=optional_vector(patience, "patience"),
        stop_at_loss=optional_vector(stop_at_loss, "stop_at_loss"),
        unjudged_records=unjudged,
    )
    arrays_in = first_weights, data.x, orders._parts[0].indices

    if backend == "triton":
        began = time.perf_counter()
        call = Execution("training", backend, kernel, threads, progress, device, stream)
        launcher, settings = _triton.prepare(call, "training", precision, keep_on_gpu, *arrays_in)
        if update is not None and not hasattr(update, "fn"):
            raise TypeError(f"update must be a function under @triton.jit, got {_convert.describe(update)}")
        shape = _native.check_training(job)
        optimizer = _triton.plain_optimizer(optimizer, job, update)
        scored = tuple(map(for_triton, sets))
        problem = (
            net,
            for_triton(data),
            orders,
            optimizer,
            update,
            job,
            start,
            stop,
            records,
            snapshot_steps,
            scored,
        )
        with call:
            result = launcher.train(_triton.Job(*problem, *shape, began, time.perf_counter()), settings)
        return _named(result, names, job)

    _triton.refuse_its_options(backend, precision, update)
    device, allocator = place_results(keep_on_gpu, backend, device, *arrays_in)
    with Execution("training", backend, kernel, threads, progress, device, stream) as execution:
        out, report, timings = _native.train(job, allocator, execution)
    watch = Watch._from_words(out["watch"], out["best_weights"])
    arrays = ("weights", "first_moment", "second_moment", "third_moment", "steps_taken", "diverged_at")
    state = State(**{name: out[name] for name in arrays}, family=optimizer.family, watch=watch)
    scores = out["held_out_loss"], out["held_out_accuracy"]
    curves = out["loss"], records, *scores, out["snapshots"], snapshot_steps
    return _named(Result(state, out["deltas"], *curves, *report, Timings(*timings)), names, job)


def _named(result: Result, names: tuple[Any, ...] | None, job: JobParts) -> Result:
    """The held-out scores keep their axis of sets only if those have names."""
    result.held_out_names = names
    if names is None:
        result.held_out_loss, result.held_out_accuracy = (
            None if scores is None else scores[..., 0] for scores in (result.held_out_loss, result.held_out_accuracy)
        )
    elif result.held_out_accuracy is not None:
        result.held_out_accuracy[..., [not _native.has_accuracy(job.net, each) for each in job.held_out]] = np.nan
    return result


def _held_out_sets(held_out: object, data: Dataset) -> tuple[tuple[Any, ...] | None, list[Dataset]]:
    if not isinstance(held_out, Mapping):
        return None, [] if held_out is None else [matched(cast(Dataset, held_out), data, "held_out")]
    if not held_out:
        raise ValueError("held_out is an empty dictionary, but needs at least one data set")
    return tuple(held_out), [matched(each, data, f"held_out[{name!r}]") for name, each in held_out.items()]


def _records(every: int | None, at: Iterable[int] | None, start: int, stop: int) -> tuple[Array, int]:
    """Their steps, and how many of them are there only because one must end at the stop."""
    records = _chosen_steps("record", every, at, start, stop)
    if records is None or not len(records):
        return np.array([stop] if stop > start else [], np.int64), int(stop > start)
    if records[-1] < stop:
        return np.append(records, stop), 1
    return records, int(every is not None and stop % _convert.integer(every, "record_every") != 0)


def _chosen_steps(
    what: str, every: int | None, at: Iterable[int] | None, start: int, stop: int
) -> NDArray[np.int64] | None:
    if at is not None:
        if every is not None:
            raise ValueError(f"{what}_every and {what}_at were both given, but only one will do")
        return np.array(_convert.integers(at, f"{what}_at"), np.int64)
    if every is None:
        return None
    every = _convert.integer(every, f"{what}_every", 1)
    _native.check_memory(16 * ((stop - start) // every), f"the steps of {what}_every")
    multiples = np.arange((start // every + 1) * every, stop, every, dtype=np.int64)
    return np.append(multiples, stop) if stop > start else multiples
