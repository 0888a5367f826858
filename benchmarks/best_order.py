"""Where `best_order` lands among all orders of 7 books, and how it does on 30, beside other searches of equal cost."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import orderengine as oe
from orderengine.analysis.readings import THEN, Reading
from orderengine.studies import kit

from . import output

NET = oe.MLP([64, 32, 10], activation="tanh")
PROBLEMS, FEW, MANY, MANY_BUDGET = 20, 7, 30, 3000
ALL_PREFIXES = sum(math.perm(FEW, length) for length in range(1, FEW + 1))
RECIPES = {"SGD": oe.SGD(0.1), "momentum": oe.SGD(0.1, 0.9), "Adam": oe.Adam(0.003)}
BATCH = 8

Search = Callable[[dict[Reading, float]], Iterator[Reading]]  # it may look up the losses of what it has yielded


def problem(seed: int, count: int, size: int) -> tuple[dict[str, oe.Dataset], oe.Dataset]:
    """Books of digits, each skewed towards some classes, and a target of other digits."""
    random, digits = np.random.default_rng(seed), kit.digits()
    shuffled = digits[random.permutation(len(digits))]
    target, pool = shuffled[:400], shuffled[400:]
    chances = random.dirichlet(np.full(10, 0.5), count)[:, pool.y] + 1e-9
    drawn = [random.choice(len(pool), size, replace=False, p=row / row.sum()) for row in chances]
    return {str(number): pool[examples] for number, examples in enumerate(drawn)}, target


def _random_orders(_: dict[Reading, float]) -> Iterator[Reading]:
    random = np.random.default_rng(0)
    while True:
        yield tuple(random.permutation(FEW).tolist())


def _last_book_first(losses: dict[Reading, float]) -> Iterator[Reading]:
    best = tuple(range(FEW))
    for place in [*range(FEW - 1, 0, -1)] * 20:
        head, tail = best[: place + 1], best[place + 1 :]
        tried = [(*(other for other in head if other != book), book, *tail) for book in reversed(head)]
        yield from tried
        best = min(tried, key=losses.__getitem__)


def _lowest(search: Search, losses: dict[Reading, float], budget: int) -> float:
    prefixes: set[Reading] = set()
    lowest = math.inf
    for reading in search(losses):
        prefixes |= {reading[: length + 1] for length in range(FEW)}
        if len(prefixes) > budget:
            break
        lowest = min(lowest, losses[reading])
    return lowest


def _all_losses(books: dict[str, oe.Dataset], target: oe.Dataset, settings: dict[str, Any]) -> dict[Reading, float]:
    held_out = dict.fromkeys(books, target[:1]) | {"0": target}
    every = oe.analysis.commute(NET, books, held_out=held_out, max_orders=5040, pairs=False, merges=(), **settings)
    losses = every["order_loss"].sel(book="0").squeeze("seed")
    return {tuple(map(int, str(label).split(THEN))): loss for label, loss in losses.to_series().items()}


def _settings(optimizer: oe.Optimizer, seed: int) -> dict[str, Any]:
    return {"optimizer": optimizer, "carry_optimizer": True, "seeds": seed, "batch_size": BATCH, "progress": False}


def _few_books(optimizer: oe.Optimizer) -> list[list[int]]:
    """For each budget and search, the problems in which it lands in the best 1%."""
    hits = np.zeros((2, 3), int)
    for seed in range(PROBLEMS):
        (books, target), settings = problem(seed, FEW, 160), _settings(optimizer, seed)
        losses = _all_losses(books, target, settings)
        bar = sorted(losses.values())[len(losses) // 100 - 1]
        for row, budget in enumerate((ALL_PREFIXES // 50, ALL_PREFIXES // 100)):
            found = oe.analysis.best_order(NET, books, target=target, budget=budget, **settings)
            ours = losses[tuple(map(int, found["order"].values))]
            others = [_lowest(search, losses, budget) for search in (_last_book_first, _random_orders)]
            hits[row] += np.array([ours, *others]) <= bar
    return [list(map(int, row)) for row in hits]


def _many_books(optimizer: oe.Optimizer, seed: int) -> list[float]:
    """The losses of the order found and of the best random one on the search's seed, and then on fresh seeds."""
    books, target = problem(seed, MANY, 40)
    found = oe.analysis.best_order(NET, books, target=target, budget=MANY_BUDGET, **_settings(optimizer, seed))
    data = oe.Dataset(*(np.concatenate([getattr(book, part) for book in books.values()]) for part in "xy"))

    def losses(sequences: Any, seeds: Any) -> Any:
        orders = oe.orders.blocks([len(book) for book in books.values()], sequences, seeds=seeds)
        weights = oe.train(NET, data, orders, init=NET.init(seeds), optimizer=optimizer, batch_size=BATCH).weights
        return oe.evaluate(NET, weights, target).loss

    sequences = oe.orders.shuffled(MANY, seeds=range(MANY_BUDGET // (MANY - 1))).to_array(1)  # a book may be shared
    random = losses(sequences, seed)
    fresh = found["loss"].sel(arm="found").mean(), losses(sequences[random.argmin()], found["seed"].values).mean()
    return [float(loss) for loss in (found["search_loss"], random.min(), *fresh)]


def run(out: Path) -> None:
    few = {name: _few_books(optimizer) for name, optimizer in RECIPES.items()}
    many = {name: [_many_books(optimizer, seed) for seed in range(3)] for name, optimizer in RECIPES.items()}
    output.save_json(out / "best-order.json", {"7 books": few, "30 books": many})
    rows = [
        [name, *(f"{fiftieth}, {hundredth}" for fiftieth, hundredth in zip(*hits, strict=True))]
        for name, hits in few.items()
    ]
    output.print_table([f"In the best 1%, of {PROBLEMS}", "`best_order`", "Last book first", "Random orders"], rows)
    rows = []
    for name, problems in many.items():
        means, wins = np.mean(problems, axis=0), sum(ours < theirs for ours, theirs, _, _ in problems)
        rows.append([name, f"{wins} of {len(problems)}", *(f"{loss:.3f}" for loss in means)])
    output.print_table(["30 books", "Won", "Found", "Best random", "Found, fresh", "Best random, fresh"], rows)
