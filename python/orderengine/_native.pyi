from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from ._convert import Array
from ._gpu import GpuArray
from ._order_parts import Part
from ._state import StateParts

_Report: TypeAlias = tuple[str, str, str, int, int | None]
_Rows: TypeAlias = Array | GpuArray
_GpuAllocator: TypeAlias = Callable[[tuple[int, ...]], GpuArray] | None

@final
class GpuMemory: ...

@final
class Execution:
    def __init__(
        self,
        backend: str,
        kernel: str,
        threads: int,
        device: int,
        stream: int,
        progress: object,
        watches_signals: bool,
        /,
    ) -> None: ...
    def check(self) -> _Report: ...

@final
class Net:
    def __init__(
        self, widths: tuple[int, ...], activation: str, loss: str, bias: bool, vocabulary: int, dim: int, /
    ) -> None: ...
    @property
    def params(self) -> int: ...
    @staticmethod
    def from_layers(layers: list[dict[str, Any]], loss: str, /) -> Net: ...
    def describe(self) -> tuple[int, int, int, int, list[tuple[str, int, int]], bool, bool, str | None]: ...
    def init(self, scheme: str, seeds: NDArray[np.uint64], execution: Execution, /) -> NDArray[np.float32]: ...

@final
class Dataset:
    def __init__(self, x: Array, y: Array | None, /) -> None: ...

@final
class Orders:
    def __init__(self, parts: tuple[Part, ...], /) -> None: ...
    @property
    def runs(self) -> int: ...
    def steps(self, batch_size: int, /) -> int: ...
    def window(
        self, batch_size: int, first_run: int, runs: int, start: int, stop: int, execution: Execution, /
    ) -> NDArray[np.int64]: ...
    def expand(self, batch_size: int, execution: Execution, /) -> NDArray[np.int64]: ...

@final
class Optimizer:
    def __init__(
        self,
        kind: int,
        nesterov: bool,
        lr: Array,
        momentum: Array,
        beta1: Array,
        beta2: Array,
        eps: Array,
        weight_decay: Array,
        schedule: Array | None,
        /,
    ) -> None: ...

@final
class Ensemble:
    def __init__(
        self,
        net: Net,
        optimizer: Optimizer,
        batch_size: int,
        runs: int,
        init: _Rows | StateParts,
        dropout_seeds: NDArray[np.uint64] | None,
        execution: Execution,
        /,
    ) -> None: ...
    @property
    def runs(self) -> int: ...
    def report(self) -> _Report: ...
    def step(self, x: object, y: object, output_gradient: object, mask: object, /) -> NDArray[np.float64] | None: ...
    def predict(self, x: object, allocator: _GpuAllocator, /) -> Array | None: ...
    def weights(self, deltas: bool, /) -> Array: ...
    def state(self) -> tuple[Any, ...]: ...
    def set_optimizer(self, optimizer: Optimizer, /) -> None: ...
    def reset(self, runs: Array, /) -> None: ...
    def overwrite(self, runs: Array, init: _Rows | StateParts, /) -> None: ...
    def clone(self, runs: Array, sources: Array, /) -> None: ...

def save_state(state: StateParts, path: bytes, /) -> None: ...
def load_state(path: bytes, /) -> tuple[Any, ...]: ...
def check_training(
    net: Net,
    data: Dataset,
    orders: Orders,
    optimizer: Optimizer,
    batch_size: int,
    start: int,
    stop: int,
    init: _Rows | StateParts,
    records: Array,
    snapshots: Array | None,
    held_out: Dataset | None,
    dropout_seeds: NDArray[np.uint64] | None,
    /,
) -> tuple[int, int, bool, int]: ...
def check_query(net: Net, weights: _Rows, data: Dataset, needs_targets: bool, /) -> bool: ...
def range_begin(phase: int, runs: int, /) -> None: ...
def range_end() -> None: ...
def hvp(net: Net, weights: _Rows, data: Dataset, vectors: _Rows, execution: Execution, /) -> Array: ...
def has_nvtx() -> bool: ...
def cast(array: Array, dtype: np.dtype[Any], /) -> Array: ...
def version() -> str: ...
def arithmetic_version() -> int: ...
def default_threads() -> int: ...
def instruction_sets() -> list[str]: ...
def check_memory(size: float, what: str, /) -> None: ...
def train(
    net: Net,
    data: Dataset,
    orders: Orders,
    optimizer: Optimizer,
    batch_size: int,
    start: int,
    stop: int,
    init: _Rows | StateParts,
    records: Array,
    snapshots: Array | None,
    held_out: Dataset | None,
    dropout_seeds: NDArray[np.uint64] | None,
    allocator: _GpuAllocator,
    execution: Execution,
    /,
) -> tuple[list[Any], _Report, tuple[float, ...]]: ...
def evaluate(net: Net, weights: _Rows, data: Dataset, execution: Execution, /) -> tuple[Array, Array | None]: ...
def predict(
    net: Net,
    weights: _Rows,
    data: Dataset,
    examples: int,
    columns: int,
    allocator: _GpuAllocator,
    execution: Execution,
    /,
) -> Array: ...
def gradient(net: Net, weights: _Rows, data: Dataset, allocator: _GpuAllocator, execution: Execution, /) -> Array: ...
def gpu_allocate(device: int, size: int, /) -> tuple[GpuMemory, int]: ...
def gpu_copy(device: int, to: int, source: int, size: int, /) -> None: ...
def gpu_take_rows(source: GpuArray, rows: NDArray[np.int64], to: int, /) -> None: ...
def gpu_import(capsule: object, /) -> tuple[GpuMemory, int, int, tuple[int, int, int], list[int], list[int]]: ...
def gpu_export(
    memory: GpuMemory,
    address: int,
    device: int,
    type_code: int,
    bits: int,
    shape: Sequence[int],
    strides: Sequence[int],
    /,
) -> object: ...
