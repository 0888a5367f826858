"""Where a call runs, and how it shows its progress."""

from __future__ import annotations

import functools
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from . import _native
from ._convert import describe, flag, instance, integer
from ._gpu import GpuArray

if TYPE_CHECKING:
    from tqdm import tqdm

Progress: TypeAlias = bool | Callable[[float], object] | None

_QUIET_SECONDS = 1.0
_KEYWORDS = ("backend", "kernel", "threads", "progress", "device", "stream", "keep_on_gpu", "precision")


class ProgressBar:
    """A bar on stderr that hears fractions from 0 to 1.

    Unless forced, it appears only on a terminal and only once the work has taken a second.
    """

    def __init__(self, label: str, forced: bool = False) -> None:
        self._label = label
        self._forced = forced
        self._started = time.monotonic()
        self._bar: tqdm[NoReturn] | None = None

    def __call__(self, fraction: float) -> None:
        if self._bar is None:
            if not self._is_due():
                return
            from tqdm import tqdm  # noqa: PLC0415

            class Bar(tqdm):  # type: ignore[type-arg]
                monitor_interval = 0  # or tqdm leaves a thread behind

            layout = "{desc} {percentage:3.0f}%|{bar}| {remaining} left"
            self._bar = Bar(desc=self._label, total=1.0, initial=fraction, leave=self._forced, bar_format=layout)
        self._bar.update(fraction - self._bar.n)

    def _is_due(self) -> bool:
        if sys.stderr is None:
            return False
        return self._forced or (time.monotonic() - self._started >= _QUIET_SECONDS and sys.stderr.isatty())

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class Execution:
    """Where and how one call runs, and the context in which it does. Only Triton's `precision` changes a bit."""

    def __init__(
        self,
        label: str,
        backend: str = "auto",
        *,
        kernel: str = "auto",
        threads: int | None = None,
        progress: Progress = None,
        device: int | None = None,
        stream: object = None,
        keep_on_gpu: bool = False,
        precision: str = "ieee",
    ) -> None:
        self.backend = instance(backend, str, "backend", "a name such as 'cpu'")
        self.kernel = instance(kernel, str, "kernel", "a name such as 'tiles'")
        self.threads = None if threads is None else integer(threads, "threads", 1, 2**16)
        self.device = None if device is None else integer(device, "device", 0, 2**31 - 1)
        self.stream = None if stream is None else _stream_handle(stream)
        self.keep_on_gpu = flag(keep_on_gpu, "keep_on_gpu")
        self.precision = precision
        if precision != "ieee" and backend != "triton":
            raise ValueError(
                f"precision is {precision!r}, but backend {backend!r} has only 'ieee'; use backend 'triton'"
            )
        # Other threads get no signals, and had better not ask for the GIL while Python exits.
        self._is_main = threading.current_thread() is threading.main_thread()
        if isinstance(progress, np.bool_):
            progress = bool(progress)
        self.listener: Callable[[float], object] | None = None
        self._bar: ProgressBar | None = None
        if progress is True or (progress is None and self._is_main):
            self.listener = self._bar = ProgressBar(label, forced=progress is True)
        elif callable(progress):
            self.listener = progress
        elif progress is not None and progress is not False:
            raise TypeError(f"progress must be None, True, False or a function, got {describe(progress)}")

    @classmethod
    def of(cls, label: str, given: Mapping[str, Any]) -> Execution:
        """`given` is the arguments of a public function, which may have any of these keywords."""
        return cls(label, **{name: given[name] for name in _KEYWORDS if name in given})

    def place_results(self, *inputs: object) -> Callable[[tuple[int, ...]], GpuArray] | None:
        """If the results are to stay on a GPU, settles which, and gives what allocates them there."""
        if not self.keep_on_gpu:
            return None
        if self.backend not in ("auto", "cuda"):
            raise ValueError(f"keep_on_gpu is True, but backend is {self.backend!r}; use 'cuda'")
        if self.device is None:
            self.device = next((array.device for array in inputs if isinstance(array, GpuArray)), None)
        self.device = Execution("placing", "cuda", device=self.device).native.check()[-1]
        assert self.device is not None
        return functools.partial(GpuArray.empty, self.device)

    def listener_for(self, first_run: int, runs: int, all_runs: int) -> Callable[[float], object]:
        """Hears the fraction that is done of a chunk of the runs."""
        return lambda fraction: self.listener and self.listener((first_run + fraction * runs) / all_runs)

    @property
    def native(self) -> _native.Execution:
        device = -1 if self.device is None else self.device
        return _native.Execution(
            self.backend, self.kernel, self.threads or 0, device, self.stream or 0, self.listener, self._is_main
        )

    def __enter__(self) -> _native.Execution:
        return self.native

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None and self.listener is not None:
            self.listener(1.0)
        if self._bar is not None:
            self._bar.close()


def _stream_handle(stream: object) -> int:
    """The `cudaStream_t` of a stream of PyTorch or CuPy, or the handle itself."""
    return integer(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)), "stream", 0, 2**64 - 1)
