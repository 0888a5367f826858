"""Where the launcher's tensors live, and how its time is accounted for."""

from __future__ import annotations

import contextlib
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from orderengine import MLP, GpuArray, _convert, _native

from .functions import IS_INTERPRETED

PHASES = ("validation", "packing", "training", "evaluation", "copies")  # in the order of the C API


@dataclass(frozen=True)
class Examples:
    x: Tensor
    y: Tensor
    has_labels: bool


class Device:
    def __init__(self, number: int | None, stream: int | None) -> None:
        self.is_gpu = not IS_INTERPRETED
        self.number: int | None = None
        self.place = torch.device("cpu")
        if self.is_gpu:
            self.number = torch.cuda.current_device() if number is None else number
            self.place = torch.device("cuda", self.number)
        self.seconds = dict.fromkeys(PHASES, 0.0)
        self._stream = stream

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(np.errstate(all="ignore"))  # runs may diverge, and the interpreter computes in NumPy
            if self.is_gpu:
                stack.enter_context(torch.cuda.device(self.place))
                if self._stream:
                    stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(self._stream)))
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

    def examples(self, net: MLP, x: Any, y: Any) -> Examples:
        """`y` may be None."""
        has_labels = y is not None and y.ndim == 1
        has_labels &= net.loss == "cross_entropy" or (net.loss == "mse" and net.widths[-1] > 1)
        inputs = self._rows(x, np.int32 if net.embedding else np.float32)
        return Examples(
            inputs, inputs if y is None else self._rows(y, np.int32 if has_labels else np.float32), has_labels
        )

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
