"""One setting of the map: the books read apart, in turn and mixed, from one start and equally far."""

from __future__ import annotations

import numpy as np

import orderengine as oe
from orderengine.studies import kit

from . import predictors

BOOKS = 8
COUNTS = (2, 4, 8)  # of books
SCALES = 2.0 ** (-np.arange(9) / 2)  # of the sum; the means are among them
RUNS = BOOKS + 3 * len(COUNTS)  # a seed


def read(library: kit.Library, start: np.ndarray, optimizer: oe.Optimizer, steps: int) -> dict[str, np.ndarray]:
    """`(counts, seeds)` of the held-out loss of each arm, of `best_scale`, and of each predictor.

    `start` has a row for each seed. `diverged` counts the runs that did.
    """
    net, seeds = library.net, len(start)
    shuffles = oe.orders.blocks([len(library.books) // BOOKS] * BOOKS, seeds=range(seeds)).to_array()
    slots = shuffles.reshape(seeds, BOOKS, -1)[..., : steps * library.batch_size]

    def trained(orders: np.ndarray) -> np.ndarray:
        """From `(seeds, runs, length)` to `(seeds, runs, P)`."""
        init, flat = np.repeat(start, orders.shape[1], axis=0), orders.reshape(-1, orders.shape[2])
        result = oe.train(net, library.books, flat, init=init, optimizer=optimizer, batch_size=library.batch_size)
        return result.weights.reshape(seeds, -1, net.n_params)

    def loss(weights: np.ndarray, data: oe.Dataset = library.held_out) -> np.ndarray:
        return oe.evaluate(net, weights.reshape(-1, net.n_params), data).loss.reshape(weights.shape[:-1])

    deltas = trained(slots) - start[:, np.newaxis]
    by_text = [library.tuning[: len(library.tuning) // 2], library.tuning[len(library.tuning) // 2 :]]
    foresight = predictors.Foresight(net, start, deltas, library.tuning, by_text * (BOOKS // 2))
    before = loss(start)
    rows: list[dict[str, np.ndarray]] = []
    for count in COUNTS:
        given = slots[:, :count].reshape(seeds, -1)
        mixed = np.take_along_axis(given, oe.orders.shuffled(given.shape[1], seeds=range(seeds)).to_array(), axis=1)
        together = loss(trained(np.stack([given, slots[:, count - 1 :: -1].reshape(seeds, -1), mixed], axis=1)))
        total = oe.merge(deltas[:, :count], "sum")
        scaled = start + SCALES.astype(np.float32)[:, np.newaxis, np.newaxis] * total
        best = np.nan_to_num(loss(scaled, library.tuning), nan=np.inf).argmin(axis=0)
        has_diverged = np.hstack([together, deltas[:, count // 2 if rows else 0 : count, 0]])
        rows.append(
            {
                "before": before,
                "in_turn": together[:, :2].mean(axis=1),
                "mixed": together[:, 2],
                "sum": loss(start + total),
                "mean": loss(start + total / count),
                "best": loss(scaled[best, np.arange(seeds)]),
                "best_scale": np.where(np.isnan(total[:, 0]), np.nan, SCALES[best]),
                "diverged": np.isnan(has_diverged).sum(axis=1),
                **foresight.of_first(count),
            }
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
