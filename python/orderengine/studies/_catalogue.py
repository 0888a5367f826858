"""Runs studies by name, and records how to repeat them."""

from __future__ import annotations

import inspect
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _convert
from ..analysis.shelf import as_book
from . import adding, batch_size, books, commutator, curriculum, forgetting, grokking, order, regularity
from ._folder import check_folder
from ._report import file_names, write_report
from .kit import Outcome

_STUDIES: dict[str, Callable[..., Outcome]] = {
    "order": order.study,
    "commutator": commutator.study,
    "books": books.study,
    "curriculum": curriculum.study,
    "grokking": grokking.study,
    "batch-size": batch_size.study,
    "forgetting": forgetting.study,
    "regularity": regularity.study,
    "adding": adding.study,
}
NAMES = tuple(_STUDIES)

_FLAGS = {"seeds", "books", "encoding"}  # the options that the command line has, and that keep the set-up


def run(
    name: str = "all", *, out: str | os.PathLike[str] | None = None, progress: bool = False, **options: Any
) -> dict[str, Outcome]:
    """Runs one study of `NAMES`, or `"all"`, and returns each one's outcome under its name.

    Args:
        out: A folder for `report.html` and its data, which is checked before any training.
        progress: Name each study on stderr as it starts.
        options: Each goes to the studies that take it. All take `seeds`, a count, and `lr`; docs/studies.md lists
            the others. None means the default.
    """
    if name not in ("all", *NAMES):
        raise ValueError(f"name is {name!r}, but must be 'all' or one of {', '.join(map(repr, NAMES))}")
    options = {key: value for key, value in options.items() if value is not None}
    if "seeds" in options:
        options["seeds"] = _convert.integer(options["seeds"], "seeds", 1)
    if "data" in options:
        options["data"] = as_book(options["data"], "data")
    if "pair" in options and (not isinstance(options["pair"], (list, tuple)) or len(options["pair"]) != 2):
        raise ValueError(f"pair must be two Datasets, got {_convert.describe(options['pair'])}")
    known = {study: inspect.signature(_STUDIES[study]).parameters for study in NAMES if name in ("all", study)}
    offered = sorted({key for keys in known.values() for key in keys})
    if unknown := sorted(options.keys() - offered):
        raise TypeError(f"{name!r} has no option {unknown[0]!r}; it has {', '.join(offered)}")
    if out is not None:
        check_folder(out, file_names(known))

    outcomes: dict[str, Outcome] = {}
    for study in sorted(known, key=lambda study: study != "books"):  # first, so that a bad file costs no training
        if progress:
            print(f"study {len(outcomes) + 1} of {len(known)}: {study}", file=sys.stderr, flush=True)
        outcomes[study] = _run_one(study, {key: value for key, value in options.items() if key in known[study]})
    outcomes = {study: outcomes[study] for study in known}
    if out is not None:
        write_report(outcomes, out)
    return outcomes


def _run_one(name: str, options: Mapping[str, Any]) -> Outcome:
    with np.errstate(over="ignore", invalid="ignore"):  # diverged runs are counted instead
        outcome = _STUDIES[name](**options)
    if options.keys() <= _FLAGS:
        return replace(outcome, command=_command(name, {**options, "seeds": outcome.seeds}))
    figures = {key: replace(measure, expected=None) for key, measure in outcome.figures.items()}
    return replace(outcome, figures=figures, command=_call(name, {**options, "seeds": outcome.seeds}))


def _command(name: str, options: Mapping[str, Any]) -> str:
    words = ["orderengine", "study", name, "--seeds", str(options["seeds"])]
    if "books" in options:
        paths = map(os.fspath, options["books"])
        words += ["--books", *(f"./{path}" if path.startswith("-") else path for path in paths)]
    if "encoding" in options:
        words += ["--encoding", options["encoding"]]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"


def _call(name: str, options: Mapping[str, Any]) -> str:
    """Data sets go by the name of their option."""
    shown = {key: key if key in ("data", "pair") else repr(value) for key, value in options.items()}
    if "books" in options:
        shown["books"] = repr([os.fspath(path) for path in options["books"]])
    return f"orderengine.studies.run({name!r}, {', '.join(f'{key}={value}' for key, value in shown.items())})"
