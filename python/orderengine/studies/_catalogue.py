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
from .kit.eight_books import TooShort
from .kit.texts import is_transformer, one_text, two_texts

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
_ON_TRANSFORMER: dict[str, Callable[..., Outcome]] = {
    "order": order.on_transformer,
    "books": books.on_transformer,
    "grokking": grokking.on_transformer,
    "batch-size": batch_size.on_transformer,
}
NAMES = tuple(_STUDIES)

_FLAGS = ("seeds", "net", "books", "background", "longest", "encoding")  # which the command line has
_SHARED_WITH_DENSE = {"seeds", "books", "encoding"}  # the other options mean something else there
_CHARACTERS_A_STEP = 4096  # no study needs more of a text


def run(
    name: str = "all",
    *,
    net: str = "dense",
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
    **options: Any,
) -> dict[str, Outcome]:
    """Runs one study of `NAMES`, or `"all"`, and returns each one's outcome under its name.

    Args:
        net: With `"transformer"`, the studies of claims about language models run on one, and on their dense
            networks too, for each outcome's `on_dense`. `adding` always runs on a transformer.
        out: A folder for `report.html` and its data, which is checked before any training.
        progress: Name each study on stderr as it starts.
        options: Each goes to the studies that take it. All take `seeds`, a count, and `lr`; docs/studies.md lists
            the others. None means the default.
    """
    studies = chosen(name, net)
    options = {key: value for key, value in options.items() if value is not None}
    options |= {key: _convert.integer(options[key], key, 1) for key in ("seeds", "steps", "longest") if key in options}
    if "data" in options:
        options["data"] = as_book(options["data"], "data")
    if "pair" in options and (not isinstance(options["pair"], (list, tuple)) or len(options["pair"]) != 2):
        raise ValueError(f"pair must be two Datasets, got {_convert.describe(options['pair'])}")
    offered = options_of(studies)
    if unknown := sorted(options.keys() - offered):
        raise TypeError(f"{name!r} has no option {unknown[0]!r}; it has {', '.join(offered)}")
    if out is not None:
        check_folder(out, file_names(studies))
    texts = _read_texts(options)

    outcomes: dict[str, Outcome] = {}
    for study, function in studies.items():
        if progress:
            print(f"study {len(outcomes) + 1} of {len(studies)}: {study}", file=sys.stderr, flush=True)
        try:
            outcomes[study] = _run_one(study, function, options, texts)
        except TooShort as refusal:
            if name != "all":
                raise
            others = {key: value for key, value in options.items() if key not in (*texts, "encoding")}
            note = f"{refusal}, so it read the built-in books"
            outcomes[study] = replace(_run_one(study, function, others, {}), notes=[note])
        if function is not _STUDIES[study]:
            shared = {key: value for key, value in options.items() if key in _SHARED_WITH_DENSE}
            outcomes[study] = replace(outcomes[study], on_dense=_run_one(study, _STUDIES[study], shared, texts))
    if out is not None:
        write_report(outcomes, out)
    return outcomes


def chosen(name: str, net: str) -> dict[str, Callable[..., Outcome]]:
    if name not in ("all", *NAMES):
        raise ValueError(f"name is {name!r}, but must be 'all' or one of {', '.join(map(repr, NAMES))}")
    known = _ON_TRANSFORMER if is_transformer(net) and name != "adding" else _STUDIES
    if name not in ("all", *known):
        raise ValueError(f"the study {name!r} has no transformer; those that have are {', '.join(known)} and adding")
    return known if name == "all" else {name: known[name]}


def options_of(studies: Mapping[str, Callable[..., Outcome]]) -> list[str]:
    return sorted({key for function in studies.values() for key in inspect.signature(function).parameters})


def _read_texts(options: Mapping[str, Any]) -> dict[str, Any]:
    """Once and first, since a pipe can't be read again, and so that a bad file costs no training."""
    keep = _CHARACTERS_A_STEP * max(256, options.get("steps", 0), options.get("longest", 0))
    texts: dict[str, Any] = {}
    if "books" in options:
        texts["books"] = two_texts(options["books"], keep, options.get("encoding"))
    if "background" in options:
        texts["background"] = one_text(options["background"], "background", keep, options.get("encoding"))
    return texts


def _run_one(
    name: str, function: Callable[..., Outcome], given: Mapping[str, Any], texts: Mapping[str, Any]
) -> Outcome:
    options = {key: value for key, value in given.items() if key in inspect.signature(function).parameters}
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):  # diverged runs are counted instead
        outcome = function(**{key: texts.get(key, value) for key, value in options.items()})
    options |= {"seeds": outcome.seeds} | ({} if function is _STUDIES[name] else {"net": "transformer"})
    if options.keys() <= set(_FLAGS):
        return replace(outcome, command=_command(name, options))
    figures = {key: replace(measure, expected=None) for key, measure in outcome.figures.items()}
    return replace(outcome, figures=figures, command=_call(name, options))


def _command(name: str, options: Mapping[str, Any]) -> str:
    words = ["orderengine", "study", name]
    for flag in (flag for flag in _FLAGS if flag in options):
        values = options[flag] if flag == "books" else [options[flag]]
        spelled = (str(value) if isinstance(value, int) else os.fspath(value) for value in values)
        words += [f"--{flag}", *(f"./{word}" if word.startswith("-") else word for word in spelled)]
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
    if "background" in options:
        shown["background"] = repr(os.fspath(options["background"]))
    return f"orderengine.studies.run({name!r}, {', '.join(f'{key}={value}' for key, value in shown.items())})"
