"""When can books be read apart and their deltas added? A map, and one number that reads it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

import orderengine as oe
from orderengine.studies import kit

from . import readings
from .choice import MARGIN, Choice
from .predictors import LABELS
from .readings import COUNTS

OPTIMIZERS = {"SGD": (oe.SGD, 0.4), "AdamW": (oe.AdamW, 0.003)}  # the first chooses the predictor; the second tests it
STARTS = {"nothing": 0, "a little": 1, "much": 16}  # read before, in longest readings
REACHES = list(itertools.product((1 / 16, 1), (1 / 16, 1 / 4, 1)))  # shares of the rate, and of the longest reading
MERGES = {"sum": "Sum", "mean": "Mean", "best": "Best scale"}
RIVALS = {"in_turn": "in turn", "mixed": "mixed"}


def study(
    *,
    seeds: int = 4,
    lr: float = 1.0,
    books: Sequence[kit.Text] | None = None,
    background: kit.Text | None = None,
    encoding: str | None = None,
    longest: int = 16,
) -> kit.Outcome:
    """`books` is two text files, and `background` a third. `longest` is in steps a book; `lr` scales the rates."""
    library = kit.library(books, longest=longest, background=background, encoding=encoding)
    reaches = [(share, max(1, round(part * library.steps))) for share, part in REACHES]
    cells = [
        readings.read(library, start, kind(lr * rate * share), length)
        for kind, rate in OPTIMIZERS.values()
        for start in (_pretrained(library, kind, lr * rate, times, seeds) for times in STARTS.values())
        for share, length in reaches
    ]
    shape = len(OPTIMIZERS), len(STARTS), len(reaches), len(COUNTS), seeds
    found = {name: np.reshape([cell[name] for cell in cells], shape) for name in cells[0]}
    cost = found["sum"] - found["in_turn"]
    choice = Choice.of({name: found[name].reshape(2, -1, seeds) for name in LABELS}, cost.reshape(2, -1, seeds))

    figures = {
        "near": kit.Measure(
            "Cost of adding two books after the least reading, from the best-read start, under the worse optimizer",
            cost[:, -1, 0, 0].max(axis=0),
            below=MARGIN,
        ),
        "far": kit.Measure(
            "Cost of adding two books after the most reading, under the best start and optimizer",
            cost[:, :, -1, 0].min(axis=(0, 1)),
            above=MARGIN,
        ),
        "correlation": kit.Measure(
            f"Rank correlation of the chosen number ({choice.name}) with the cost, under AdamW",
            choice.correlations[choice.name][1],
            above=0.8,
            within=(-1, 1),
        ),
        "right": kit.Measure(
            "Share of AdamW's settings that its limit sorts rightly", choice.right, above=0.85, within=(0, 1)
        ),
        "learned": kit.Measure(
            "Fall in loss from the most reading, mixed, of a model that had read nothing",
            (found["before"] - found["mixed"])[:, 0, -1, -1].min(axis=0),
            above=0,
            control=True,
        ),
        "guess": kit.Measure("Share that always giving the commoner answer sorts rightly", choice.guess, within=(0, 1)),
    }
    return kit.Outcome(
        claim="Deltas can be added while the books move the model little, and one number tells when.",
        finding=f"Against reading in turn, adding two deltas changes the held-out loss by {figures['near']:+} nats or "
        f"less after the least reading, and by {figures['far']:+} or more after the most. Of {len(LABELS)} numbers, "
        f"{LABELS[choice.name]} follows that cost best under SGD, with a limit of {choice.limit:.2g}. Under AdamW its "
        f"rank correlation is {figures['correlation']}, and the limit is right in a share of {figures['right']}.",
        method=f"A character transformer of {library.net.n_params:,} weights first reads a background for "
        f"{', '.join(str(times * library.steps) for times in STARTS.values())} steps of "
        f"{library.books[: library.batch_size].y.size} characters, "
        "at a rate that falls to zero. From there it reads 2, 4 or 8 books apart, in turn both ways, and mixed, at a "
        "constant rate and with a fresh optimizer. The full rates are "
        f"{' and '.join(f'{lr * rate:g} for {name}' for name, (_, rate) in OPTIMIZERS.items())}. {library.description} "
        "The best scale, of at most 1, and the numbers are taken on one half of the held-out text, and losses on the "
        f"other. Correlations count a cost below 0 as 0, and the limit is to tell whether it passes {MARGIN} nats.",
        limits="One small model, and books that are stretches of only two texts."
        + (" The built-in texts are generated, and far simpler than real prose." if books is None else ""),
        figures=figures,
        panels=_panels(found, choice, reaches),
        tables=[_table(found, reaches, choice.name)],
        runs=seeds * (len(cells) * readings.RUNS + len(OPTIMIZERS) * (len(STARTS) - 1)),
        diverged=int(found["diverged"].sum()),
        notes=library.notes,
    )


def _pretrained(library: kit.Library, kind: type[oe.SGD | oe.AdamW], rate: float, times: int, seeds: int) -> np.ndarray:
    """A released model has ended its schedule, and so has this."""
    init, slots = library.net.init(range(seeds)), times * library.steps * library.batch_size
    if not slots:
        return init
    epochs = -(-slots // len(library.background))
    orders = oe.orders.shuffled(len(library.background), epochs=epochs, seeds=range(seeds)).to_array()[:, :slots]
    optimizer = kind(rate, schedule=oe.schedules.linear())
    return oe.train(
        library.net, library.background, orders, init=init, optimizer=optimizer, batch_size=library.batch_size
    ).weights


def _panels(
    found: dict[str, np.ndarray], choice: Choice, reaches: Sequence[tuple[float, int]]
) -> list[kit.Points | kit.Rows]:
    cost, seeds = found["sum"] - found["in_turn"], found["sum"].shape[-1]
    by_start = np.moveaxis(np.stack([found[choice.name], cost]), 2, 0).reshape(len(STARTS), 2, -1, seeds)
    return [
        kit.Points(
            "When does adding hurt?",
            f"{choice.name}: {LABELS[choice.name]}",
            "cost of adding (nats)",
            {f"has read {start}": points for start, points in zip(STARTS, by_start, strict=True)},
            linear_within=(choice.limit / 10, MARGIN),
            marks={"limit": choice.limit},
        ),
        kit.Rows(
            "Which number follows the cost?",
            "rank correlation over the settings",
            "number",
            list(LABELS),
            {
                label: [choice.correlations[name][side] for name in LABELS]
                for label, side in (("AdamW (tests)", 1), ("SGD (chooses)", 0))
            },
            within=(-1, 1),
        ),
        *(
            kit.Rows(
                f"Two books under {name}, having read much",
                "extra loss against reading in turn (nats)",
                "steps a book",
                [f"{steps} at {'full' if share == 1 else 'low'} rate" for share, steps in reaches],
                {
                    label.lower(): (found[arm] - found["in_turn"])[side, -1, :, 0]
                    for arm, label in (MERGES | {"mixed": "mixed"}).items()
                },
            )
            for side, name in enumerate(OPTIMIZERS)
        ),
    ]


def _table(found: dict[str, np.ndarray], reaches: Sequence[tuple[float, int]], chosen: str) -> kit.Table:
    settings = [
        (optimizer, start, "full" if share == 1 else f"1/{1 / share:g}", str(steps), str(count))
        for optimizer, start, (share, steps), count in itertools.product(OPTIMIZERS, STARTS, reaches, COUNTS)
    ]
    columns = {"Gain in turn": found["before"] - found["in_turn"]}
    for (rival, against), (arm, label) in itertools.product(RIVALS.items(), MERGES.items()):
        columns[f"{label} - {against}"] = found[arm] - found[rival]
    columns |= {"That scale": found["best_scale"], chosen.capitalize(): found[chosen]}
    return kit.Table(
        "The whole map, in held-out nats",
        dict(zip(("Optimizer", "Has read", "Rate", "Steps", "Books"), zip(*settings, strict=True), strict=True)),
        {name: values.reshape(len(settings), -1) for name, values in columns.items()},
    )
