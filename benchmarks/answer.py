"""python -m benchmarks.answer A B BACKGROUND: the map of adding at full size, with distilgpt2 on it.

Each part's results are kept in the folder, so that a second run takes up where the first one stopped.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import orderengine as oe
from orderengine.analysis.verdict import LOSS_MARGIN, OVERLAP_LIMIT
from orderengine.cli.commute import llm
from orderengine.cli.commute.language_model import loading, passages, protocol
from orderengine.cli.commute.protocol import OPTIMIZERS
from orderengine.inputs.books import read_book
from orderengine.studies import kit
from orderengine.studies.kit.panels import draw

from . import output

MODEL = "distilbert/distilgpt2"
SEEDS = 3
READINGS = (("adamw", 8), ("sgd", 8), ("adamw", 32), ("sgd", 32), ("adamw", 192))  # with the steps a book


def character_map(books: Sequence[str], background: str, out: Path) -> dict[str, Any]:
    """The study's table."""
    if not (out / "adding.json").exists():
        oe.studies.run("adding", books=books, background=background, longest=256, seeds=6, out=out)
    table: dict[str, Any] = json.loads((out / "adding.json").read_text(encoding="utf-8"))["tables"][0]
    return table


def language_model(books: Sequence[str], optimizer: str, steps: int, out: Path) -> dict[str, np.ndarray]:
    """The arms of `commute --model` that the map needs, for each seed. They are four tenths of its steps."""
    file = out / f"distilgpt2-{optimizer}-{steps}.json"
    found = json.loads(file.read_text()) if file.exists() else []
    if len(found) < SEEDS:
        model, loaded = loading.load(MODEL)
        texts = [read_book(path, keep=passages.characters_needed(steps)) for path in books]
        rows = passages.passages_of(texts, loaded.tokenizer, loaded.context, steps)
        if len(rows.trained[0]) < steps * passages.BATCH_SIZE:
            raise SystemExit(f"the shorter book has only {len(rows.trained[0]) // passages.BATCH_SIZE} steps")
        learner = loading.learner_of(model, loaded.context, OPTIMIZERS[optimizer](llm.RATES[optimizer]), None)
        runs = protocol.Runs(learner, rows, lambda _: lambda _: None)
        before = runs.losses()
        for seed in range(len(found), SEEDS):
            losses, sizes, _ = runs.apart_and_in_turn(seed)
            found.append(sizes | {arm: np.mean(loss) for arm, loss in (losses | {"before": before}).items()})
            output.save_json(file, found)
    by_seed = {name: np.array([one[name] for one in found], float) for name in found[0]}
    in_turn = (by_seed["AB"] + by_seed["BA"]) / 2
    return {
        "Gain in turn": by_seed["before"] - in_turn,
        "Sum - in turn": by_seed["sum"] - in_turn,
        "Mean - in turn": by_seed["mean"] - in_turn,
        "Overlap": by_seed["overlap"],
    }


def shown(values: np.ndarray) -> str:
    measure = kit.Measure("", values)
    low, high = measure.interval or (np.nan, np.nan)
    return f"{measure:+} ({low:+.3f} to {high:+.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("books", nargs=2, help="text files")
    parser.add_argument("background", help="a text file")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks/answer"))
    options = parser.parse_args()
    table = character_map(options.books, options.background, options.out)
    readings = {reading: language_model(options.books, *reading, options.out) for reading in READINGS}
    output.print_table(
        ["Optimizer", "Steps a book", *next(iter(readings.values()))],
        [[name, str(steps), *map(shown, found.values())] for (name, steps), found in sorted(readings.items())],
    )

    axes = "Overlap", "Sum - in turn"
    points, starts = np.array([table["columns"][axis] for axis in axes], float), np.array(table["keys"]["Has read"])
    series = {f"small transformer that has read {start}": points[:, starts == start] for start in dict.fromkeys(starts)}
    series["distilgpt2"] = np.array([[found[axis] for found in readings.values()] for axis in axes])
    panel = kit.Points(
        "When can deltas be added?",
        "overlap: how far the books teach the same (nats)",
        "extra loss against reading in turn (nats)",
        series,
        linear_within=(OVERLAP_LIMIT / 10, LOSS_MARGIN),
        marks={"adding starts to hurt": OVERLAP_LIMIT},
    )
    figure = draw([panel])
    figure.set_size_inches(7.5, 4.8)
    figure.savefig(options.out / "answer.png", dpi=120)


if __name__ == "__main__":
    main()
