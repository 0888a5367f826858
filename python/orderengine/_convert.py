"""Turns what callers pass into what the engine reads. The engine itself checks the values."""

from __future__ import annotations

import contextlib
import operator
import reprlib
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._array_likes import PLAIN_NUMBERS, as_array, is_array, is_mixed_frame, is_nested
from ._gpu import GpuArray, on_gpu

Array: TypeAlias = NDArray[Any]
Seeds: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
RunSelection: TypeAlias = SupportsIndex | slice | ArrayLike

_T = TypeVar("_T")

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)


def describe(value: object) -> str:
    return f"{type(value).__name__} {reprlib.repr(value)}"


def instance(value: object, kind: type[_T], name: str, wanted: str) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {wanted}, got {describe(value)}")
    return value


def _countable(value: Any, name: str) -> Any:
    """An array whose entries Python takes as integers. A tensor's are so already, also on a GPU."""
    return value if hasattr(value, "__index__") or not is_array(value) else as_array(value, name)


def integer(value: Any, name: str, lowest: int = 0, highest: int = 2**60) -> int:
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(_countable(value, name))
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {describe(value)}") from None
    if number < lowest:
        raise ValueError(f"{name} is {number}, but must be at least {lowest}")
    if number > highest:
        raise ValueError(f"{name} is {number}, but must be at most {highest}")
    return number


