"""Fills gaps, scales numbers and spreads categories over one-hot columns, by what the training rows alone say."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native
from .._convert import Array
from .account import Account
from .errors import InputError, listed

SCALES = ("standard", "minmax", "robust")
FILLS = ("mean", "median", "most_frequent")
_KEPT_BITS = 24
_WILD_RATIO = 100
_MANY_COLUMNS = 100  # such as pixels, of which some are nearly always blank


@dataclass(frozen=True)
class Preparation:
    """What the user asks for. A `scale` of None was not thought of, and one of False is declined."""

    scale: str | bool | None = None
    missing: str | float | None = None


@dataclass(frozen=True)
class Column:
    """A number x becomes (x - offset) / scale. A category becomes one input for each of `categories`.

    Attributes:
        fill: What stands in for a gap: a number, or a position among the categories.
    """

    name: str
    fill: float | None = None
    offset: float = 0
    scale: float = 1
    categories: Sequence[str] | None = None


def fit(x: Array, asked: Preparation, account: Account) -> list[Column] | None:
    """From the training rows, in which a category is its position in `account.categories`. None changes nothing."""
    names = account.inputs if len(account.inputs) == x.shape[1] else [f"input {k + 1}" for k in range(x.shape[1])]
    numeric = [place for place in range(x.shape[1]) if place not in account.categories]
    if asked.scale is None and numeric:
        _note_scales(x if len(numeric) == len(names) else x[:, numeric], [names[place] for place in numeric], account)
    if not asked.scale and asked.missing is None and not account.categories:
        return None
    if x.dtype.kind == "f" and (faults := (np.isinf(x) if asked.missing is not None else ~np.isfinite(x))).any():
        place = int(faults.any(axis=0).argmax())
        raise InputError(
            f"'{names[place]}' has the value {x[faults[:, place], place][0]}; mend it, or see data.missing"
        )
    if blank := [f"'{names[place]}'" for place in np.flatnonzero(np.isnan(x).all(axis=0))]:
        raise InputError(f"no training row has a value of {listed(blank)}; use data.ignore")
    columns = {
        place: _categories(names[place], x[:, place], seen, asked, account)
        for place, seen in account.categories.items()
    }
    if numeric:
        fitted = zip(numeric, *_numbers(x[:, numeric].astype(np.float64), asked), strict=True)
        columns |= {place: Column(names[place], fill, offset, scale) for place, fill, offset, scale in fitted}
    return [columns[place] for place in range(len(names))]


def _numbers(x: Array, asked: Preparation) -> tuple[list[Any], list[float], list[float]]:
    """Each column's fill, offset and scale."""
    from sklearn import impute, preprocessing  # noqa: PLC0415

    fills: list[Any] = [asked.missing] * x.shape[1]
    if isinstance(asked.missing, str):
        fills = impute.SimpleImputer(strategy=asked.missing).fit(x).statistics_.tolist()
        fills = _rounded(fills, np.nanmax(x, axis=0) - np.nanmin(x, axis=0)) if asked.missing == "mean" else fills
    if asked.missing is not None:
        np.copyto(x, np.array(fills), where=np.isnan(x))
    offsets, scales = np.zeros(x.shape[1]), np.ones(x.shape[1])
    if asked.scale == "minmax":
        scaler = preprocessing.MinMaxScaler().fit(x)
        offsets, scales = scaler.data_min_, 1 / scaler.scale_
    elif asked.scale == "robust":
        scaler = preprocessing.RobustScaler().fit(x)
        offsets, scales = scaler.center_, scaler.scale_
    elif asked.scale:
        scaler = preprocessing.StandardScaler().fit(x)
        offsets, scales = scaler.mean_, scaler.scale_
    return fills, _rounded(offsets.tolist(), scales), _rounded(scales.tolist(), scales)


def _rounded(values: list[float], spreads: Array) -> list[float]:
    """To float32's precision of the spread, so that the last bits of a library's sums reach no result."""
    steps = (math.ldexp(1, math.frexp(spread)[1] - _KEPT_BITS) for spread in spreads)
    return [value - math.remainder(value, step) for value, step in zip(values, steps, strict=True)]


def _categories(name: str, codes: Array, seen: list[str], asked: Preparation, account: Account) -> Column:
    found, counts = np.unique(np.array(seen)[codes[~np.isnan(codes)].astype(int)], return_counts=True)
    if len(found) > max(10, len(codes) // 2):
        account.notes.append(f"'{name}' has {len(found):,} categories in {len(codes):,} rows; see data.ignore")
    return Column(name, None if asked.missing is None else int(counts.argmax()), categories=found.tolist())


def _note_scales(x: Array, names: list[str], account: Account) -> None:
    sizes = np.sqrt(np.einsum("ij,ij->j", x, x, dtype=np.float64, casting="unsafe") / len(x))
    if np.isnan(sizes).any():
        sizes = np.sqrt(np.nansum(np.square(x, dtype=np.float64), axis=0) / len(x))
    if len(ranked := np.argsort(sizes)[np.count_nonzero(sizes == 0) :]):
        small, large = ranked[len(ranked) // 2 if len(ranked) > _MANY_COLUMNS else 0], ranked[-1]
        if sizes[large] > _WILD_RATIO * min(1, sizes[small]):
            other = f", and '{names[small]}' about {sizes[small]:.2g}" if sizes[large] > 10 * sizes[small] else ""
            account.notes.append(
                f"'{names[large]}' is about {sizes[large]:.3g} in size{other}, but networks learn best from inputs "
                'near 1; set data.scale = "standard", or false to keep them'
            )


def apply(
    plan: Sequence[Column] | None, x: Array, seen: Mapping[int, list[str]], notes: list[str], whose: str
) -> Array:
    """The network's inputs. A category that the plan lacks is all zeros, and gets a note that begins with `whose`."""
    if plan is None:
        return x
    widths = [1 if column.categories is None else len(column.categories) for column in plan]
    _native.check_memory(16 * len(x) * sum(widths), "the inputs, with a column for each category,")
    inputs = np.zeros((len(x), sum(widths)))
    for place, (column, first) in enumerate(zip(plan, np.cumsum([0, *widths]), strict=False)):
        values = x[:, place].astype(np.float64)
        gaps = np.isnan(values)
        if column.categories is None:
            values[gaps] = np.nan if column.fill is None else column.fill
            inputs[:, first] = (values - column.offset) / column.scale
            continue
        known = {category: code for code, category in enumerate(column.categories)}
        lookup = np.array([*(known.get(category, -1) for category in seen[place]), column.fill or 0], np.int64)
        given = np.where(gaps, -1, values).astype(int)
        codes = lookup[given]
        inputs[np.flatnonzero(codes >= 0), first + codes[codes >= 0]] = 1
        if unknown := [f"'{seen[place][code]}'" for code in np.unique(given[codes < 0])]:
            notes.append(
                f"{whose} {listed(unknown)} as '{column.name}', which no training row has; it counts as none of "
                f"{listed(column.categories)}"
            )
    return inputs
