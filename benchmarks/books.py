"""python -m benchmarks.books BOOK_A BOOK_B: how well the bracket predicts the better order."""

from __future__ import annotations

import argparse
import itertools
import time
from collections import defaultdict

import numpy as np

import orderengine as oe
from orderengine.inputs.books import read_book
from orderengine.inputs.characters import BATCH_SIZE, CharacterTask, character_task, characters_needed

from . import output

STEPS = 10_240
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("books", nargs=2, help="text files")
    options = parser.parse_args()
    task = character_task([read_book(path, keep=characters_needed(STEPS // 2)) for path in options.books], STEPS // 2)
    order_prediction(task)


if __name__ == "__main__":
    main()
