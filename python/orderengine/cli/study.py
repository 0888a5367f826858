"""Test the claims that people make about the order of training data, and write the evidence up as one web page."""

from __future__ import annotations

import argparse
import json
import sys
import textwrap
from pathlib import Path

from .. import studies
from .._text import printable
from ..studies._answer import short_answer
from ..studies._catalogue import chosen, options_of
from ..studies._folder import FolderError
from ..studies._report import PAGE
from ..studies.kit.eight_books import FEWEST_STEPS
from ..studies.kit.texts import NETS
from .arguments import UsageError, count_up_to, mistakes_named, text_encoding
from .info import engine_info

SUMMARY = "test nine claims about the order of training data, and write a report"

_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    names = f"all (the default), or one of: {', '.join(studies.NAMES)}"
    add("name", nargs="?", default="all", choices=[*studies.NAMES, "all"], metavar="NAME", help=names)
    add("--net", choices=NETS, default="dense", help="with transformer, test the claims about language models on one")
    add("--out", metavar="DIR", help=f"the folder for {PAGE} and its data (default: study-NAME)")
    add("--seeds", type=count_up_to(1000), metavar="N", help="repeats of each study (default: its own, from 4 to 100)")
    add("--books", nargs=2, dest="texts", metavar=("A", "B"), help="two text files, for the studies that read text")
    add("--b", nargs=2, dest="texts", help=argparse.SUPPRESS)  # released as short for --books
    add("--background", metavar="FILE", help="for 'adding', what the model has read before (default: more of A and B)")
    longest = count_up_to(100_000, lowest=FEWEST_STEPS)
    add("--longest", type=longest, metavar="N", help="for 'adding', the most steps a book (default: 16)")
    add("--encoding", type=text_encoding, metavar="E", help="the encoding of all files (default: detected)")


def run(arguments: argparse.Namespace) -> str:
    engine_info()
    name, net, texts = arguments.name, arguments.net, arguments.texts
    options = {flag: getattr(arguments, flag) for flag in ("seeds", "background", "longest", "encoding")}
    with mistakes_named():
        offered = options_of(chosen(name, net))
    if texts and "books" not in offered:
        raise UsageError(f"got --books, but the study '{name}' reads no text; only 'books', 'adding' and 'all' do")
    for flag in ("background", "longest"):
        if options[flag] is not None and flag not in offered:
            raise UsageError(f"got --{flag}, but only the study 'adding' has a use for it")
    if "" in [*(texts or ()), arguments.background]:
        raise UsageError("got an empty file name, but a book is a text file")
    if arguments.encoding and not (texts or arguments.background):
        raise UsageError("got --encoding, but no --books for it to apply to")
    out = f"study-{name}{'' if net == 'dense' else f'-{net}'}" if arguments.out is None else arguments.out
    try:
        outcomes = studies.run(name, net=net, out=out, progress=name == "all", books=texts, **options)
    except FolderError as refusal:
        raise UsageError(f"--out: {refusal}") from None
    for note in dict.fromkeys(note for outcome in outcomes.values() for note in outcome.notes):
        print(f"orderengine: {note}", file=sys.stderr)

    where = f"Report: {printable(str(Path(out, PAGE)))}"
    if arguments.json:
        print(where, file=sys.stderr)
        return json.dumps({study: outcome.as_json() for study, outcome in outcomes.items()}, indent=2, allow_nan=False)
    lines = []
    for study, outcome in outcomes.items():
        diverged = f" ({outcome.diverged:,} of {outcome.runs:,} runs diverged)" if outcome.diverged else ""
        lines.append(f"{study:12}{outcome.verdict:15}{outcome.claim}{diverged}")
    return "\n".join([*lines, "", textwrap.fill(" ".join(short_answer(outcomes)), _WIDTH), "", where])
