"""One reader, eight workers and one large batch on the same text, as recipes that a search can vary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import orderengine as oe
from orderengine.inputs import characters
from orderengine.inputs.books import read_book
from orderengine.inputs.characters import TRANSFORMER_BATCH_SIZE as BATCH_SIZE
from orderengine.inputs.characters import TRANSFORMER_STEP
from orderengine.studies import kit

STEPS, WORKERS, HELD_OUT = 7680, 8, 16_000

Recipe = Mapping[str, Any]


@dataclass(frozen=True)
class Text:
    """`STEPS` steps of text, taken from the files in turn, and the held-out end of each."""

    net: oe.Transformer
    data: oe.Dataset
    held_out: oe.Dataset

    @classmethod
    def of(cls, paths: Sequence[str], steps: int = STEPS) -> Text:
        size, held = steps * TRANSFORMER_STEP, min(HELD_OUT, steps * TRANSFORMER_STEP // 8)
        texts = [characters.code_points(read_book(path, keep=size + held).ending) for path in paths]
        trained = np.concatenate([text[:-held] for text in texts])[-size:]
        if len(trained) < size:
            raise SystemExit(f"{' and '.join(paths)}: {len(trained):,} of the {size:,} characters needed to train on")
        alphabet = characters.choose_alphabet(trained)
        data, *tails = (
            characters.pieces(characters.to_tokens(part, alphabet)) for part in (trained, *(t[-held:] for t in texts))
        )
        return cls(characters.character_transformer(len(alphabet) + 1), data, kit.join(tails))


def optimizer_of(recipe: Recipe, steps: int) -> oe.Optimizer:
    """For a run of so many sequential steps. The rate rises, holds, and falls to zero over the share `fall`."""
    done = np.arange(steps)
    schedule = np.minimum(np.minimum((done + 1) / (recipe["warmup"] * steps), 1), (1 - done / steps) / recipe["fall"])
    shared = {"weight_decay": recipe["decay"], "schedule": schedule, "decay_scale": {"*.bias": 0, "*norm*": 0}}
    if recipe["optimizer"] == "AdamW":
        return oe.AdamW(recipe["lr"], (recipe["momentum"], 0.99), **shared)
    return oe.Muon(
        recipe["lr"], momentum=recipe["momentum"], adjust_lr_fn="match_rms_adamw", betas=(0.9, 0.99), **shared
    )


def sequential_steps(recipe: Recipe, text: Text) -> int:
    steps = -(-len(text.data) // recipe["batch_size"])
    shared = round(recipe["shared"] * steps)
    return int(shared + -(-(steps - shared) // recipe["workers"]))


def losses(recipe: Recipe, text: Text, seeds: Sequence[int], threads: int | None = None) -> list[float]:
    """Held out, after one pass."""
    steps = sequential_steps(recipe, text)
    shared = round(recipe["shared"] * len(text.data) / recipe["batch_size"])
    outer = oe.SGD(
        recipe["outer_lr"],
        recipe["outer_momentum"],
        nesterov=recipe["outer_momentum"] > 0,
        schedule=np.linspace(1, recipe["outer_end"], recipe["merges"]),
    )
    result = oe.train_parallel(
        text.net,
        text.data,
        oe.orders.shuffled(len(text.data), seeds=seeds),
        init=text.net.init(seeds, "gpt2"),
        optimizer=optimizer_of(recipe, steps),
        carry_optimizer=True,
        workers=recipe["workers"],
        merge_every=-(-(steps - shared) // recipe["merges"]),
        shared_steps=shared,
        average_moments=recipe["average_moments"],
        outer=outer,
        batch_size=recipe["batch_size"],
        held_out=text.held_out,
        compare=False,
        threads=threads,
    )
    return [float(loss) for loss in result["loss"].values]


PLAIN: Recipe = {
    "batch_size": BATCH_SIZE,
    "workers": 1,
    "merges": 1,
    "shared": 0,
    "average_moments": False,
    "outer_lr": 1,
    "outer_momentum": 0,
    "outer_end": 1,
    "optimizer": "Muon",
    "lr": 0.004,
    "momentum": 0.9,
    "decay": 0.03,
    "warmup": 0.03,
    "fall": 0.7,
}
