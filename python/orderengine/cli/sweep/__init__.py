"""Run the sweep that a TOML file describes, or carry it on. Given a store instead, show its status or export it."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..._extras import require
from ..._text import printable
from .. import pictures
from ..arguments import UsageError, count_up_to, mistakes_named
from . import plot, report

SUMMARY = "train every combination of seeds, orders and settings that a file lists"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group()
    add("spec", metavar="SPEC", help="a TOML file, or a sweep's store")
    mode.add_argument("--dry-run", action="store_true", help="show the runs, memory, disk and time, and write nothing")
    mode.add_argument("--status", action="store_true", help="show how far the sweep has come, and train nothing")
    mode.add_argument("--grow", action="store_true", help="add the spec's new seeds, orders or settings to its store")
    add("--plot", type=Path, metavar="FILE", help=f"draw what the sweep found, as {pictures.FORMAT_NAMES}")
    add("--export", type=Path, metavar="FILE", help="write a row for each run to a .csv or .parquet file")
    add("--out", metavar="STORE", help="in place of the spec's out")
    add("--threads", type=count_up_to(2**16), metavar="N", help="at most so many threads (default: every core)")
    add("--memory", metavar="SIZE", help="for the shards in flight, such as 2GiB (default: 256MiB)")
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")


def run(arguments: argparse.Namespace) -> str:
    with mistakes_named():
        facts, lines = _run(arguments)
    return json.dumps(facts, indent=2) if arguments.json else "\n".join(map(printable, lines))


def _check_flags(arguments: argparse.Namespace, is_store: bool) -> None:
    from ...sweeps.tables import check_table_path, is_export  # noqa: PLC0415

    if arguments.dry_run and (is_store or arguments.export or arguments.plot):
        raise UsageError(
            "--dry-run takes a spec, and writes nothing: neither a store nor --export or --plot goes with it"
        )
    if arguments.export:
        check_table_path(arguments.export)
        if arguments.export.exists() and not is_export(arguments.export):  # it may be the data
            raise UsageError(f"'{arguments.export}' exists, and is no earlier export; delete it or choose another name")
    if arguments.plot:
        pictures.check_destination(arguments.plot)
    if is_store and (arguments.out or arguments.grow):
        raise UsageError(f"got {'--out' if arguments.out else '--grow'}, but '{arguments.spec}' is itself a store")


def _run(arguments: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    from ... import sweeps  # noqa: PLC0415
    from ..spec import read_out, read_spec, understood  # noqa: PLC0415

    path = Path(arguments.spec)
    is_store = path.is_dir() or "://" in arguments.spec
    _check_flags(arguments, is_store)
    if is_store or arguments.status:
        out = arguments.spec if is_store else arguments.out or read_out(path)
        facts, lines = understood.recalled(out)
    else:
        spec = read_spec(path)
        out = arguments.out or spec.out
        facts, lines = understood.told(spec.origins)
        for note in spec.notes:
            print(f"orderengine: {printable(note)}", file=sys.stderr)
        flags = {name: value for name in ("threads", "memory") if (value := getattr(arguments, name)) is not None}
        if arguments.dry_run:
            estimate = sweeps.estimate(**spec.arguments | flags)
            return {"out": out, **dataclasses.asdict(estimate), **facts}, lines + report.estimate_lines(out, estimate)
        if sys.stdout.isatty() and not arguments.json:  # while there is still time to stop
            print(*map(printable, lines), sep="\n")
            lines = []
        with _client(arguments.scheduler) as client:
            sweeps.sweep(**spec.arguments | flags, out=out, grow=arguments.grow, client=client)
    try:
        outcome, more = _outcome(arguments, out)
    except (RuntimeError, ValueError):  # Zarr's errors don't name the chunk
        sweeps.status(out, verify=True)
        raise
    return {"out": out, **outcome, **facts}, lines + more


def _outcome(arguments: argparse.Namespace, out: str) -> tuple[dict[str, Any], list[str]]:
    from ... import sweeps  # noqa: PLC0415

    status = sweeps.status(out)
    lines, found = report.status_lines(out, status), sweeps.findings(out) if status.complete else None
    if found is not None:
        lines += report.findings_lines(found, status.diverged_runs > 0)
    if arguments.plot:
        if found is None:
            raise UsageError(f"'{out}' is unfinished, so there is nothing to plot yet; run its spec again")
        pictures.save(lambda: plot.draw(found), arguments.plot)
        lines.append(f"plotted   {arguments.plot}")
    if arguments.export:
        if not status.complete and not arguments.status:
            raise UsageError(f"'{out}' is unfinished; run its spec again, or add --status to export what is there")
        sweeps.export(sweeps.load(out, unfinished=True), arguments.export)
        lines.append(f"exported  {arguments.export}")
    return dataclasses.asdict(status) | {"findings": found and dataclasses.asdict(found)}, lines


@contextlib.contextmanager
def _client(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    with require("distributed", "dask", "--scheduler").Client(address, timeout=10) as client:
        yield client
