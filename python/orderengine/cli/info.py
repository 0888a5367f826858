"""Print the version, the back ends, the instruction set and the number of threads that training uses here."""

from __future__ import annotations

import argparse
import json
from typing import Any

from .._info import host_info, info
from .arguments import UsageError

SUMMARY = "show the version, back ends, instruction set and threads"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has only the flags that all share."""


def run(arguments: argparse.Namespace) -> str:
    engine = engine_info() | info()
    if arguments.json:
        return json.dumps(engine, indent=2)
    rows = [
        ("version", f"{engine['version']} (arithmetic version {engine['arithmetic_version']})"),
        ("back ends", ", ".join(engine["backends"])),
        *((f"  no {name}", reason) for name, reason in engine["unavailable"].items()),
        ("instruction set", f"{engine['isa']} (available: {', '.join(engine['available_isas'])})"),
        ("threads", engine["threads"]),
        ("NVTX ranges", "yes" if engine["nvtx"] else "no: this build found no NVTX headers"),
    ]
    return "\n".join(f"{label:17}{value}" for label, value in rows)


def engine_info() -> dict[str, Any]:
    """It touches no GPU."""
    try:
        return host_info()
    except ValueError as bad_environment:
        raise UsageError(str(bad_environment)) from None
