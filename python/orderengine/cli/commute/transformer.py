"""`commute --net transformer`: small character transformers, which the engine trains."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence

from ..._layered import Transformer, as_plain_data
from ..._optimizers import AdamW
from ...analysis.verdict import Measurements
from ...inputs import characters
from ...inputs.books import Book
from .protocol import measure
from .setup import Setup

DEFAULTS = {"seeds": 6, "steps": 1500, "lr": 0.003}

_CONTEXT = 16
_BATCH_SIZE = 8
_DIM = 64
_HEADS = 4
_LAYERS = 2


def characters_needed(most_steps: int) -> int:
    return characters.characters_needed(most_steps, _BATCH_SIZE * _CONTEXT)


def run(
    books: Sequence[Book], arguments: argparse.Namespace, progress: Callable[[float], object]
) -> tuple[Setup, Measurements]:
    excerpts = characters.Excerpts.of(books, arguments.steps, _BATCH_SIZE * _CONTEXT)
    net = Transformer(excerpts.vocabulary, _CONTEXT, dim=_DIM, heads=_HEADS, layers=_LAYERS)
    # No held-out character has less to go on than under the dense model, so their losses can be compared.
    held_out = excerpts.held_out_sequences(_CONTEXT, least_seen=characters.CONTEXT)
    measured = measure(
        net, excerpts.sequences(_CONTEXT), held_out, AdamW(arguments.lr), _BATCH_SIZE, arguments, progress
    )
    setup = Setup(
        unit="character",
        trained=excerpts.trained,
        held_out=excerpts.held_out,
        trained_characters=excerpts.trained,
        held_out_characters=excerpts.held_out,
        rare_shares=excerpts.rare_shares,
        steps=excerpts.trained // (_BATCH_SIZE * _CONTEXT),
        batch_size=_BATCH_SIZE,
        lr=arguments.lr,
        context=_CONTEXT,
        n_params=net.n_params,
        optimizer="AdamW",
        transformer=as_plain_data(net)["transformer"],
    )
    return setup, measured
