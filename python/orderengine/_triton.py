"""The way to `orderengine.kernels`, which loads Triton and PyTorch only when `backend="triton"` is asked for."""

from __future__ import annotations

import importlib
import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _convert, _native
from ._data import Dataset
from ._errors import BackendUnavailable
from ._execution import Execution, stream_handle
from ._gpu import GpuArray
from ._job import JobParts
from ._network import AnyNetwork
from ._optimizer_base import Optimizer
from ._state import StateParts
from .orders import Orders
from .schedules import Schedule

_OLDEST_ARCHITECTURE = 8


@dataclass(frozen=True)
class Settings:
    precision: str
    kernel: str
    device: int | None
    stream: int | None
    keep_on_gpu: bool
    execution: _native.Execution  # for expanding orders
    listener: Callable[[float], object] | None

    def reporter(self, first_run: int, runs: int, all_runs: int) -> Callable[[float], object]:
        """Hears the fraction of a chunk that is done."""
        return lambda fraction: self.listener and self.listener((first_run + fraction * runs) / all_runs)


@dataclass(frozen=True)
class Job:
    net: AnyNetwork
    data: Dataset
    orders: Orders
    optimizer: Optimizer
    update: object
    parts: JobParts
    start: int
    stop: int
    records: NDArray[np.int64]
    snapshots: NDArray[np.int64] | None
    held_out: tuple[Dataset, ...]
    runs: int
    moments: int
    has_held_out_accuracy: bool
    batch_size: int  # without slots that no step can fill
    began_at: float
    checked_at: float


def _is_interpreted() -> bool:
    return os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "y", "yes")


def _gpu_count() -> int:
    if not any(Path(driver).exists() for driver in ("/dev/nvidiactl", "/dev/dxg")):  # PyTorch takes seconds to load
        return 0
    return int(importlib.import_module("torch").cuda.device_count())


def require_available(device: int | None = None) -> None:
    def unavailable(reason: str) -> BackendUnavailable:
        return BackendUnavailable(f"the triton back end can't run: {reason}, or use backend 'cpu'")

    if missing := [name for name in ("triton", "torch") if importlib.util.find_spec(name) is None]:
        raise unavailable(f"{missing[0]} is not installed; pip install 'orderengine[triton]'")
    if _is_interpreted():
        return
    if not (count := _gpu_count()):
        raise unavailable("PyTorch sees no GPU; check nvidia-smi, set TRITON_INTERPRET=1 to interpret the kernels")
    if device is not None and device >= count:
        raise unavailable(f"device is {device}, but the last visible GPU is {count - 1}; choose one of those")
    major, minor = importlib.import_module("torch").cuda.get_device_capability(device)
    if major < _OLDEST_ARCHITECTURE:
        raise unavailable(
            f"the GPU has compute capability {major}.{minor}, but Triton needs {_OLDEST_ARCHITECTURE}.0; "
            "choose a newer one"
        )


def refuse_its_options(backend: str, precision: object, update: object = None) -> None:
    """For the other back ends."""
    if precision != "ieee":
        raise ValueError(f"precision is {precision!r}, but backend {backend!r} has only 'ieee'; use backend 'triton'")
    if update is not None:
        raise ValueError(f"update was given, but backend is {backend!r}; only 'triton' takes a rule of your own")


def plain_optimizer(optimizer: Optimizer, job: JobParts, update: object) -> Optimizer:
    """Refuses what this back end doesn't run, and turns a schedule into its array."""
    state = job.init if isinstance(job.init, StateParts) else None
    if optimizer.family not in ("sgd", "adam", "rmsprop", "lion"):
        raise ValueError(f"the triton back end doesn't run {type(optimizer).__name__}; use backend 'cuda' or 'cpu'")
    if update is not None and getattr(optimizer, "centered", False):
        raise ValueError("update takes two moments, but centred RMSprop keeps three")
    if not isinstance(schedule := optimizer.schedule, Schedule):
        return optimizer
    if schedule.lacks_steps:
        schedule = schedule.spanning(np.maximum(job.orders.non_empty_steps(job.batch_size), 1))
    most_taken = 0 if state is None else int(state.steps_taken.max())
    return optimizer._but(schedule=schedule.to_array(max(1, most_taken + job.stop - job.start)))


def prepare(
    call: Execution, module: str, precision: str, keep_on_gpu: bool, weights: Any, *inputs: object
) -> tuple[Any, Settings]:
    """Refuses what this back end can't do, and loads one of its modules."""
    if weights.dtype != np.float32:
        raise ValueError("dtype is float64, but the triton back end computes in float32; use backend 'cpu'")
    if precision not in ("ieee", "tf32", "bf16"):
        raise ValueError(f"precision is {precision!r}, but must be 'ieee', 'tf32' or 'bf16'")
    if call.kernel not in ("auto", "fused", "tiled"):
        raise ValueError(f"kernel is {call.kernel!r}, but the triton back end has only 'auto', 'fused' and 'tiled'")
    devices = {array.device for array in (weights, *inputs) if isinstance(array, GpuArray)} | {call.device} - {None}
    if len(devices) > 1:
        raise ValueError(f"the inputs and device name the GPUs {sorted(map(str, devices))}; move them to one")
    device = devices.pop() if devices else None
    require_available(device)
    if _is_interpreted() and (device is not None or _convert.flag(keep_on_gpu, "keep_on_gpu")):
        raise ValueError("TRITON_INTERPRET is set, so nothing can be on a GPU")
    stream = None if call.stream is None else stream_handle(call.stream)
    settings = Settings(precision, call.kernel, device, stream, keep_on_gpu, call.native, call.listener)
    return importlib.import_module(f"{__package__}.kernels.{module}"), settings
