"""Write, for each row of a file, the answer of a sweep's best run or of its best few together, as CSV."""

from __future__ import annotations

import argparse
import io
import json
import sys
import warnings
from pathlib import Path

from .._text import counted, printable
from .arguments import UsageError, count_up_to, mistakes_named

SUMMARY = "answer for new rows with the best runs of a sweep"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("store", metavar="STORE", help="the store of a sweep that a spec made")
    add("rows", metavar="FILE", type=Path, help="new rows, with the inputs' columns in any order")
    add("--best", type=count_up_to(2**20), default=1, metavar="K", help="average the best K runs (default: 1)")
    add("--data", metavar="NAME", help="whose runs to take, if the sweep has several data sets")
    add("--out", type=Path, metavar="FILE", help="write a new .csv or .parquet file, and not to the terminal")
    add("--threads", type=count_up_to(2**16), metavar="N", help="at most so many threads (default: every core)")


def run(arguments: argparse.Namespace) -> str:
    import pyarrow  # noqa: PLC0415
    import pyarrow.csv  # noqa: PLC0415

    from .. import sweeps  # noqa: PLC0415
    from ..sweeps import tables  # noqa: PLC0415

    out = arguments.out
    with mistakes_named():
        if out:
            tables.check_table_path(out)
            if out.exists() and not _are_answers(tables.column_names(out)):  # it may be the data
                raise UsageError(f"'{out}' exists, and holds no earlier answers; delete it or choose another name")
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            options = {"best": arguments.best, "data": arguments.data, "threads": arguments.threads}
            answers = sweeps.predict(arguments.store, arguments.rows, **options).reset_index()
        notes = [str(each.message) for each in caught]
        for note in notes:
            print(f"orderengine: {printable(note)}", file=sys.stderr)
        table = pyarrow.Table.from_pandas(answers, preserve_index=False)
        if out:
            tables.write([table], out)
    if arguments.json:
        return json.dumps({"answers": table.to_pylist(), "notes": notes}, indent=2)
    if out:
        return printable(f"wrote {counted(len(table), 'row')} to {out}")
    text = io.BytesIO()
    pyarrow.csv.write_csv(tables.without_formulas(table, printable), text)
    return text.getvalue().decode().rstrip("\n")


def _are_answers(names: list[str]) -> bool:
    kinds = ("prediction", "probability", "disagreeing", "spread")
    return names[:1] == ["row"] and len(names) > 2 and all(name.startswith(kinds) for name in names[1:])
