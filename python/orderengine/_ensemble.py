"""Many networks that the caller steps."""

from __future__ import annotations

import functools
import math
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _convert, _native
from ._convert import Array, RunSelection, Seeds
from ._data import Dataset
from ._execution import Execution
from ._gpu import GpuArray, on_gpu
from ._network import AnyNetwork, dropout_seed_array, network_handle
from ._optimizer_base import Optimizer, optimizer_handle
from ._per_run import PerRun, optional_vector, per_run, vector
from ._queries import evaluate
from ._state import State, starting_point


class Ensemble:
    """Many networks that the caller steps. Stepping gives the bits that `train` gives on the same examples.

    Args:
        net: The network.
        init: `(P,)` or `(runs, P)` weights, or a state from `train` or another ensemble.
        optimizer: Assign another of its family to `ensemble.optimizer` to change any of its numbers, its frozen
            tensors or its schedule, which needs its `steps`.
        batch_size: The most examples that a run brings to a step.
        runs: How many, if `init` and `optimizer` don't say.
        label_smoothing, patience, stop_at_loss: As in `train`, and attributes that may change between steps. The last
            two are for `record`.
        backend: `"auto"` takes a GPU only if `init` is on one or `device` is given.

    The other keywords are those of `train`.
    """

    def __init__(
        self,
        net: AnyNetwork,
        *,
        init: ArrayLike | State,
        optimizer: Optimizer,
        batch_size: int = 1,
        runs: int | None = None,
        dropout_seeds: Seeds | None = None,
        label_smoothing: ArrayLike = 0,
        patience: ArrayLike | None = None,
        stop_at_loss: ArrayLike | None = None,
        dtype: DTypeLike = "float32",
        backend: str = "auto",
        threads: int | None = None,
        device: int | None = None,
        stream: object = None,
        kernel: str = "auto",
    ) -> None:
        self._net, self._optimizer, self._dtype = net, optimizer, _convert.float_type(dtype)
        self._batch_size = _convert.integer(batch_size, "batch_size", 1)
        self._stream = stream  # which must outlive the handle
        with Execution.of("starting", locals() | {"progress": False}) as execution:
            self._handle = _native.Ensemble(
                network_handle(net),
                optimizer_handle(optimizer),
                self._batch_size,
                0 if runs is None else _convert.integer(runs, "runs", 1),
                starting_point(init, optimizer, self._dtype),
                dropout_seed_array(dropout_seeds),
                execution,
            )
        self._threads, self.label_smoothing = threads, label_smoothing
        self.patience, self.stop_at_loss = patience, stop_at_loss

    def step(
        self,
        x: ArrayLike,
        y: ArrayLike | None = None,
        *,
        output_gradient: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        example_weights: ArrayLike | None = None,
        shared: bool = False,
    ) -> NDArray[np.float64]:
        """One update of every run, on its own batch or a shared one. A step that is refused changes nothing.

        Args:
            x: `(runs, n, features)`, with n at most `batch_size`. For one example a run, every array may leave that
                axis out.
            y: `(runs, n)` or `(runs, n, 1)` labels, or `(runs, n, outputs)` targets. For a sequence of outputs,
                these score its last position, and `(runs, n, context)` labels each one whose label is not -1.
            output_gradient: In place of `y`: the gradient of your own loss at the outputs, in their shape. As in
                PyTorch's `outputs.backward(gradient)`, it is summed over the examples and not averaged.
            mask: `(runs,)` or `(runs, n)` booleans. Where it is False there is no example, and the arrays may hold
                anything. A run with none sits the step out.
            example_weights: `(runs, n)` factors of each example's loss, as in `train`.
            shared: All runs take one batch, so `x` and `y` have no runs axis. The other arrays keep theirs.

        Returns:
            Each run's mean loss before the update: NaN if it sat out, has stopped or has diverged, and 0 with
            `output_gradient`.
        """
        # Plain arrays need no look from Python, which would take longer than a small step.
        is_plain = shared is False and (output_gradient is None or not self._net._shape.outputs_sequence)
        losses = self._handle.step(x, y, output_gradient, mask, example_weights, self._smoothing) if is_plain else None
        return self._step_converted(x, y, output_gradient, mask, example_weights, shared) if losses is None else losses

    def _step_converted(
        self, x: Any, y: Any, output_gradient: Any, mask: Any, weights: Any, shared: bool
    ) -> NDArray[np.float64]:
        x = _plain(x, "x")
        given = (("y", y), ("output_gradient", output_gradient), ("mask", mask), ("example_weights", weights))
        y, output_gradient, mask, weights = (None if value is None else _plain(value, name) for name, value in given)
        if _convert.flag(shared, "shared"):
            x, y = _for_each_run(x, y, len(self))
        shape = self._net._shape
        if shape.outputs_sequence and np.shape(output_gradient) == (*x.shape, shape.outputs):
            output_gradient = output_gradient.reshape(*x.shape[:-1], -1)  # one row an example
        losses = self._handle.step(x, y, output_gradient, mask, weights, self._smoothing)
        assert losses is not None
        return losses

    def record(self, held_out: Dataset | ArrayLike) -> NDArray[np.float64]:
        """One record of early stopping, by each run's loss on a data set, or by `(runs,)` losses of your own.

        A run that stops sits out every step until it is reset or overwritten. Returns the losses.
        """
        limits = optional_vector(self.patience, "patience"), optional_vector(self.stop_at_loss, "stop_at_loss")
        if all(limit is None for limit in limits):
            raise ValueError("record judges the runs, so the ensemble needs patience or stop_at_loss")
        if isinstance(held_out, Dataset):
            losses = evaluate(self._net, self.weights, held_out, threads=self._threads, progress=False).loss
        elif (losses := vector(per_run(held_out, "held_out"))).shape != (len(self),):
            raise ValueError(f"held_out has {len(losses)} losses, but the ensemble has {len(self)} runs")
        self._handle.record(losses, *limits)
        return losses

    def predict(self, x: ArrayLike, *, keep_on_gpu: bool = False) -> Array:
        """As `predict`, for shared inputs `(n, features)` or each run's own `(runs, n, features)`."""
        allocator = None
        if keep_on_gpu:
            if self.device is None:
                raise ValueError("keep_on_gpu is True, but the ensemble is on the CPU")
            allocator = functools.partial(GpuArray.empty, self.device)
        outputs = self._handle.predict(x, allocator)
        if outputs is None:
            outputs = self._handle.predict(_plain(x, "x"), allocator)
            assert outputs is not None
        return outputs

    def reset(self, runs: RunSelection = slice(None)) -> None:
        """Takes runs back to where their deltas are zero, with a fresh optimizer."""
        self._handle.reset(self._select(runs, "runs"))

    def overwrite(self, runs: RunSelection, init: ArrayLike | State) -> None:
        """Gives runs new weights, which start a fresh optimizer, or a state. Their deltas start again from there."""
        self._handle.overwrite(self._select(runs, "runs"), starting_point(init, self._optimizer, self._dtype))

    def clone(self, runs: RunSelection, sources: RunSelection) -> None:
        """Makes each of `runs` a copy of its source as it was before the call. Its rates and dropout seed stay."""
        to, origins = self._select(runs, "runs"), self._select(sources, "sources")
        if len(origins) not in (1, len(to)):
            raise ValueError(f"sources picks {len(origins)} runs, but must pick 1 or as many as runs does, {len(to)}")
        self._handle.clone(to, np.broadcast_to(origins, to.shape))

    @property
    def weights(self) -> Array:
        """A copy, `(runs, P)`; NaN for a diverged run."""
        return self._handle.weights(False)

    @property
    def deltas(self) -> Array:
        """The weights minus those that each run was created or last overwritten with."""
        return self._handle.weights(True)

    @property
    def state(self) -> State:
        """A copy, which can be saved or passed to `train` as `init`."""
        return State._from_parts(self._handle.state())

    @property
    def stopped_at(self) -> NDArray[np.int64]:
        """`(runs,)`: the steps that a run had taken at the `record` that stopped it, or -1."""
        return np.full(len(self), -1) if (watch := self.state.watch) is None else watch.stopped_at

    @property
    def label_smoothing(self) -> PerRun:
        return self._label_smoothing

    @label_smoothing.setter
    def label_smoothing(self, shares: ArrayLike) -> None:
        self._label_smoothing = per_run(shares, "label_smoothing")
        self._smoothing = vector(self._label_smoothing) if np.any(self._label_smoothing) else None

    @property
    def optimizer(self) -> Optimizer:
        return self._optimizer

    @optimizer.setter
    def optimizer(self, optimizer: Optimizer) -> None:
        self._handle.set_optimizer(optimizer_handle(optimizer))
        self._optimizer = optimizer

    @property
    def net(self) -> AnyNetwork:
        return self._net

    @property
    def batch_size(self) -> int:
        return self._batch_size

    @property
    def backend(self) -> str:
        return self._handle.report()[0]

    @property
    def kernel(self) -> str:
        return self._handle.report()[2]

    @property
    def device(self) -> int | None:
        return self._handle.report()[4]

    def __len__(self) -> int:
        return self._handle.runs

    def __repr__(self) -> str:
        return f"Ensemble({len(self)} runs x {self._net.n_params} {self._dtype} weights, {self.backend}/{self.kernel})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Ensemble can't be pickled or copied; pass its .state to a new one")

    def _select(self, selection: Any, name: str) -> NDArray[np.intp]:
        if isinstance(selection, tuple) or selection is None:
            raise TypeError(f"{name} must be an integer, slice, list or mask, got {_convert.describe(selection)}")
        try:
            return np.ravel(np.arange(len(self))[_convert.as_index(selection, name)])
        except IndexError as error:
            raise ValueError(f"{name} must pick among {len(self)} runs: {error}") from None


def _plain(value: ArrayLike, name: str) -> Array | GpuArray:
    array = on_gpu(value, name)
    return np.require(_convert.numbers(value, name), requirements=["C", "A"]) if array is None else array


def _for_each_run(x: Array | GpuArray, y: Array | GpuArray | None, runs: int) -> tuple[Array, Array | None]:
    def repeated(array: Array | GpuArray) -> Array:
        _native.check_memory(runs * math.prod(array.shape) * array.dtype.itemsize, "a batch for each run")
        return np.repeat(np.asarray(array)[np.newaxis], runs, axis=0)

    if x.ndim not in (1, 2):
        raise ValueError(f"x has shape {x.shape}, but a shared batch must be (examples, features) or (features,)")
    if y is not None and x.shape[:-1] not in (y.shape, y.shape[:-1]):
        raise ValueError(f"y has shape {y.shape}, but must hold a label or targets for each example of x {x.shape}")
    return repeated(x), None if y is None else repeated(y)
