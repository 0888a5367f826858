"""The `orderengine` command."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from .. import BackendUnavailable, __version__
from .._extras import MissingExtra
from .._text import printable
from ..inputs.errors import InputError
from . import commute, config, info, predict, study, sweep
from .arguments import Parser, UsageError

_MISTAKE = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""
    try:
        _write(_run(argv))
    except (UsageError, InputError, BackendUnavailable, MissingExtra) as mistake:
        return _refuse(str(mistake))
    except MemoryError as shortage:
        return _refuse(f"not enough memory; ask for fewer --seeds or --steps ({shortage})")
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    return 0


def _run(argv: Sequence[str] | None) -> str:
    try:
        parser = _parser()
        arguments, rest = parser.parse_known_args(argv)
        if hasattr(arguments, "books"):  # argparse takes only the names before the first flag
            arguments.books += [word for word in rest if not word.startswith("-")]
            rest = [word for word in rest if word.startswith("-")]
        if rest:
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
    except SystemExit:  # --help or --version has printed, and only the flush is left
        return ""
    return f"{arguments.run(arguments)}\n"


def _parser() -> Parser:
    parser = Parser(
        prog="orderengine", description="Train many networks at once, each on its own ordering of the data."
    )
    parser.add_argument("--version", action="version", version=f"orderengine {__version__}")
    commands = parser.add_subparsers(title="commands", required=True)
    for command in (commute, study, sweep, predict, info, config):
        name = command.__name__.rpartition(".")[2]
        subparser = commands.add_parser(name, help=command.SUMMARY, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.add_argument("--json", action="store_true", help="print one JSON object instead of text")
        subparser.set_defaults(run=command.run)
    return parser


def _write(text: str) -> None:
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        print(text, end="", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again, aloud, as it exits
        if isinstance(error, BrokenPipeError):
            raise
        raise UsageError(f"cannot write the result: {error.strerror}") from None


def _refuse(message: str) -> int:
    print(f"orderengine: {printable(message)}", file=sys.stderr)
    return _MISTAKE
