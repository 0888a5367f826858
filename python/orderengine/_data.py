"""Examples, and how data sets are joined, matched by their columns and pickled."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike

from . import _columns, _convert, _native
from ._columns import Columns
from ._convert import Array, RunSelection
from ._gpu import on_gpu


class Dataset:
    """Examples, shared by all runs. It keeps a read-only copy, so later changes to the arrays don't reach it.

    Args:
        x: `(n, features)` numbers or `(n, context)` token ids. A `sliding_window_view` stays as small as its text.
        y: `(n,)` labels or `(n, outputs)` targets. One column `(n, 1)` is the same as `(n,)`: labels for a network
            with several outputs, and targets for one with one. Under `mse`, labels mean one-hot targets. If
            the network outputs a sequence, these score its last position; `(n, context)` labels score every position,
            and -1 skips one. Such labels may be windows too.

    A data frame's column names are kept, and data sets that meet in one call are matched by them. Rows go by position.

    `data[selection]` is the data set of the examples that an integer, slice, list or mask picks.

    Arrays on a GPU are not copied, and must stay unchanged while the data set is in use.
    """

    def __init__(self, x: ArrayLike, y: ArrayLike) -> None:
        self._x = inputs(x)
        targets = _anywhere(y, "y")
        if isinstance(targets, np.ndarray) and targets.dtype == np.uint8 and _width(targets) > 1 and _is_boolean(y):
            targets = targets.astype(np.float32)  # as integers, one-hot rows could pass for labels of positions
        if targets.ndim not in (1, 2):
            raise ValueError(f"y has shape {targets.shape}, but must be (n,) labels or (n, outputs) targets")
        self._y = _kept(targets, "y")
        self._handle = _native.Dataset(self._x, self._y)
        self._names = _columns.columns_of(x), _columns.columns_of(y) if _width(self._y) > 1 else None
        if _is_reordered(getattr(x, "index", None), getattr(y, "index", None)):
            warnings.warn(
                "x and y have the same index in different orders, and their rows are paired by position; pass "
                "y.loc[x.index] to pair them by the index, or y.to_numpy() if the positions are right",
                stacklevel=2,
            )

    @property
    def x(self) -> Array:
        return self._x

    @property
    def y(self) -> Array:
        return self._y

    @property
    def columns(self) -> Columns | None:
        """The labels of the columns of `x`, if it was a data frame."""
        return self._names[0]

    def __len__(self) -> int:
        return len(self._x)

    def __getitem__(self, selection: RunSelection) -> Dataset:
        if isinstance(selection, (tuple, str)) or selection is None:
            raise TypeError(
                f"examples are picked by one integer, slice, list or mask, got {_convert.describe(selection)}"
            )
        chosen = selection
        if not isinstance(selection, slice):  # which keeps windows as they are
            chosen = np.atleast_1d(np.arange(len(self))[_convert.as_index(selection, "the selection")])
        part = Dataset(np.asarray(self._x)[chosen], np.asarray(self._y)[chosen])  # type: ignore[index]
        part._names = self._names
        return part

    __iter__ = None  # or indexing would make it a sequence of data sets without end

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a Dataset is no array; pass its .x or .y")

    def __repr__(self) -> str:
        return f"Dataset(x: {self._x.dtype} {self._x.shape}, y: {self._y.dtype} {self._y.shape})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (packed(np.asarray(self._x)), packed(np.asarray(self._y))), self._names

    def __setstate__(self, names: tuple[Columns | None, Columns | None]) -> None:
        self._names = names


def _is_reordered(index: Any, other: Any) -> bool:
    """Whether they are pandas indexes of the same labels, in different orders."""
    if not (hasattr(index, "equals") and hasattr(other, "equals")) or index.equals(other):
        return False
    labels = set(index)  # pandas' own `isin` raises for some pairs of types
    return len(labels) == len(index) and labels == set(other)


def _is_boolean(value: ArrayLike) -> bool:
    try:
        _convert.numbers(value, "y", booleans=False)
    except TypeError:
        return True
    return False


def _width(y: Array) -> int:
    return y.shape[1] if y.ndim == 2 else 1


def packed(array: Array) -> tuple[Any, ...]:
    # NumPy would pickle overlapping rows in full.
    values = _convert.under_windows(array)
    return (array,) if values is None else (values, array.shape, array.strides)


def _unpacked(*sides: tuple[Any, ...]) -> Dataset:
    return Dataset(*(parts[0] if len(parts) == 1 else _convert.strided(*parts) for parts in sides))


unpacked = _unpacked  # which is its name in pickles


def _anywhere(value: ArrayLike, name: str) -> Array:
    array = on_gpu(value, name)
    return _convert.numbers(value, name) if array is None else cast(Array, array)


def _kept(array: Array, name: str) -> Array:
    return _convert.frozen(array, name) if isinstance(array, np.ndarray) else array


def inputs(x: ArrayLike) -> Array:
    array = _anywhere(x, "x")
    if array.shape[:1] == (0,):
        raise ValueError("x has no examples, but needs at least one")
    if array.ndim != 2:
        raise ValueError(f"x has shape {array.shape}, but must be (n, features) or (n, context)")
    return _kept(array, "x")


def checked_data(data: object, name: str = "data") -> Dataset:
    return _convert.instance(data, Dataset, name, "an orderengine.Dataset(x, y)")


def data_handle(data: object, name: str = "data") -> _native.Dataset:
    return checked_data(data, name)._handle


def matched(data: Dataset, like: Dataset, name: str) -> Dataset:
    """`data` with its named columns in the order of `like`'s; itself if they are so, or if either has no names."""
    return _arranged(checked_data(data, name), checked_data(like)._names, name)


