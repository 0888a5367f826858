"""A sweep's results as a table with a row for each run."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.csv
import pyarrow.parquet
import xarray

from .. import _convert
from .._files import replacing
from .by_example import DIMS
from .grid import Block, Grid, block_shape
from .layout import FINISHED
from .problem import AXES
from .reading import load

_WRITERS = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}
_SIGNED = re.compile(r"[+-](\d+(\.\d+)?)?")  # a plain number, or a sign alone, is no formula
_ROWS_AT_ONCE = 2**18
_ONE_A_RUN = (FINISHED, "diverged_at", "delta_norm", "final_loss", "held_out_loss", "held_out_accuracy")
_WITHIN_A_RUN = ("parameter", "component", "record", "place", *(dims[0] for dims in DIMS.values()))


def check_table_path(path: str | os.PathLike[str]) -> None:
    name = os.fspath(path)
    if Path(path).suffix.lower() not in _WRITERS:
        raise ValueError(f"'{name}' must end in .csv or .parquet")
    if Path(path).is_dir() or not Path(path).absolute().parent.is_dir():
        raise ValueError(f"'{name}' must be a file in a folder that exists")


def column_names(path: Path) -> list[str]:
    """Empty if the file is no table."""
    try:
        if path.suffix.lower() == ".parquet":
            return list(pyarrow.parquet.read_schema(path).names)
        with pyarrow.csv.open_csv(path) as reader:
            return list(reader.schema.names)
    except ValueError:
        return []


def is_export(path: Path) -> bool:
    """Whether a file has the columns of a whole sweep's table."""
    return {FINISHED, "delta_norm", "diverged_at"} <= set(column_names(path))


def export(results: xarray.Dataset | xarray.DataArray | str | os.PathLike[str], path: str | os.PathLike[str]) -> None:
    """Write the axes, and each variable with one number a run, to a `.csv` or `.parquet` file, a piece at a time.

    Args:
        results: A sweep's dataset or its store, a selection from it, or several joined by `xarray.concat`.
    """
    check_table_path(path)
    runs = load(results) if isinstance(results, (str, os.PathLike)) else results
    if isinstance(runs, xarray.DataArray):
        runs = runs.to_dataset(name=runs.name or "value")
    _convert.instance(runs, xarray.Dataset, "results", "the dataset or the store of a sweep")
    own = tuple(axis for axis in AXES if axis in runs.dims)
    axes = (*_added_axes(runs, own), *own)
    shape = tuple(runs.sizes[axis] for axis in axes)
    names = sorted((name for name, array in runs.data_vars.items() if {*own} <= {*array.dims} <= {*axes}), key=str)
    if 0 in shape:
        raise ValueError(f"results has no runs, since its axis {axes[shape.index(0)]!r} is empty")
    if not names:
        raise ValueError(f"results has no variable with one number a run, among {', '.join(map(str, runs))}")
    # A stacked axis holds tuples, and its levels are coordinates of their own.
    labels = [axis for axis in axes if runs.get_index(axis).nlevels == 1]
    labels += [
        name for name, array in runs.coords.items() if name not in axes and array.dims and {*array.dims} <= {*axes}
    ]
    variables: dict[str, Any] = {str(name): runs[name].variable.to_base_variable() for name in (*labels, *names)}

    def piece(block: Block) -> pyarrow.Table:
        chosen, sizes = dict(zip(axes, block, strict=True)), dict(zip(axes, block_shape(block), strict=True))
        columns = (column.isel(chosen, missing_dims="ignore").set_dims(sizes) for column in variables.values())
        arrays = [pyarrow.array(column.values.ravel(), from_pandas=True) for column in columns]  # NaN becomes empty
        return pyarrow.table(arrays, list(variables))

    write(map(piece, Grid.divide(shape, _ROWS_AT_ONCE)), path)


def write(tables: Iterable[pyarrow.Table], path: str | os.PathLike[str]) -> None:
    suffix = Path(path).suffix.lower()
    pieces = map(without_formulas, tables) if suffix == ".csv" else iter(tables)
    first = next(pieces)
    with replacing(path) as draft, _WRITERS[suffix](str(draft), first.schema) as writer:
        writer.write_table(first)
        for table in pieces:
            writer.write_table(table)


def _added_axes(runs: xarray.Dataset, own: tuple[str, ...]) -> list[Hashable]:
    """The dimensions along which the user has joined or picked runs, as opposed to those within one run's values."""
    witnesses = [runs[name].dims for name in _ONE_A_RUN if name in runs.data_vars]
    if not witnesses:
        candidates = (
            array.dims
            for name, array in runs.data_vars.items()
            if {*own} <= {*array.dims} and not {*array.dims} & {*_WITHIN_A_RUN, f"{name}_0"}
        )
        witnesses = sorted(candidates, key=len)[:1]
    return list(dict.fromkeys(axis for dims in witnesses for axis in dims if axis not in own))


def without_formulas(table: pyarrow.Table, shown: Callable[[str], str] = str) -> pyarrow.Table:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe goes first."""

    def harmless(text: str | None) -> str | None:
        is_formula = text and (text[0] in "\t\r" or text.lstrip().startswith(tuple("=+-@")))
        return text and shown(f"'{text}" if is_formula and not _SIGNED.fullmatch(text or "") else text)

    columns = [
        pyarrow.array(map(harmless, column.to_pylist()), column.type) if "string" in str(column.type) else column
        for column in table.columns
    ]
    return pyarrow.table(columns, list(map(harmless, table.column_names)))
