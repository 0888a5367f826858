"""Reads rows to predict, which need no target, by the roles that a training file has settled."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path

import pandas
from numpy.typing import ArrayLike

from ..._convert import Array
from ..account import Account
from ..errors import InputError
from .options import TableOptions
from .reading import read_values
from .roles import Roles, find_inputs
from .sheet import read_sheet


def read_inputs(path: Path, roles: Roles, options: TableOptions, account: Account) -> tuple[Array, Array]:
    """The `x` of a file, and its rows' numbers. It has a header if the training file had, with or without a title."""
    if len(roles.inputs) == 1:  # one column has no separator to tell by
        options = replace(options, separator=roles.separator)
    header = None if roles.named_by_comment else roles.names is not None
    try:
        return _read(path, roles, replace(options, header=header), account)
    except InputError:
        if type(options.header) is not int or options.header == 1:
            raise
    return _read(path, roles, options, account)


def read_frame(rows: ArrayLike, roles: Roles, options: TableOptions, account: Account) -> Array:
    """The `x` of a data frame or an array, whose cells mean what they would in a file."""
    frame = pandas.DataFrame(rows)
    header = roles.names is not None and not isinstance(frame.columns, pandas.RangeIndex)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "rows.csv", header=header, index=False)
        plain = replace(options, separator=",", decimal=".", encoding="utf-8", header=header)
        return _read(path, roles, plain, account)[0]


def _read(path: Path, roles: Roles, options: TableOptions, account: Account) -> tuple[Array, Array]:
    sheet = read_sheet(path, options, account)
    if options.decimal is None and sheet.layout.separator == roles.separator:  # a few rows may not show the mark
        options = replace(options, decimal=roles.decimal)
    return read_values(sheet, roles, find_inputs(sheet, roles), [], options, account)[0], sheet.lines