def joined(parts: Sequence[Dataset]) -> Dataset:
    """Data sets end to end, with their columns in the order of the first that names them."""
    x_names, y_names = map(_columns.leading, zip(*(part._names for part in parts), strict=True))
    parts = [_arranged(part, (x_names, y_names), f"parts[{index}]") for index, part in enumerate(parts)]
    y = _stacked([np.asarray(part.y) if part.y.ndim == 2 else np.reshape(part.y, (-1, 1)) for part in parts], "y")
    whole = Dataset(_stacked([np.asarray(part.x) for part in parts], "x"), y if parts[0].y.ndim == 2 else y[:, 0])
    whole._names = x_names, y_names
    return whole


def _stacked(matrices: list[Array], name: str) -> Array:
    """Windows stay windows if each matrix goes on where the one before it ends. Others have no common stride."""
    first, rows = matrices[0], sum(map(len, matrices))
    texts = [text for matrix in matrices if (text := _convert.under_windows(matrix)) is not None]
    layouts = {(matrix.dtype, matrix.shape[1], matrix.strides) for matrix in matrices}
    if len(texts) == len(matrices) and len(layouts) == 1:
        shared = first.shape[1] - first.strides[0] // first.itemsize
        if all(text[-shared:].tobytes() == later[:shared].tobytes() for text, later in itertools.pairwise(texts)):
            whole = np.concatenate([texts[0], *(later[shared:] for later in texts[1:])])
            return _convert.strided(whole, (rows, first.shape[1]), first.strides)
    _native.check_memory(2 * sum(matrix.nbytes for matrix in matrices), f"the {name} of the data sets, end to end")
    return np.concatenate(matrices)


def _arranged(data: Dataset, names: tuple[Columns | None, Columns | None], name: str) -> Dataset:
    x_order = _columns.positions(data._names[0], names[0], f"{name}.x")
    y_order = _columns.positions(data._names[1], names[1], f"{name}.y")
    if x_order is None and y_order is None:
        return data
    arranged = Dataset(data.x[:, x_order] if x_order else data.x, data.y[:, y_order] if y_order else data.y)
    arranged._names = names[0] if x_order else data._names[0], names[1] if y_order else data._names[1]
    return arranged
