"""One pass over the data with fixed weights, for many runs at once.

`weights` is `(P,)` or `(runs, P)`, and every result keeps the runs axis. The arithmetic is float64 for float64
weights and float32 for others, unless `dtype` says otherwise. Nothing is dropped out. The other keywords are those of
`train`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _convert, _native, _triton
from ._convert import Array
from ._data import Dataset, data_handle, inputs
from ._execution import Execution, Progress
from ._gpu import GpuArray
from ._network import AnyNetwork, network_handle


@dataclass(eq=False)
class Evaluation:
    """The mean `loss` and `accuracy` of each run. Accuracy is None for regression, and NaN for a diverged run.

    With `each=True`, `loss` is `(runs, n)`, and there is no accuracy.
    """

    loss: NDArray[np.float64]
    accuracy: NDArray[np.float64] | None


def evaluate(
    net: AnyNetwork,
    weights: ArrayLike,
    data: Dataset,
    *,
    each: bool = False,
    dtype: DTypeLike | None = None,
    backend: str = "auto",
    threads: int | None = None,
    progress: Progress = None,
    device: int | None = None,
    stream: object = None,
    precision: str = "ieee",
    kernel: str = "auto",
) -> Evaluation:
    """The mean loss and accuracy of each run's weights on all of `data`.

    With `each`, every example's own loss: the mean over its scored positions, or NaN if it has none.
    """
    call = Execution.of("evaluating", locals())
    network, rows, handle = network_handle(net), _rows(weights, dtype), data_handle(data)
    if _convert.flag(each, "each"):
        if backend == "triton":
            raise ValueError("the triton back end doesn't give each example's loss; use backend 'cuda'")
        with call as execution:
            return Evaluation(_native.evaluate_each(network, rows, handle, len(data), execution), None)
    if backend == "triton":
        loss, accuracy = _triton.query("evaluate", call, net, rows, data)
        return Evaluation(loss, accuracy if _native.has_accuracy(network, handle) else None)
    with call as execution:
        return Evaluation(*_native.evaluate(network, rows, handle, execution))


def predict(
    net: AnyNetwork,
    weights: ArrayLike,
    x: Dataset | ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    backend: str = "auto",
    threads: int | None = None,
    progress: Progress = None,
    device: int | None = None,
    stream: object = None,
    keep_on_gpu: bool = False,
    precision: str = "ieee",
    kernel: str = "auto",
) -> Array:
    """The outputs before any softmax or sigmoid: `(runs, n, outputs)`, or `(runs, n, context, outputs)`."""
    call, network = Execution.of("predicting", locals()), network_handle(net)
    array, rows = x.x if isinstance(x, Dataset) else inputs(x), _rows(weights, dtype)
    if backend == "triton":
        return _triton.query("predict", call, net, rows, array)
    handle = data_handle(x) if isinstance(x, Dataset) else _native.Dataset(array, None)
    allocator = call.place_results(rows, array)
    with call as execution:
        return _native.predict(network, rows, handle, len(array), array.shape[1], allocator, execution)


def gradient(
    net: AnyNetwork,
    weights: ArrayLike,
    data: Dataset,
    *,
    dtype: DTypeLike | None = None,
    backend: str = "auto",
    threads: int | None = None,
    progress: Progress = None,
    device: int | None = None,
    stream: object = None,
    keep_on_gpu: bool = False,
    precision: str = "ieee",
    kernel: str = "auto",
) -> Array:
    """`(runs, P)`: the gradient of the mean loss on all of `data`, as one full-batch step of `train` would see it."""
    call = Execution.of("differentiating", locals())
    network, rows, handle = network_handle(net), _rows(weights, dtype), data_handle(data)
    if backend == "triton":
        return _triton.query("gradient", call, net, rows, data)
    allocator = call.place_results(rows, data.x)
    with call as execution:
        return _native.gradient(network, rows, handle, allocator, execution)


def hvp(
    net: AnyNetwork,
    weights: ArrayLike,
    data: Dataset,
    vectors: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    backend: str = "auto",
    threads: int | None = None,
    progress: Progress = None,
) -> Array:
    """`(runs, P)`: the Hessian of the mean loss on all of `data`, times each run's vector. It is exact.

    One row of `weights` or of `vectors` serves all runs.
    """
    network, rows = network_handle(net), _rows(weights, dtype)
    along = _convert.weight_rows(_convert.matrix_anywhere(vectors, "vectors", "P"), rows.dtype, "vectors")
    with Execution("multiplying", backend, threads=threads, progress=progress) as execution:
        return _native.hvp(network, rows, data_handle(data), along, execution)


def _rows(weights: ArrayLike, dtype: DTypeLike | None) -> Array | GpuArray:
    rows = _convert.matrix_anywhere(weights, "weights", "P")
    if dtype is None:
        dtype = np.float64 if rows.dtype == np.float64 else np.float32
    return _convert.weight_rows(rows, _convert.float_type(dtype), "weights")
