"""How many steps do more workers save, if they add their gradients at every step?"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

import orderengine as oe
from orderengine.studies import kit

TARGET = 0.1  # of the loss of guessing
RATES = 2.0 ** np.arange(-6, 2.5, 0.5)  # times lr
TEXT_TARGET = 0.75  # of the loss of knowing only how common each character is
TEXT_RATES = 2.0 ** np.arange(-10, -4)
TUNING_SEEDS = 2
WORKERS = 16


@dataclass(frozen=True, eq=False)
class _Race:
    """To a target loss on `watched`. `looks(size)` is the steps at which a run of that batch size is looked at."""

    net: oe.MLP | oe.Network
    data: oe.Dataset
    watched: oe.Dataset
    target: float
    optimizer: type[oe.SGD | oe.AdamW]
    rates: np.ndarray
    looks: Callable[[int], np.ndarray]
    description: str
    stops_at_target: bool = False


def study(
    *,
    seeds: int = 12,
    lr: float = 1.0,
    data: oe.Dataset | None = None,
    batch_sizes: Sequence[int] = (1, 4, 16, 64, 256, 1024),
) -> kit.Outcome:
    """`data` is any set of labelled examples; by default the digits. `lr` scales the rates that are tried."""
    sizes = _checked(batch_sizes)
    source, data = ("the digits", kit.digits()) if data is None else ("your data", data)
    net = kit.classifier(data, [32], "tanh")

    def looks(size: int) -> np.ndarray:
        most = 120 + 8000 // size
        return np.geomspace(most / 16, most, 40)

    description = f"A {'-'.join(map(str, net.widths))} tanh network trains on {source}"
    race = _Race(net, data, data, TARGET * np.log(net.widths[-1]), oe.SGD, lr * RATES, looks, description)
    return _compare(race, sizes, seeds, lr)


def on_transformer(
    *,
    seeds: int = 8,
    lr: float = 1.0,
    books: Sequence[kit.Text] | None = None,
    encoding: str | None = None,
    batch_sizes: Sequence[int] = (1, 4, 16, 64, 256, 1024),
) -> kit.Outcome:
    """`books` is two text files; by default the built-in ones. A batch counts pieces of 16 characters."""
    sizes, text = _checked(batch_sizes), kit.text_books(books, steps=700, encoding=encoding, net="transformer")
    data = kit.join([*text.earlier, *text.later])
    shares = np.unique(data.y, return_counts=True)[1] / data.y.size
    race = _Race(
        text.net,
        data,
        data[:: -(-len(data) // 128)],
        TEXT_TARGET * -(shares * np.log(shares)).sum(),
        oe.AdamW,
        lr * TEXT_RATES,
        lambda size: np.geomspace(4, 100 + 4000 // size, 60),
        f"A character transformer of {text.net.n_params:,} weights trains on {' and '.join(text.names)}",
        stops_at_target=True,
    )
    return replace(_compare(race, sizes, seeds, lr), notes=text.notes)


def _checked(batch_sizes: Sequence[int]) -> np.ndarray:
    sizes = np.array(batch_sizes)
    if len(sizes) < 2 or sizes[0] < 1 or any(small >= large for small, large in itertools.pairwise(sizes)):
        raise ValueError(f"batch_sizes is {batch_sizes}, but must be two or more rising sizes")
    return sizes


def _compare(race: _Race, sizes: np.ndarray, seeds: int, lr: float) -> kit.Outcome:
    net, data = race.net, race.data
    has_diverged: list[bool] = []

    def steps_to_target(size: int, rates: np.ndarray, keys: np.ndarray) -> np.ndarray:
        looks = np.unique(race.looks(size).round().astype(int))
        result = oe.train(
            net,
            data,
            oe.orders.with_replacement(len(data), looks[-1] * size, seeds=keys),
            init=net.init(keys),
            optimizer=race.optimizer(rates),
            batch_size=size,
            held_out=race.watched,
            record_at=looks,
            stop_at_loss=race.target if race.stops_at_target else None,
        )
        has_diverged.extend(result.diverged_at >= 0)
        is_there = np.asarray(result.held_out_loss) < race.target
        return np.where(is_there.any(axis=1), looks[is_there.argmax(axis=1)], np.inf)

    tuned, steps = [], np.empty((len(sizes), seeds))
    for row, size in enumerate(sizes):  # tuned on other seeds, so that a lucky run can't win
        trial = steps_to_target(
            size, np.repeat(race.rates, TUNING_SEEDS), np.tile(2**32 + np.arange(TUNING_SEEDS), len(race.rates))
        )
        tuned.append(race.rates[trial.reshape(-1, TUNING_SEEDS).mean(axis=1).argmin()])
        steps[row] = steps_to_target(size, np.array(tuned[-1]), np.arange(seeds))
    steps[np.isinf(steps)] = np.nan
    returns = np.log(steps[:-1] / steps[1:]) / np.log(sizes[1:] / sizes[:-1])[:, np.newaxis]
    critical = [oe.analysis.critical_batch_size(sizes, row) if np.isfinite(row).all() else np.nan for row in steps.T]

    start = net.init(range(seeds))
    slots = oe.orders.with_replacement(len(data), WORKERS, seeds=range(seeds)).to_array()
    added, whole = (
        sum(
            oe.train(
                net, data, part, init=start, optimizer=oe.SGD(lr / parts), batch_size=part.shape[1], dtype="float64"
            ).deltas
            for part in np.split(slots, parts, axis=1)
        )
        for parts in (WORKERS, 1)
    )

    figures = {
        "last_return": kit.Measure(f"Return from batch {sizes[-2]} to {sizes[-1]}", returns[-1], below=0.25),
        "first_return": kit.Measure(f"Return from batch {sizes[0]} to {sizes[1]}", returns[0], above=0.5, control=True),
        "sum_gap": kit.Measure(
            f"Distance from {WORKERS} workers' added steps to one step on all their examples",
            np.linalg.norm(np.subtract(added, whole), axis=-1),
            below=1e-9,
            control=True,
        ),
        "speed_up": kit.Measure(f"Steps at batch {sizes[0]} over steps at batch {sizes[-1]}", steps[0] / steps[-1]),
        "critical_batch_size": kit.Measure("Critical batch size, fitted to the steps", critical),
    }
    return kit.Outcome(
        claim="Adding gradients is large-batch training, with quickly diminishing returns.",
        finding=f"A batch {sizes[-1] / sizes[0]:,.0f} times as large takes {figures['speed_up']} times fewer steps. "
        f"The critical batch size, where half of the examples are wasted, is {figures['critical_batch_size']}.",
        method=f"{race.description} by {race.optimizer.__name__}, drawing with replacement, until its training loss is "
        f"below {race.target:.3f}. Each batch size gets the best of {len(race.rates)} rates on "
        f"{TUNING_SEEDS} other seeds: {', '.join(f'{rate:.3g}' for rate in tuned)}. A return is the log-log slope of "
        "the speed-up against the batch size: 1 if twice the batch halves the steps, and 0 if it saves none. A run "
        "that misses the target is lost.",
        limits="The critical batch size belongs to this task, target and optimizer. It can be far larger elsewhere.",
        figures=figures,
        panels=[
            kit.Curves(
                "How many steps does a larger batch save?",
                "batch size",
                "steps to the target loss",
                sizes,
                {"measured": steps, "perfect scaling": np.outer(sizes[0] / sizes, steps[0])},
                log_x=True,
                log_y=True,
                within=(0, np.inf),
            ),
            kit.Rows(
                "What does each increase return?",
                "return (1 is perfect, 0 is none)",
                "batch size",
                [f"{small} to {large}" for small, large in itertools.pairwise(sizes)],
                {"": returns},
            ),
        ],
        runs=len(has_diverged),
        diverged=sum(has_diverged),
    )
