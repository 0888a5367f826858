"""Train language models on books in turn, in reverse, mixed, and apart with their deltas merged, and compare."""

from __future__ import annotations

import argparse
import json
import string
import sys
from contextlib import closing
from pathlib import Path

from ..._execution import ProgressBar
from ..._text import printable
from ...inputs.books import Book, read_book
from ...inputs.sample_books import sample_books
from .. import pictures
from ..arguments import UsageError, count_up_to, learning_rate, text_encoding
from ..info import engine_info
from . import dense, llm, plot, transformer
from .protocol import OPTIMIZERS
from .report import Report
from .table import as_table

SUMMARY = "test whether the order of books matters, and whether their deltas add"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("books", nargs="*", metavar="BOOK", help="two or more text files; without any, two built-in books are used")
    learner = parser.add_mutually_exclusive_group()
    learner.add_argument("--net", choices=("dense", "transformer"), help="the character model (default: dense)")
    learner.add_argument(
        "--model",
        metavar="NAME_OR_FOLDER",
        help="train this pretrained causal language model, not small character models (needs the extra llm)",
    )
    add("--seeds", type=count_up_to(1000), metavar="N", help=f"repeats of the experiment {_default('seeds')}")
    add("--steps", type=count_up_to(1_000_000), metavar="N", help=f"at most so many steps a book {_default('steps')}")
    add("--optimizer", type=str.lower, choices=OPTIMIZERS, help=f"the update rule {_default('optimizer')}")
    rates = "; ".join(f"{name} {_default(name)}" for name in OPTIMIZERS)
    add("--lr", type=learning_rate, metavar="RATE", help=f"the learning rate: for {rates}")
    add("--threads", type=count_up_to(2**16), metavar="N", help="at most so many threads (default: every core)")
    add("--encoding", type=text_encoding, metavar="E", help="the encoding of all files (default: detected)")
    add("--plot", type=Path, metavar="FILE", help=f"draw the result in a {pictures.FORMAT_NAMES} file")


def _default(key: str) -> str:
    plain, small, pretrained = ({**kind.DEFAULTS, **kind.RATES}[key] for kind in (dense, transformer, llm))
    return f"(default: {plain}; {small} with --net transformer, {pretrained} with --model)"


def run(arguments: argparse.Namespace) -> str:
    engine = engine_info()
    if arguments.plot is not None:
        pictures.check_destination(arguments.plot)
    kind = llm if arguments.model is not None else transformer if arguments.net == "transformer" else dense
    for flag in ("seeds", "steps", "optimizer"):
        setattr(arguments, flag, getattr(arguments, flag) or kind.DEFAULTS[flag])
    arguments.lr = arguments.lr or kind.RATES[arguments.optimizer]
    books = _books(arguments, keep=kind.characters_needed(arguments.steps))
    for book in books:
        if book.encoding_guessed:
            note = f"guessed that '{printable(book.name)}' is {book.encoding}; --encoding overrides this"
            print(f"orderengine: {note}", file=sys.stderr)

    with closing(ProgressBar("training")) as bar:
        report = Report(books, *kind.run(books, arguments, bar))
    if arguments.plot is not None:
        pictures.save(lambda: plot.draw(report), arguments.plot)
    return json.dumps(report.as_json(engine), indent=2, allow_nan=False) if arguments.json else as_table(report)


def _books(arguments: argparse.Namespace, keep: int) -> tuple[Book, ...]:
    paths = arguments.books
    if not paths:
        return sample_books()
    if len(paths) == 1:
        raise UsageError(
            f"got only the book '{paths[0]}', but commute needs two or more, or none for the built-in pair"
        )
    if len(paths) > len(string.ascii_uppercase):
        raise UsageError(
            f"got {len(paths)} books, but the command takes at most 26; orderengine.commute takes any number"
        )
    if not all(paths):
        raise UsageError("got an empty file name, but a book is a text file")
    return tuple(read_book(path, keep=keep, encoding=arguments.encoding) for path in paths)
