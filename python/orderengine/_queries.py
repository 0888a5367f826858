"""One pass over the data with fixed weights, for many runs at once.

`weights` is `(P,)` or `(runs, P)`, and every result keeps the runs axis. The arithmetic is float64 for float64
weights and float32 for others, unless `dtype` says otherwise. Nothing is dropped out. The other keywords are those of
`train`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _convert, _native, _triton
from ._convert import Array
from ._data import Dataset, data_handle, inputs, without_column_axis
from ._execution import Execution, Progress, place_results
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
    network, rows, handle = network_handle(net), _rows(weights, dtype), data_handle(data)
    call = Execution("evaluating", backend, kernel, threads, progress, device, stream)
    if _convert.flag(each, "each"):
        if backend == "triton":
            raise ValueError("the triton back end doesn't give each example's loss; use backend 'cuda'")
        _triton.refuse_its_options(backend, precision)
        with call as execution:
            return Evaluation(_native.evaluate_each(network, rows, handle, len(data), execution), None)
    if backend == "triton":
        loss, accuracy = _on_triton("evaluate", call, precision, False, net, rows, handle, data.x, data.y)
        return Evaluation(loss, accuracy if _native.check_query(network, rows, handle, True) else None)
    _triton.refuse_its_options(backend, precision)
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
    network = network_handle(net)
    array = x.x if isinstance(x, Dataset) else inputs(x)
    handle = data_handle(x) if isinstance(x, Dataset) else _native.Dataset(array, None)
    rows = _rows(weights, dtype)
    if backend == "triton":
        call = Execution("predicting", backend, kernel, threads, progress, device, stream)
        return _on_triton("predict", call, precision, keep_on_gpu, net, rows, handle, array, None)
    _triton.refuse_its_options(backend, precision)
    device, allocator = place_results(keep_on_gpu, backend, device, rows, array)
    with Execution("predicting", backend, kernel, threads, progress, device, stream) as execution:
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
    network, rows, handle = network_handle(net), _rows(weights, dtype), data_handle(data)
    if backend == "triton":
        call = Execution("differentiating", backend, kernel, threads, progress, device, stream)
        return _on_triton("gradient", call, precision, keep_on_gpu, net, rows, handle, data.x, data.y)
    _triton.refuse_its_options(backend, precision)
    device, allocator = place_results(keep_on_gpu, backend, device, rows, data.x)
    with Execution("differentiating", backend, kernel, threads, progress, device, stream) as execution:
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
    with Execution("multiplying", backend, "auto", threads, progress) as execution:
        return _native.hvp(network, rows, data_handle(data), along, execution)


def _on_triton(
    name: str,
    call: Execution,
    precision: str,
    keep_on_gpu: bool,
    net: AnyNetwork,
    rows: Array | GpuArray,
    handle: _native.Dataset,
    x: Any,
    y: Any,
) -> Array:
    launcher, settings = _triton.prepare(call, "queries", precision, keep_on_gpu, rows, x)
    _native.check_query(network_handle(net), rows, handle, y is not None)
    with call:
        return cast(Array, launcher.query(name, net, rows, x, None if y is None else without_column_axis(y), settings))


def _rows(weights: ArrayLike, dtype: DTypeLike | None) -> Array | GpuArray:
    rows = _convert.matrix_anywhere(weights, "weights", "P")
    if dtype is None:
        dtype = np.float64 if rows.dtype == np.float64 else np.float32
    return _convert.weight_rows(rows, _convert.float_type(dtype), "weights")
