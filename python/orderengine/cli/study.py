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
from ..studies._folder import FolderError
from ..studies._report import PAGE
from .arguments import UsageError, count_up_to, text_encoding
from .info import engine_info

SUMMARY = "test eight claims about the order of training data, and write a report"

_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", choices=[*studies.NAMES, "all"], metavar="NAME", help=f"all, or one of: {', '.join(studies.NAMES)}")
    add("--out", metavar="DIR", help=f"the folder for {PAGE} and its data (default: study-NAME)")
    add("--seeds", type=count_up_to(1000), metavar="N", help="repeats of each study (default: its own, from 8 to 100)")
    add("--books", nargs=2, dest="texts", metavar=("A", "B"), help="two text files for the study 'books'")
    add("--encoding", type=text_encoding, metavar="E", help="the encoding of both files (default: detected)")


def run(arguments: argparse.Namespace) -> str:
    engine_info()
    name, texts = arguments.name, arguments.texts
    if texts and name not in ("books", "all"):
        raise UsageError(f"got --books, but the study '{name}' reads no text; only 'books' and 'all' do")
    if texts and not all(texts):
        raise UsageError("got an empty file name, but a book is a text file")
    if arguments.encoding and not texts:
        raise UsageError("got --encoding, but no --books for it to apply to")
    out = f"study-{name}" if arguments.out is None else arguments.out
    try:
        outcomes = studies.run(
            name, out=out, progress=name == "all", seeds=arguments.seeds, books=texts, encoding=arguments.encoding
        )
    except FolderError as refusal:
        raise UsageError(f"--out: {refusal}") from None
    for outcome in outcomes.values():
        for note in outcome.notes:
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
