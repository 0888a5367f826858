"""Arrays on a GPU. They come and go through DLPack, so no GPU library is needed here."""

from __future__ import annotations

import contextlib
import math
import sys
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native

_DLPACK_CPU = 1
_DLPACK_CUDA = 2
_DLPACK_CUDA_MANAGED = 13
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
_LEGACY_DEFAULT_STREAM = 1


@dataclass(frozen=True, eq=False, repr=False)
class GpuArray:
    """A result that stays on its GPU.

    `torch.from_dlpack`, `jax.numpy.from_dlpack` and `cupy.from_dlpack` share its memory, and `np.asarray` copies it
    to the host. Indexing selects runs. It may be passed back as `init` or `weights`.
    """

    memory: _native.GpuMemory
    address: int
    device: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    row_stride: int  # in elements; all later axes are contiguous

    @classmethod
    def empty(cls, device: int, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Self:
        dtype = np.dtype(dtype)
        size = math.prod(shape) * dtype.itemsize
        if size >= 2**63:
            raise MemoryError(f"an array of shape {shape} needs {size:.3g} bytes")
        return cls(*_native.gpu_allocate(device, size), device, dtype, tuple(shape), math.prod(shape[1:]))

    @classmethod
    def from_host(cls, values: ArrayLike, device: int = 0) -> Self:
        array = np.ascontiguousarray(values)
        copy = cls.empty(device, array.shape, array.dtype)
        _native.gpu_copy(device, copy.address, array.ctypes.data, array.nbytes)
        return copy

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, selection: Any) -> Self:
        if isinstance(selection, tuple):
            raise IndexError("a GpuArray selects along its first axis only; use from_dlpack or np.asarray for more")
        rows = np.arange(len(self))[selection]
        chosen = self.empty(self.device, (*rows.shape, *self.shape[1:]))
        if rows.size and math.prod(self.shape):
            matrix = replace(self, shape=(len(self), math.prod(self.shape[1:])))
            _native.gpu_take_rows(matrix, rows.ravel().astype(np.int64), chosen.address)
        return chosen

    def _as_one_row(self) -> Self:
        """A vector as a matrix."""
        return replace(self, shape=(1, len(self)), row_stride=len(self))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a GpuArray can't be read on the host without a copy")
        rows, columns = math.prod(self.shape[:1]), math.prod(self.shape[1:])
        size = self.dtype.itemsize
        span = (rows - 1) * self.row_stride + columns if rows and columns else 0
        _native.check_memory(span * size, "a copy from the GPU")
        values = np.empty(span, self.dtype)
        _native.gpu_copy(self.device, values.ctypes.data, self.address, values.nbytes)
        if span != rows * columns:
            values = np.lib.stride_tricks.as_strided(values, (rows, columns), (self.row_stride * size, size)).copy()
        return np.asarray(values.reshape(self.shape), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.device

    def __dlpack__(
        self, *, stream: object = None, max_version: object = None, dl_device: Any = None, copy: bool | None = None
    ) -> object:
        """A call returns when its kernels are done, so the memory is ready for any stream."""
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != (_DLPACK_CPU, 0) or copy is False:
                raise BufferError(f"this array is on GPU {self.device}, and can only be copied to the host")
            return np.asarray(self).__dlpack__()
        source = self[:] if copy else self
        strides = [source.row_stride, *(math.prod(self.shape[axis + 1 :]) for axis in range(1, self.ndim))]
        code = next(code for code, kind in _DLPACK_KINDS.items() if kind == self.dtype.kind)
        kind = code, 8 * self.dtype.itemsize
        return _native.gpu_export(source.memory, source.address, self.device, *kind, self.shape, strides[: self.ndim])

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)  # it may be unpickled where there is no such GPU

    def __repr__(self) -> str:
        return f"GpuArray({self.dtype} {self.shape} on GPU {self.device})"


def on_gpu(value: Any, name: str) -> GpuArray | None:
    """`value`, in place, if it is on a GPU."""
    if type(value) is np.ndarray or not hasattr(value, "__dlpack_device__"):
        return None
    if isinstance(value, GpuArray):
        return value
    try:
        if value.__dlpack_device__()[0] not in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED):
            return None
    except (TypeError, ValueError, BufferError, RuntimeError):  # of no device or type that DLPack knows
        return None
    source = value.detach() if hasattr(value, "detach") else value
    is_tensor = type(source).__module__ == "torch"  # PyTorch exports from its current device only
    with sys.modules["torch"].cuda.device(source.device) if is_tensor else contextlib.nullcontext():
        try:
            capsule = source.__dlpack__(stream=_LEGACY_DEFAULT_STREAM)
        except BufferError:  # the unversioned form can't mark an array read-only, and a producer may have dropped it
            capsule = source.__dlpack__(stream=_LEGACY_DEFAULT_STREAM, max_version=(1, 0))
    memory, address, device, (code, bits, lanes), shape, strides = _native.gpu_import(capsule)
    kind = _DLPACK_KINDS.get(code)
    if kind is None or lanes != 1 or bits not in ((32, 64) if kind == "f" else (8, 16, 32, 64)):
        held = getattr(value, "dtype", "another type")
        raise TypeError(f"{name} is on a GPU and holds {held}, but must hold integers, float32 or float64 there")
    packed = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides = [got if size > 1 else plain for size, got, plain in zip(shape, strides or packed, packed, strict=True)]
    if strides[1:] != packed[1:] or min(strides, default=0) < 0 or (len(shape) == 1 and strides != packed):
        raise ValueError(f"{name} is on a GPU with strides {tuple(strides)}, but its rows must be contiguous there")
    if math.prod(shape):
        # The producer has made the default stream wait for its work. A copy waits for that, on behalf of all streams.
        byte = np.empty(1, np.uint8)
        _native.gpu_copy(device, byte.ctypes.data, address, 1)
    return GpuArray(memory, address, device, np.dtype(f"{kind}{bits // 8}"), tuple(shape), strides[0] if shape else 1)
