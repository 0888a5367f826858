"""python -m benchmarks.parallel --tune TEXT... --confirm TEXT...: how near can eight workers come to one reader?

Each side gets a search of as many trials on one seed. Its best recipe then reads other text, from other seeds.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import orderengine as oe
from orderengine.studies import kit
from orderengine.studies.kit.panels import draw

from . import output, readers
from .readers import PLAIN, WORKERS, Recipe, Text

MERGES, FRONTIER = 16, (1, 4, 16, 60)
SEEDS = range(1, 5)  # the search has seed 0
OPENING_RATES = (0.002, 0.004, 0.008)

INNER: dict[str, Sequence[Any]] = {
    "lr": (0.001, 0.0014, 0.002, 0.0028, 0.004, 0.0056, 0.008, 0.011, 0.016, 0.022),
    "decay": (0, 0.01, 0.03, 0.1, 0.3),
    "momentum": (0.6, 0.8, 0.9, 0.95, 0.98),
    "fall": (0.1, 0.2, 0.4, 0.7, 1),
    "warmup": (0.003, 0.01, 0.03, 0.1),
}
OUTER: dict[str, Sequence[Any]] = {
    "outer_momentum": (0, 0.2, 0.4, 0.6, 0.75, 0.9),
    "outer_lr": (0.5, 0.7, 1, 1.4, 2, 2.8),
}
SHARING: dict[str, Sequence[Any]] = {
    "outer_end": (0.1, 0.25, 0.5, 1, 2),
    "average_moments": (False, True),
    "batch_size": (8, 16, 32),
}


class Trials:
    """The losses of recipes on one text. They are kept in a file, so a second run repeats no training."""

    def __init__(self, paths: Sequence[str], steps: int, out: Path) -> None:
        self.text = Text.of(paths, steps)
        self._file = out / f"parallel-{'-'.join(Path(path).stem for path in paths)}-{steps}.json"
        self._known: dict[str, float] = json.loads(self._file.read_text()) if self._file.exists() else {}

    def losses(self, recipes: Sequence[Recipe], seeds: Sequence[int] = (0,)) -> np.ndarray:
        """`(recipes, seeds)`, with infinity for a diverged run."""
        runs = {json.dumps([recipe, seed], sort_keys=True): (recipe, seed) for recipe in recipes for seed in seeds}
        new = [key for key in runs if key not in self._known]
        threads = max(1, oe.info()["threads"] // max(1, len(new)))
        with ThreadPoolExecutor(oe.info()["threads"]) as pool:
            found = pool.map(lambda key: readers.losses(runs[key][0], self.text, [runs[key][1]], threads)[0], new)
            for key, loss in zip(new, found, strict=True):
                self._known[key] = loss if math.isfinite(loss) else math.inf
                self._file.write_text(json.dumps(self._known))
        keys = [[json.dumps([recipe, seed], sort_keys=True) for seed in seeds] for recipe in recipes]
        return np.array([[self._known[key] for key in row] for row in keys])

    def best(self, recipes: Sequence[Recipe]) -> Recipe:
        return recipes[int(self.losses(recipes).argmin())]


def opening(trials: Trials, recipe: Recipe, out: Path) -> dict[str, Recipe]:
    """The best rate for each optimizer. Without workers or an outer step, that is one sweep."""
    kinds, text = ("AdamW", "Muon"), trials.text
    grid = {kind: [{**recipe, "optimizer": kind, "lr": lr} for lr in OPENING_RATES] for kind in kinds}
    if recipe["workers"] > 1:
        trials.losses([*itertools.chain(*grid.values())])
        return {kind: trials.best(recipes) for kind, recipes in grid.items()}
    steps = readers.sequential_steps(recipe, text)
    swept = oe.sweep(
        text.net,
        text.data,
        oe.orders.shuffled(len(text.data), seeds=0),
        init_scheme="gpt2",
        optimizer={kind: readers.optimizer_of({**grid[kind][0], "lr": OPENING_RATES}, steps) for kind in kinds},
        batch_size=recipe["batch_size"],
        held_out=text.held_out,
        out=out / f"parallel-opening-{steps}.zarr",
    )["held_out_loss"]
    return {kind: grid[kind][int(swept.sel(optimizer=kind).fillna(math.inf).values.argmin())] for kind in kinds}


def search(trials: Trials, recipe: Recipe, knobs: Mapping[str, Sequence[Any]], most: int) -> Recipe:
    """Tries both neighbours of each knob's value in turn, until none is better or the trials run out."""
    tried = [recipe]
    while True:
        before = recipe
        for knob, values in knobs.items():
            place = values.index(recipe[knob])
            near = [{**recipe, knob: value} for value in values[max(0, place - 1) : place + 2]]
            tried += [one for one in near if one not in tried][: most - len(tried)]
            recipe = trials.best(tried)
        if recipe == before:
            print(f"After {len(tried)} trials, {trials.losses([recipe]).item():.4f}: {recipe}", flush=True)
            return recipe


