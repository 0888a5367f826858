"""Other libraries' arrays as NumPy's. They are known by their methods, so that none of those libraries is loaded."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native

_DEEPEST_LIST = 8
PLAIN_NUMBERS = {bool, int, float, *(np.dtype(code).type for code in "?bhilqBHILQefd")}


def is_array(value: object) -> bool:
    """Whether it is an array of any library, and so no list or number."""
    return not isinstance(value, np.generic) and (hasattr(value, "__array__") or _is_sparse(value))


def is_nested(value: object) -> bool:
    return isinstance(value, (list, tuple)) or is_array(value)


def as_array(value: Any, name: str) -> NDArray[Any]:
    """A dense array of any type, from an array-like or nested lists of them; a view where possible."""
    if isinstance(value, (list, tuple)):
        if not _numpy_reads(value):
            value = [_item(item, f"{name}[{index}]") for index, item in enumerate(value)]
    elif _is_sparse(value):
        _native.check_memory(math.prod(value.shape) * value.dtype.itemsize, f"a dense copy of {name}")
        value = value.toarray()
    elif hasattr(value, "detach") and hasattr(value, "is_floating_point"):  # a PyTorch tensor
        value = value.detach().to_dense()
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()
    elif hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        where = np.argwhere(np.ma.getmaskarray(value))[0].tolist() or ""
        raise ValueError(f"{name}{where} is masked, but every value is needed")
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{name} must be a rectangular array of numbers in CPU memory: {error}") from None


def is_mixed_frame(value: Any) -> bool:
    """Whether it is a pandas frame of which NumPy would make a Python object for every cell."""
    if not hasattr(type(value), "itertuples") or not hasattr(type(value), "iloc"):
        return False
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in set(value.dtypes)}
    return not (kinds <= set("iuf") or kinds == {"b"})


def _is_sparse(value: object) -> bool:
    return hasattr(type(value), "toarray")


def _numpy_reads(items: Any) -> bool:
    """Whether nested lists hold only plain numbers and arrays."""
    for _ in range(_DEEPEST_LIST):
        types = set(map(type, items))
        if not types or not types <= {list, tuple}:
            return types - {np.ndarray} <= PLAIN_NUMBERS
        items = list(itertools.chain.from_iterable(items))
    return True


def _item(item: Any, name: str) -> Any:
    if not is_nested(item):
        return item
    array = as_array(item, name)
    is_row = _is_sparse(item) and array.ndim == 2 and len(array) == 1  # a sparse matrix's rows keep both axes
    return array[0] if is_row else array
