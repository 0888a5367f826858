"""Run the sweep that a TOML file describes, or carry it on. Given a store instead, show its status or export it."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import datetime
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._extras import require
from .._sizes import format_size
from .._text import counted, printable
from .arguments import UsageError, count_up_to

if TYPE_CHECKING:
    from ..sweeps import Estimate, Status

SUMMARY = "train every combination of seeds, orders and settings that a file lists"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group()
    add("spec", metavar="SPEC", help="a TOML file, or a sweep's store")
    mode.add_argument("--dry-run", action="store_true", help="show the runs, memory, disk and time, and write nothing")
    mode.add_argument("--status", action="store_true", help="show how far the sweep has come, and train nothing")
    add("--export", type=Path, metavar="FILE", help="write a row for each run to a .csv or .parquet file")
    add("--out", metavar="STORE", help="in place of the spec's out")
    add("--threads", type=count_up_to(2**16), metavar="N", help="at most so many threads (default: every core)")
    add("--memory", metavar="SIZE", help="for the shards in flight, such as 2GiB (default: 256MiB)")
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")


def run(arguments: argparse.Namespace) -> str:
    try:
        facts, lines = _run(arguments)
    except OSError as error:
        where = f" ('{error.filename}')" if error.filename else ""
        raise UsageError(f"{error.strerror}{where}" if error.strerror else str(error)) from None
    except (ValueError, TypeError, MemoryError, ImportError) as error:
        raise UsageError(str(error) or "not enough memory") from None
    return json.dumps(facts, indent=2) if arguments.json else "\n".join(map(printable, lines))


def _run(arguments: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    from .. import sweeps  # noqa: PLC0415
    from ..sweeps.tables import check_table_path, is_export  # noqa: PLC0415
    from .spec import read_out, read_spec, understood  # noqa: PLC0415

    path = Path(arguments.spec)
    is_store = path.is_dir() or "://" in arguments.spec
    if arguments.dry_run and (is_store or arguments.export):
        raise UsageError("--dry-run takes a spec, and writes nothing: neither a store nor --export goes with it")
    if arguments.export:
        check_table_path(arguments.export)
        if arguments.export.exists() and not is_export(arguments.export):  # it may be the data
            raise UsageError(f"'{arguments.export}' exists, and is no earlier export; delete it or choose another name")
    if is_store and arguments.out:
        raise UsageError(f"got --out, but '{arguments.spec}' is itself a store")
    if is_store or arguments.status:
        out = arguments.spec if is_store else arguments.out or read_out(path)
        status = sweeps.status(out)
        facts, lines = understood.recalled(path.with_suffix(".toml") if is_store and path.name else path, out)
    else:
        spec = read_spec(path)
        out = arguments.out or spec.out
        facts, lines = understood.told(spec.examples)
        for note in spec.notes:
            print(f"orderengine: {printable(note)}", file=sys.stderr)
        flags = {name: value for name in ("threads", "memory") if (value := getattr(arguments, name)) is not None}
        if arguments.dry_run:
            estimate = sweeps.estimate(**spec.arguments | flags)
            return {"out": out, **dataclasses.asdict(estimate), **facts}, lines + _estimate_lines(out, estimate)
        if sys.stdout.isatty() and not arguments.json:  # while there is still time to stop
            print(*map(printable, lines), sep="\n")
            lines = []
        with _client(arguments.scheduler) as client:
            sweeps.sweep(**spec.arguments | flags, out=out, client=client)
        status = sweeps.status(out)

    lines += _status_lines(out, status)
    if arguments.export:
        if not status.complete and not arguments.status:
            raise UsageError(f"'{out}' is unfinished; run its spec again, or add --status to export what is there")
        try:
            sweeps.export(sweeps.load(out, unfinished=True), arguments.export)
        except (RuntimeError, ValueError):  # Zarr's errors don't name the chunk
            sweeps.status(out, verify=True)
            raise
        lines.append(f"exported  {arguments.export}")
    return {"out": out, **dataclasses.asdict(status), **facts}, lines


@contextlib.contextmanager
def _client(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    with require("distributed", "dask", "--scheduler").Client(address, timeout=10) as client:
        yield client


def _heading(out: str, axes: dict[str, int], runs: int) -> list[str]:
    product = " x ".join(f"{size:,} {name}" for name, size in axes.items())
    return [f"store     {out}", f"runs      {runs:,}" + (f" = {product}" if axes else "")]


def _status_lines(out: str, status: Status) -> list[str]:
    return [
        *_heading(out, status.axes, status.runs),
        f"finished  {status.finished_runs:,}, in {status.finished_shards:,} of {counted(status.shards, 'shard')}",
        f"diverged  {status.diverged_runs:,}",
        f"state     {'complete' if status.complete else 'unfinished; running its spec carries it on'}",
    ]


def _estimate_lines(out: str, estimate: Estimate) -> list[str]:
    seconds = estimate.seconds
    duration = f"{seconds:.1f} s" if seconds < 60 else datetime.timedelta(seconds=round(min(seconds, 1e13)))
    return [
        *_heading(out, estimate.axes, estimate.runs),
        f"shards    {estimate.shards:,}",
        f"memory    {format_size(estimate.memory_bytes)}, besides Python and the data",
        f"disk      {format_size(estimate.disk_bytes)}",
        f"time      about {duration} on this machine, from a timed sample",
    ]
