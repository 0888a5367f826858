"""`commute` on dense character models, which the engine trains."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence

from ...analysis.verdict import Measurements
from ...inputs.books import Book
from ...inputs.characters import BATCH_SIZE, CONTEXT, character_task, characters_needed
from .protocol import OPTIMIZERS, measure
from .setup import Setup

__all__ = ["DEFAULTS", "RATES", "characters_needed", "run"]

DEFAULTS = {"seeds": 6, "steps": 2800, "optimizer": "sgd"}
RATES = {"sgd": 0.1, "adamw": 0.003}


def run(
    books: Sequence[Book], arguments: argparse.Namespace, progress: Callable[[float], object]
) -> tuple[Setup, Measurements]:
    task = character_task(books, arguments.steps)
    measured = measure(task.net, task.books, task.held_out, BATCH_SIZE, arguments, progress)
    setup = Setup(
        unit="character",
        trained=task.trained_characters,
        held_out=len(task.held_out[0]),
        trained_characters=task.trained_characters,
        held_out_characters=len(task.held_out[0]),
        rare_shares=task.rare_shares,
        steps=task.book_size // BATCH_SIZE,
        batch_size=BATCH_SIZE,
        optimizer=OPTIMIZERS[arguments.optimizer].__name__,
        lr=arguments.lr,
        context=CONTEXT,
        n_params=task.net.n_params,
        widths=tuple(task.net.widths),
    )
    return setup, measured