def integers(values: Any, name: str, lowest: int = 0, highest: int = 2**60) -> tuple[int, ...]:
    if isinstance(values, range):  # len() overflows on a huge one
        _native.check_memory(40 * ((values.stop - values.start) // values.step), name)
    try:
        if isinstance(values, (set, frozenset, dict, str, bytes)):  # iterable, but not as the caller means
            raise TypeError
        items = list(_countable(values, name))
    except TypeError:
        raise TypeError(f"{name} must be a sequence of integers, got {describe(values)}") from None
    return tuple(integer(item, f"{name}[{index}]", lowest, highest) for index, item in enumerate(items))


def flag(value: object, name: str) -> bool:
    if not isinstance(value, (bool, np.bool_, int)) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {describe(value)}")
    return bool(value)


def position(mask: Array) -> tuple[int, ...]:
    """The index of the first true entry."""
    return tuple(int(axis) for axis in np.unravel_index(int(np.argmax(mask)), mask.shape))


def numbers(value: Any, name: str, booleans: bool = True) -> Array:
    """`value` as integers, float32 or float64 in native byte order; a view of it where possible.

    Every argument that holds numbers comes through here, so that all functions take the same array-likes.
    """
    if type(value) is np.ndarray:
        array = value
    else:
        array = _from_columns(value, name) if is_mixed_frame(value) else as_array(value, name)
    dtype = array.dtype
    if dtype.kind in "iu" or dtype.char in "fd":
        return array if dtype.isnative else array.astype(dtype.newbyteorder("="))
    if dtype.kind == "b":
        if not booleans:
            raise TypeError(f"{name} must hold integers, got a boolean mask")
        return array.astype(np.uint8)
    if dtype.kind == "f":
        return floats(array, FLOAT32 if dtype.itemsize < 4 else FLOAT64, name)
    if dtype.kind == "O":
        return _from_objects(array, name)
    if dtype.kind == "V" and np.can_cast(dtype, FLOAT32):  # bfloat16 and its kin
        return array.astype(FLOAT32)
    got = f"the text {reprlib.repr(array.tolist())}" if dtype.kind in "SUT" else f"dtype {dtype}"
    raise TypeError(f"{name} must hold real numbers, got {got}")


def counts(value: Any, name: str) -> NDArray[np.int64]:
    array = numbers(value, name)
    if array.ndim != 1 or not np.can_cast(array.dtype, np.int64):
        raise TypeError(f"{name} must be a vector of int64, got {array.dtype} of shape {array.shape}")
    return np.require(array, np.int64, ["C", "A"])


def _from_columns(frame: Any, name: str) -> Array:
    converted = np.empty(frame.shape[::-1], FLOAT64)
    for place, (label, column) in enumerate(frame.items()):
        values = numbers(column, f"{name}[{label!r}]")
        if values.ndim != 1:
            raise ValueError(f"{name}[{label!r}] holds arrays, but each cell of a data frame must be one number")
        converted[place] = values
    return converted.T


def _from_objects(array: Array, name: str) -> Array:
    if set(map(type, array.flat)) <= PLAIN_NUMBERS:
        with contextlib.suppress(OverflowError):  # the loop says where
            return array.astype(FLOAT64)
    elif all(is_nested(item) and getattr(item, "ndim", 1) for item in array.flat):
        return numbers(array.tolist(), name)  # a column whose cells are rows
    converted = np.empty(array.shape, FLOAT64)
    for index, item in np.ndenumerate(array):
        where = f"{name}{list(index) if index else ''}"
        if not hasattr(item, "__float__") or np.ndim(item) != 0 or isinstance(item, (np.complexfloating, np.flexible)):
            raise TypeError(f"{where} must be a real number, got {describe(item)}")
        try:
            converted[index] = float(item)
        except OverflowError:
            raise ValueError(f"{where} is {reprlib.repr(item)}, but that overflows float64") from None
    return converted


def floats(array: Array, dtype: np.dtype[Any], name: str) -> Array:
    """`array` in a floating-point type, refusing a finite value that would become infinite."""
    if array.dtype == dtype:
        return array
    _native.check_memory(array.size * dtype.itemsize, f"converting {name}")
    try:
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            return _native.cast(array, dtype)
    except FloatingPointError:
        where = position(np.isfinite(array) & (np.abs(array) > np.finfo(dtype).max))
        raise ValueError(f"{name}{list(where)} is {array[where]!s}, but that overflows {dtype}") from None


def float_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        known = np.dtype(dtype) if dtype is not None else None
    except (TypeError, ValueError, SyntaxError):
        known = None
    if known is None or known.char not in "fd":
        raise ValueError(f"dtype is {dtype!r}, but must be 'float32' or 'float64'")
    return FLOAT32 if known.char == "f" else FLOAT64


def has_plain_rows(array: Array) -> bool:
    """Whether the engine can read a vector or matrix in place."""
    if not array.flags.aligned:
        return False
    if array.flags.c_contiguous:
        return True
    return array.strides[0] >= 0 and (array.ndim == 1 or array.strides[1] == array.itemsize)


def plain_rows(array: Array) -> Array:
    return array if has_plain_rows(array) else np.array(array, order="C")


def matrix(value: Any, name: str, columns: str) -> Array:
    """One row a run. A vector is a single row."""
    array = numbers(value, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {array.shape}, but must be ({columns},) or (runs, {columns})")
    return plain_rows(array if array.ndim == 2 else array[np.newaxis])


def matrix_anywhere(value: Any, name: str, columns: str, booleans: bool = True) -> Array | GpuArray:
    """`matrix`, but an array on a GPU stays there."""
    array = on_gpu(value, name)
    if array is None:
        return matrix(numbers(value, name, booleans), name, columns)
    if array.dtype.kind == "b" and not booleans:
        raise TypeError(f"{name} must hold integers, got a boolean mask")
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {array.shape}, but must be ({columns},) or (runs, {columns})")
    return array if array.ndim == 2 else array._as_one_row()


def weight_rows(rows: Array | GpuArray, dtype: np.dtype[Any], name: str) -> Array | GpuArray:
    if not isinstance(rows, GpuArray):
        return plain_rows(floats(rows, dtype, name))
    if rows.dtype != FLOAT32 or dtype != FLOAT32:
        raise TypeError(f"{name} is {rows.dtype} on a GPU and dtype is '{dtype}', but both must be float32 there")
    return rows


def strided(values: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    return np.lib.stride_tricks.as_strided(values, shape, strides, writeable=False)


def under_windows(array: Array) -> Array | None:
    """The vector that a matrix's rows are windows of, or None if they don't overlap."""
    if array.ndim != 2 or not array.size or not has_plain_rows(array) or not 0 <= array.strides[0] < array[0].nbytes:
        return None
    span = (len(array) - 1) * array.strides[0] // array.itemsize + array.shape[1]
    return strided(array, (span,), (array.itemsize,))


def frozen(array: Array, name: str) -> Array:
    """A private, read-only copy, which no caller can change under the engine. Overlapping rows stay overlapping."""
    if (values := under_windows(array)) is not None:
        return strided(frozen(values, name), array.shape, array.strides)
    _native.check_memory(array.nbytes, f"a copy of {name}")
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return copy


def is_one_seed(seeds: object) -> bool:
    return not (isinstance(seeds, Iterable) or is_array(seeds)) or getattr(seeds, "ndim", 1) == 0


def seed_array(seeds: Any, name: str) -> NDArray[np.uint64]:
    largest = 2**64 - 1
    array: Array
    seeds = _countable(seeds, name)
    if is_one_seed(seeds):
        array = np.array([integer(seeds, name, 0, largest)], np.uint64)
    elif isinstance(seeds, range) and seeds and seeds[0] >= 0 and seeds[-1] >= 0 and seeds[0] + seeds[-1] < 2**63:
        _native.check_memory(8 * len(seeds), name)
        array = np.arange(len(seeds), dtype=np.uint64)
        array *= np.uint64(seeds.step % 2**64)
        array += np.uint64(seeds[0])
    elif isinstance(seeds, np.ndarray) and seeds.ndim == 1 and seeds.dtype.kind in "iu" and not (seeds < 0).any():
        array = seeds.astype(np.uint64)
    else:  # one by one, since NumPy turns a list with a very large seed into floats
        array = np.array(integers(seeds, name, 0, largest), np.uint64)
    if not len(array):
        raise ValueError(f"{name} is empty, but needs at least one seed")
    array.flags.writeable = False
    return array


def as_index(selection: Any, name: str) -> Any:
    """What NumPy indexes by. Unlike `numbers`, it leaves a mask boolean."""
    if not is_nested(selection):
        return selection
    index = as_array(selection, name)
    return index if index.size or index.dtype.kind == "b" else index.astype(np.intp)


def select_runs(selection: Any, runs: int) -> NDArray[np.intp]:
    """The runs that an integer, slice, list or mask picks, always as a vector."""
    if isinstance(selection, tuple):
        raise TypeError(f"runs are selected by one integer, slice, list or mask, got {describe(selection)}")
    chosen = np.atleast_1d(np.arange(runs)[as_index(selection, "the selection")])
    if chosen.ndim != 1 or not len(chosen):
        raise ValueError(f"the selection has shape {chosen.shape}, but must be a vector of at least one run")
    return chosen
