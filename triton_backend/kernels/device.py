"""Where the launcher's tensors live, and how its time is accounted for."""

from __future__ import annotations

import contextlib
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from orderengine import BackendUnavailable, GpuArray, _convert, _native
from orderengine._execution import Execution
from orderengine._network import AnyNetwork
from orderengine.orders import Orders

from .functions import IS_INTERPRETED
from .plan import Form

PHASES = ("validation", "packing", "training", "evaluation", "copies")  # in the order of the C API


@dataclass(frozen=True)
class Examples:
    x: Tensor
    y: Tensor
    form: Form
    scored: Tensor  # (n,): each example's rows that the loss counts


class Device:
    def __init__(self, call: Execution) -> None:
        self.is_gpu = not IS_INTERPRETED
        self.number: int | None = None
        self.place = torch.device("cpu")
        if self.is_gpu:
            self.number = torch.cuda.current_device() if call.device is None else call.device
            self.place = torch.device("cuda", self.number)
        self.seconds = dict.fromkeys(PHASES, 0.0)
        self._call = call

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(np.errstate(all="ignore"))  # runs may diverge, and the interpreter computes in NumPy
            if self.is_gpu:
                stack.enter_context(torch.cuda.device(self.place))
                if self._call.stream:
                    stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(self._call.stream)))
                stack.callback(torch.cuda.current_stream().synchronize)
            try:
                yield
            except torch.OutOfMemoryError as shortage:
                raise MemoryError(str(shortage)) from None

    @contextlib.contextmanager
    def phase(self, name: str, runs: int) -> Iterator[None]:
        start = time.perf_counter()
        _native.range_begin(PHASES.index(name), runs)
        try:
            yield
        finally:
            _native.range_end()
            self.seconds[name] += time.perf_counter() - start

    def finish_work(self) -> None:
        if self.is_gpu:
            torch.cuda.current_stream().synchronize()

    def empty(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.place)

    def scratch_bytes(self) -> int:
        return int(min(4 << 30, torch.cuda.mem_get_info()[0] // 4)) if self.is_gpu else 1 << 28

    def expand(self, orders: Orders, batch: int, runs: slice, steps: range) -> Tensor:
        """`(runs, steps x batch)`. A build without the CUDA back end expands them on the host."""
        window = batch, runs.start, runs.stop - runs.start, steps.start, steps.stop, self._call.native
        if self.is_gpu:
            slots = self.empty(runs.stop - runs.start, len(steps) * batch, dtype=torch.int64)
            self.finish_work()  # which may have had this memory
            with contextlib.suppress(BackendUnavailable):
                orders._handle.window_on_gpu(*window, slots.data_ptr())
                return slots
        return torch.from_numpy(orders._handle.window(*window)).to(self.place)

    def examples(self, net: AnyNetwork, x: Any, y: Any) -> Examples:
        """`y` may be None. The engine has checked it, and it means what it does there."""
        shape = net._shape
        inputs = self._rows(x, np.int32 if shape.vocabulary else np.float32)
        context = x.shape[1] if shape.vocabulary else 1
        ones = torch.ones(len(x), dtype=torch.int64, device=self.place)
        if y is None:
            return Examples(inputs, inputs, Form(context), ones)
        if y.shape[1:] == (1,):  # which the stages take for labels or for one output's targets, as the network needs
            y = y[:, 0] if isinstance(y, np.ndarray) else replace(y, shape=y.shape[:1])
        columns = y.shape[1] if y.ndim == 2 else 1
        takes_labels = shape.outputs > 1 and net.loss != "binary_cross_entropy"
        are_targets = y.dtype.kind == "f" and columns == shape.outputs
        if takes_labels and shape.outputs_sequence and columns == context and not are_targets:
            labels = self._rows(y, np.int32)
            return Examples(inputs, labels, Form(context, True, True), (labels >= 0).reshape(len(x), -1).sum(1))
        form = Form(
            context, takes_labels and columns == 1, shape.outputs_sequence and columns == context * shape.outputs
        )
        targets = self._rows(y, np.int32 if form.has_labels else np.float32)
        return Examples(inputs, targets, form, ones * (context if form.scores_each_position else 1))

    def _rows(self, array: Any, dtype: type[np.generic]) -> Tensor:
        if isinstance(array, GpuArray):
            given, wanted = as_tensor(array), torch.int32 if dtype is np.int32 else torch.float32
            return given if given.dtype == wanted else given.to(wanted, memory_format=torch.contiguous_format)
        text = _convert.under_windows(array)
        moved = as_tensor((array if text is None else text).astype(dtype, copy=False)).to(self.place)
        return moved if text is None else moved.as_strided(array.shape, (array.strides[0] // array.itemsize, 1))


def as_tensor(array: Any) -> Tensor:
    """Without a copy. Nothing here writes to an input."""
    if isinstance(array, np.ndarray) and min(array.strides) < 0:  # NumPy lets a single row run backwards
        array = array.copy()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return from_dlpack(array) if isinstance(array, GpuArray) else torch.from_numpy(array)