def tune(trials: Trials, most: int, out: Path) -> dict[str, Recipe]:
    """The recipes to confirm, with the one reader's first."""

    def tuned(recipe: Recipe, knobs: Mapping[str, Sequence[Any]]) -> tuple[Recipe, Recipe]:
        """And its rate under AdamW."""
        openings = opening(trials, recipe, out)
        return search(trials, trials.best(list(openings.values())), knobs, most), openings["AdamW"]

    # An outer step may help one reader too.
    reader, adamw_reader = tuned({**PLAIN, "merges": 128}, INNER | OUTER)
    start = {**PLAIN, "workers": WORKERS, "merges": MERGES, "shared": 1 / 8, "outer_momentum": 0.6}
    workers, adamw_workers = tuned(start, OUTER | INNER | SHARING)
    batch_size = -(-len(trials.text.data) // readers.sequential_steps(workers, trials.text))
    large, _ = tuned({**PLAIN, "batch_size": batch_size, "merges": 128}, INNER | OUTER)

    recipes = {"One reader": reader, f"One reader at batch {batch_size}": large}
    for merges in FRONTIER:
        outer = {"outer_momentum": 0, "outer_lr": 1, "outer_end": 1} if merges == 1 else {}
        recipe = {**workers, "merges": merges, **outer}
        knobs = {"outer_lr": OUTER["outer_lr"], "lr": INNER["lr"]} if merges == 1 else OUTER
        recipes[f"Workers, merges: {merges}"] = recipe if merges == MERGES else search(trials, recipe, knobs, most // 7)
    changes: dict[str, Recipe] = {
        "no shared start": {"shared": 0},
        "a shared start of half the text": {"shared": 1 / 2},
        "moments not averaged": {"average_moments": False},
        "a constant outer rate": {"outer_end": 1},
        "no outer step": {"outer_momentum": 0, "outer_lr": 1, "outer_end": 1},
        "AdamW inside": {"optimizer": "AdamW", "lr": adamw_workers["lr"]},
    }
    recipes |= {f"{MERGES} merges, but {name}": {**workers, **change} for name, change in changes.items()}
    return recipes | {"One reader, but AdamW": {**reader, "optimizer": "AdamW", "lr": adamw_reader["lr"]}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", nargs="+", required=True, metavar="TEXT")
    parser.add_argument("--confirm", nargs="+", required=True, metavar="TEXT")
    parser.add_argument("--steps", type=int, default=readers.STEPS, help="of the one reader")
    parser.add_argument("--trials", type=int, default=56, help="of each side's search")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    tuning, fresh = (Trials(paths, options.steps, options.out) for paths in (options.tune, options.confirm))
    recipes = tune(tuning, options.trials, options.out)
    losses = dict(zip(recipes, fresh.losses(list(recipes.values()), SEEDS), strict=True))

    def shown(values: np.ndarray) -> str:
        measure = kit.Measure("", values)
        low, high = measure.interval or (math.nan, math.nan)
        return "diverged" if measure.lost else f"{measure.mean:+.1%} ({low:+.1%} to {high:+.1%})"

    excess = {name: values / losses["One reader"] - 1 for name, values in losses.items()}
    output.print_table(
        ["Recipe", "Sequential steps", "Loss", "Against one reader", f"Against {MERGES} merges"],
        [
            [
                name,
                f"{readers.sequential_steps(recipe, fresh.text):,}",
                f"{losses[name].mean():.3f}",
                shown(excess[name]),
                shown(losses[name] / losses[f"Workers, merges: {MERGES}"] - 1),
            ]
            for name, recipe in recipes.items()
        ],
    )
    large = list(recipes)[1]
    frontier = {
        f"{WORKERS} workers": [100 * excess[f"Workers, merges: {merges}"] for merges in FRONTIER],
        "a larger batch, in as many steps": [100 * excess[large]] * len(FRONTIER),
    }
    title, y_label = "How near do workers come to one reader?", "extra held-out loss (%)"
    draw([kit.Curves(title, "merges", y_label, FRONTIER, frontier, log_x=True)]).savefig(
        options.out / "frontier.png", dpi=130
    )


if __name__ == "__main__":
    main()
