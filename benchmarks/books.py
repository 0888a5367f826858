"""python -m benchmarks.books BOOK_A BOOK_B: how well order is predicted, and how near workers come to one reader."""

from __future__ import annotations

import argparse
import itertools
import time
from collections import defaultdict
from typing import Any

import numpy as np

import orderengine as oe
from orderengine.inputs.books import read_book
from orderengine.inputs.characters import BATCH_SIZE, CharacterTask, character_task, characters_needed

from . import output

STEPS = 10_240
WORKERS = 8
MERGE_EVERY = 160
PREDICTIONS = 200


def _held_out(task: CharacterTask, part: slice) -> oe.Dataset:
    return oe.Dataset(*(np.concatenate([getattr(tail, axis)[part] for tail in task.held_out]) for axis in "xy"))


def order_prediction(task: CharacterTask) -> None:
    """A and B are random passages of the two books, and the target is held-out text of both."""
    net, random = task.net, np.random.default_rng(0)
    warm_up = oe.orders.shuffled(len(task.data), seeds=0)
    start = oe.train(net, task.data, warm_up, init=net.init(0), optimizer=oe.SGD(0.1), batch_size=BATCH_SIZE).weights
    rows = []
    for lr, steps in itertools.product((0.01, 0.1), (1, 5, 20)):
        size = steps * BATCH_SIZE
        right: dict[str, int] = defaultdict(int)
        seconds: dict[str, float] = defaultdict(float)
        for _ in range(PREDICTIONS):
            firsts = random.integers(task.book_size - size, size=2) + np.array([0, task.book_size])
            passages = np.add.outer(firsts, np.arange(size))
            books = [oe.Dataset(task.data.x[rows], task.data.y[rows]) for rows in passages]
            target = _held_out(task, slice(int(random.integers(40)), None, 40))
            began = time.perf_counter()
            both = np.stack([passages.ravel(), passages[::-1].ravel()])
            trained = oe.train(net, task.data, both, init=start, optimizer=oe.SGD(lr), batch_size=BATCH_SIZE, threads=1)
            ab, ba = oe.evaluate(net, trained.weights, target, threads=1).loss
            seconds["both"] += time.perf_counter() - began
            for at in ("start", "path"):
                began = time.perf_counter()
                guess = oe.analysis.predict_order(
                    net, start, books[0], books[1], target, lr=lr, batch_size=BATCH_SIZE, at=at, threads=1
                )
                seconds[at] += time.perf_counter() - began
                right[at] += (guess.loss_difference[0] < 0) == (ab < ba)
        shares = [f"{count / PREDICTIONS:.0%}" for count in right.values()]
        rows.append([str(lr), str(steps), *shares, *(f"{seconds[at] / seconds['both']:.1f}" for at in right)])
    output.print_table(["Rate", "Steps a book", "Right, start", "Right, path", "Cost, start", "Cost, path"], rows)


def _optimizer(name: str, lr: float, steps: int) -> oe.Optimizer:
    if name == "SGD":
        return oe.SGD(lr)
    return oe.Adam(lr, (0.9, 0.99), schedule=np.minimum(1, 2 - 2 * np.arange(steps) / steps))


def parallel(task: CharacterTask) -> None:
    """Rates are chosen on seed 0 and half of the held-out text, and reported on other seeds and the rest."""
    net, tuning, scoring = task.net, _held_out(task, slice(0, 5000)), _held_out(task, slice(5000, None))

    def inputs(seeds: range) -> dict[str, Any]:
        orders = oe.orders.shuffled(len(task.data), epochs=-(-STEPS * BATCH_SIZE // len(task.data)), seeds=seeds)
        return {
            "orders": orders.to_array(BATCH_SIZE)[:, : STEPS * BATCH_SIZE],
            "init": net.init(seeds),
            "batch_size": BATCH_SIZE,
        }

    def share(seeds: range, held_out: oe.Dataset, **options: Any) -> Any:
        defaults: dict[str, Any] = {"workers": WORKERS, "merge_every": MERGE_EVERY, "carry_optimizer": True}
        return oe.train_parallel(net, task.data, held_out=held_out, **inputs(seeds), **defaults | options)

    def best(candidates: list[dict[str, Any]]) -> dict[str, Any]:
        return min(
            candidates,
            key=lambda options: float(
                np.nan_to_num(share(range(1), tuning, compare=False, **options).loss.item(), nan=np.inf)
            ),
        )

    rows = []
    for name, rates in (("SGD", (0.05, 0.1, 0.2, 0.4, 0.8)), ("Adam", (0.001, 0.002, 0.004, 0.008, 0.016))):
        readers = [_optimizer(name, lr, STEPS) for lr in rates]
        alone = [oe.train(net, task.data, optimizer=reader, **inputs(range(1))).weights for reader in readers]
        reader = readers[int(np.nanargmin(oe.evaluate(net, np.vstack(alone), tuning).loss))]
        plain = best([{"optimizer": _optimizer(name, lr, STEPS // WORKERS)} for lr in rates])
        inner = [
            {"optimizer": _optimizer(name, lr, STEPS // WORKERS)}
            for lr in (plain["optimizer"].lr / 2, plain["optimizer"].lr)
        ]
        outers = [
            oe.SGD(lr, momentum, nesterov=True)
            for lr, momentum in ((0.7, 0.9), (0.7, 0.6), (1, 0.6), (1, 0.3), (1.5, 0.3))
        ]
        schemes = {"mean": plain, "outer Nesterov": best([one | {"outer": outer} for one in inner for outer in outers])}
        schemes |= {rule: best([one | {"merge": rule} for one in inner]) for rule in ("adasum", "ties")}
        if name == "SGD":
            schemes["second order"] = {"optimizer": oe.SGD(0.1), "merge": {"method": "second_order", "substeps": 4}}
        for scheme, options in schemes.items():
            result = share(range(1, 3), scoring, reader_optimizer=reader, **options)
            rates_used = f"{reader.lr}; {options['optimizer'].lr}" + (
                f"; {options['outer'].lr}, {options['outer'].momentum}" if "outer" in options else ""
            )
            figures = [
                f"{result.reader_loss.values.mean():.3f}",
                f"{result.loss.values.mean():.3f}",
                f"{result.excess.values.mean():+.1%}",
            ]
            rows.append([name, scheme, rates_used, *figures])
        if name == "SGD":
            frontier = share(
                range(1, 3),
                scoring,
                reader_optimizer=reader,
                workers=[2, 4, 8],
                merge_every=[20, 160, 1280],
                **schemes["outer Nesterov"],
            )
    output.print_table(["Optimizer", "Merge", "Rates: reader; workers; outer", "One reader", "Workers", "Excess"], rows)
    excess = frontier.excess.values.mean(axis=-1)
    output.print_table(
        ["Workers", *(f"Merge every {every}" for every in frontier.merge_every.values)],
        [
            [str(count), *(f"{value:+.1%}" for value in row)]
            for count, row in zip(frontier.workers.values, excess, strict=True)
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("books", nargs=2, help="text files")
    parser.add_argument("--only", choices=["prediction", "parallel"])
    options = parser.parse_args()
    task = character_task([read_book(path, keep=characters_needed(STEPS // 2)) for path in options.books], STEPS // 2)
    if options.only != "parallel":
        order_prediction(task)
    if options.only != "prediction":
        parallel(task)


if __name__ == "__main__":
    main()
