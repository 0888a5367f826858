"""`commute --net transformer`: small character transformers, which the engine trains."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence

from ..._layered import as_plain_data
from ...analysis.verdict import Measurements
from ...inputs import characters
from ...inputs.books import Book
from ...inputs.characters import TRANSFORMER_BATCH_SIZE, TRANSFORMER_CONTEXT, TRANSFORMER_STEP
from .protocol import OPTIMIZERS, measure
from .setup import Setup

DEFAULTS = {"seeds": 6, "steps": 1500, "optimizer": "adamw"}
RATES = {"sgd": 0.4, "adamw": 0.003}


def characters_needed(most_steps: int) -> int:
    return characters.characters_needed(most_steps, TRANSFORMER_STEP)


def run(
    books: Sequence[Book], arguments: argparse.Namespace, progress: Callable[[float], object]
) -> tuple[Setup, Measurements]:
    excerpts = characters.Excerpts.of(books, arguments.steps, TRANSFORMER_STEP)
    net = characters.character_transformer(excerpts.vocabulary)
    held_out = excerpts.held_out_sequences()
    measured = measure(net, excerpts.sequences(), held_out, TRANSFORMER_BATCH_SIZE, arguments, progress)
    setup = Setup(
        unit="character",
        trained=excerpts.trained,
        held_out=excerpts.held_out,
        trained_characters=excerpts.trained,
        held_out_characters=excerpts.held_out,
        rare_shares=excerpts.rare_shares,
        steps=excerpts.trained // TRANSFORMER_STEP,
        batch_size=TRANSFORMER_BATCH_SIZE,
        optimizer=OPTIMIZERS[arguments.optimizer].__name__,
        lr=arguments.lr,
        context=TRANSFORMER_CONTEXT,
        n_params=net.n_params,
        transformer=as_plain_data(net)["transformer"],
    )
    return setup, measured
