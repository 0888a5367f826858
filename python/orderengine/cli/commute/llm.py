"""`commute --model`: a pretrained causal language model. The engine trains GPT-2, and PyTorch any other."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence

from ..._convert import Array
from ..._extras import require
from ..._info import host_info
from ..._text import printable
from ...analysis.verdict import Measurements
from ...inputs.books import Book
from ..arguments import UsageError
from .language_model import ModelError
from .language_model.passages import BATCH_SIZE, characters_needed, passages_of
from .language_model.protocol import measure
from .protocol import OPTIMIZERS, optimizer_of
from .setup import Setup

__all__ = ["DEFAULTS", "RATES", "characters_needed", "run"]

DEFAULTS = {"seeds": 3, "steps": 8, "optimizer": "sgd"}
RATES = {"sgd": 0.001, "adamw": 5e-5}


def run(
    books: Sequence[Book], arguments: argparse.Namespace, progress: Callable[[float], object]
) -> tuple[Setup, Measurements]:
    if not arguments.model:
        raise UsageError("--model got an empty name, but needs a model's folder or its name on the hub")
    versions = {name: str(require(name, "llm", "--model").__version__) for name in ("torch", "transformers")}
    from .language_model.loading import learner_of, load  # noqa: PLC0415
    from .language_model.torch_learner import torch_threads  # noqa: PLC0415

    cores = host_info()["threads"]
    with torch_threads(min(arguments.threads or cores, cores)):
        try:
            model, loaded = load(arguments.model)
        except ModelError as error:
            raise UsageError(str(error)) from error
        passages = passages_of(books, loaded.tokenizer, loaded.context, arguments.steps)
        n_params, kind = model.num_parameters(), model.config.model_type
        learner = learner_of(model, loaded.context, optimizer_of(arguments), arguments.threads)
        del model  # the engine has a copy of its own
        measured = measure(learner, passages, seeds=arguments.seeds, progress=progress)

    def mean_characters(rows: Array) -> int:
        return sum(len(loaded.tokenizer.decode(book[:, 1:].ravel().tolist())) for book in rows) // len(rows)

    trained, held_out = passages.trained[0, :, 1:].size, passages.held_out[0, :, 1:].size
    setup = Setup(
        unit="token",
        trained=trained,
        held_out=held_out,
        trained_characters=mean_characters(passages.trained),
        held_out_characters=mean_characters(passages.held_out),
        rare_shares=passages.rare_shares,
        steps=passages.trained.shape[1] // BATCH_SIZE,
        batch_size=BATCH_SIZE,
        optimizer=OPTIMIZERS[arguments.optimizer].__name__,
        lr=arguments.lr,
        context=loaded.context,
        n_params=n_params,
        model={
            "name": printable(arguments.model),
            "type": kind,
            "trained_by": learner.name,
            "revision": loaded.revision,
            "n_params": n_params,
            "trained_tokens": trained,
            "held_out_tokens": held_out,
            **versions,
        },
    )
    return setup, measured
