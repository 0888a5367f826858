"""The way to `orderengine.kernels`, which loads Triton and PyTorch only when `backend="triton"` is asked for."""

from __future__ import annotations

import importlib
import importlib.util
import os
import time
from pathlib import Path
from types import ModuleType
from typing import cast

import numpy as np

from . import _convert, _native
from ._convert import Array
from ._data import Dataset
from ._errors import BackendUnavailable
from ._execution import Execution
from ._gpu import GpuArray
from ._job import Job
from ._network import AnyNetwork
from ._optimizer_base import Optimizer
from ._result import Outcome
from .schedules import Schedule

_OLDEST_ARCHITECTURE = 8


def train(job: Job, call: Execution, update: object) -> Outcome:
    began_at = time.perf_counter()
    launcher = _prepare("training", call, job.first_weights, *job.inputs)
    if update is not None and not hasattr(update, "fn"):
        raise TypeError(f"update must be a function under @triton.jit, got {_convert.describe(update)}")
    shape = job.check()
    job = job._replace(optimizer=_plain_optimizer(job, update), batch_size=shape.batch_size)
    with call:
        return cast(Outcome, launcher.train(job, shape, call, update, began_at))


def query(name: str, call: Execution, net: AnyNetwork, weights: Array | GpuArray, data: Dataset | Array) -> Array:
    """`evaluate`, `predict` or `gradient`. `predict` takes bare inputs."""
    x, y, handle = (
        (data.x, data.y, data._handle) if isinstance(data, Dataset) else (data, None, _native.Dataset(data, None))
    )
    launcher = _prepare("queries", call, weights, x)
    _native.check_query(net._handle, weights, handle, y is not None)
    with call:
        return cast(Array, launcher.query(name, net, weights, x, y, call))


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


def _plain_optimizer(job: Job, update: object) -> Optimizer:
    """Refuses what this back end doesn't run, and turns a schedule into its array."""
    optimizer, state = job.optimizer, job.state
    if optimizer.family not in ("sgd", "adam", "rmsprop", "lion"):
        raise ValueError(f"the triton back end doesn't run {type(optimizer).__name__}; use backend 'cuda' or 'cpu'")
    if update is not None and getattr(optimizer, "centered", False):
        raise ValueError("update takes two moments, but centred RMSprop keeps three")
    if not isinstance(schedule := optimizer.schedule, Schedule):
        return optimizer
    if schedule.lacks_steps:
        schedule = schedule.spanning(np.maximum(job.orders._handle.non_empty_steps(job.batch_size), 1))
    most_taken = 0 if state is None else int(state.steps_taken.max())
    return optimizer._but(schedule=schedule.to_array(max(1, most_taken + job.stop - job.start)))


def _prepare(module: str, call: Execution, weights: Array | GpuArray, *inputs: object) -> ModuleType:
    """Refuses what this back end can't do, settles the device, and loads one of its modules."""
    if weights.dtype != np.float32:
        raise ValueError("dtype is float64, but the triton back end computes in float32; use backend 'cpu'")
    if call.precision not in ("ieee", "tf32", "bf16"):
        raise ValueError(f"precision is {call.precision!r}, but must be 'ieee', 'tf32' or 'bf16'")
    if call.kernel not in ("auto", "fused", "tiled"):
        raise ValueError(f"kernel is {call.kernel!r}, but the triton back end has only 'auto', 'fused' and 'tiled'")
    devices = {array.device for array in (weights, *inputs) if isinstance(array, GpuArray)} | {call.device} - {None}
    if len(devices) > 1:
        raise ValueError(f"the inputs and device name the GPUs {sorted(map(str, devices))}; move them to one")
    call.device = devices.pop() if devices else None
    require_available(call.device)
    if _is_interpreted() and (call.device is not None or call.keep_on_gpu):
        raise ValueError("TRITON_INTERPRET is set, so nothing can be on a GPU")
    return importlib.import_module(f"{__package__}.kernels.{module}")
