"""Does the order of the examples alone give another model?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import orderengine as oe
from orderengine.studies import kit

SIDE = 4  # each seed crosses so many starts with so many orders
EPOCHS = 10
BATCH_SIZE = 8
SIZE = (0, np.inf)
COMPARED = ["rounding\n(control)", "order", "start"]


def study(*, seeds: int = 16, lr: float = 0.05, data: oe.Dataset | None = None) -> kit.Outcome:
    """`data` is any set of labelled examples; by default the digits."""
    source, data = ("the digits", kit.digits()) if data is None else ("your data", data)
    net = kit.classifier(data, [32, 32])
    train, test = kit.hold_out(data, len(data) * 3 // 4 // BATCH_SIZE * BATCH_SIZE)  # a short last batch is noisy
    training = (
        f"A {'-'.join(map(str, net.widths))} ReLU network reads three quarters of {source} {EPOCHS} times, by SGD at "
        f"rate {lr:g} in batches of {BATCH_SIZE}."
    )
    return _compare(net, train, test, oe.SGD(lr), EPOCHS, seeds, training)


def on_transformer(
    *, seeds: int = 8, lr: float = 0.003, books: Sequence[kit.Text] | None = None, encoding: str | None = None
) -> kit.Outcome:
    """`books` is two text files; by default a generated ship's log and cookbook."""
    text = kit.text_books(books, steps=100, encoding=encoding, net="transformer")
    train, test = kit.join([*text.earlier, *text.later]), kit.join([tail[-200:] for tail in text.held_out])
    training = (
        f"A character transformer of {text.net.n_params:,} weights reads {train.y.size:,} characters of "
        f"{' and '.join(text.names)} once, by AdamW at rate {lr:g} in batches of {BATCH_SIZE} pieces."
    )
    return replace(_compare(text.net, train, test, oe.AdamW(lr), 1, seeds, training), notes=text.notes)


def _compare(
    net: oe.MLP | oe.Network,
    train: oe.Dataset,
    test: oe.Dataset,
    optimizer: oe.Optimizer,
    epochs: int,
    seeds: int,
    training: str,
) -> kit.Outcome:
    def trained(starts: np.ndarray, shuffles: np.ndarray) -> np.ndarray:
        orders = oe.orders.shuffled(len(train), epochs=epochs, seeds=shuffles.ravel())
        return oe.train(net, train, orders, init=starts, optimizer=optimizer, batch_size=BATCH_SIZE).weights

    def logits(weights: np.ndarray) -> np.ndarray:
        """`(runs, answers, classes)`. Of a sequence, only the scored positions count."""
        outputs = oe.predict(net, weights, test)
        return outputs[:, test.y >= 0] if outputs.ndim == 4 else outputs

    keys = np.arange(seeds * SIDE).reshape(seeds, SIDE)
    start = net.init(keys[:, 0])
    grid = trained(net.init(np.repeat(keys, SIDE)), np.tile(keys, SIDE)).reshape(seeds, SIDE, SIDE, -1)
    nudged = trained(np.nextafter(start, np.float32(np.inf)), keys[:, 0])
    first, others = grid[:, 0, 0], np.stack([nudged, grid[:, 0, 1], grid[:, 1, 0]])

    moved = np.linalg.norm(first - start, axis=-1)
    distance = np.linalg.norm(others - first, axis=-1) / np.where(moved == 0, 1, moved)
    answers = [logits(weights).argmax(axis=-1) for weights in (first, *others)]
    disagreement = np.where(np.isnan(distance), np.nan, np.not_equal(answers[1:], answers[0]).mean(axis=-1))
    lines = [oe.analysis.barrier(net, first, other, test) for other in others[1:]]
    shares = np.full((3, seeds), np.nan)
    for seed in np.flatnonzero(np.isfinite(grid).all(axis=(1, 2, 3))):
        outputs = np.stack([logits(row) for row in grid[seed]])
        shares[:, seed] = oe.analysis.split_variance(outputs - outputs.mean(axis=-1, keepdims=True))["share"]

    figures = {
        "distance": kit.Measure(
            "Distance between two orders, over the delta's length", distance[1], above=0.05, within=SIZE
        ),
        "disagreement": kit.Measure(
            "Share of answers that differ between two orders", disagreement[1], above=0.01, within=(0, 1)
        ),
        "rounding_distance": kit.Measure(
            "Distance that rounding causes", distance[0], below=0.05, control=True, within=SIZE
        ),
        "rounding_disagreement": kit.Measure(
            "Share of answers that rounding changes", disagreement[0], below=0.01, control=True, within=(0, 1)
        ),
        "order_barrier": kit.Measure("Loss barrier between two orders (nats)", lines[0]["barrier"].values, within=SIZE),
        "start_barrier": kit.Measure("Loss barrier between two starts (nats)", lines[1]["barrier"].values, within=SIZE),
        "start_variance": kit.Measure("Share of the logits' variance due to the start", shares[0]),
        "order_variance": kit.Measure("Share due to the order", shares[1]),
        "joint_variance": kit.Measure("Share due to the two together", shares[2]),
    }
    return kit.Outcome(
        claim="Same network, same starting weights, another order: another model.",
        finding=f"Two orders end {figures['distance']} of a delta's length apart, and differ on a share of "
        f"{figures['disagreement']} of the held-out answers. The loss barrier between them is "
        f"{figures['order_barrier']} nats, against {figures['start_barrier']} between two starts.",
        method=f"{training} Each seed crosses {SIDE} starts with {SIDE} orders. The control repeats a run with every "
        "starting weight moved by one unit in the last place.",
        limits="Another model need not be a worse one. The barrier between starts is taken without matching units.",
        figures=figures,
        panels=[
            kit.Rows(
                "How far apart do two runs end?",
                "distance / delta's length",
                "what differs",
                COMPARED,
                {"": distance},
                within=SIZE,
            ),
            kit.Rows(
                "Do they answer alike?",
                "share of answers that differ",
                "what differs",
                COMPARED,
                {"": disagreement},
                within=(0, 1),
            ),
            kit.Curves(
                "Is there a ridge between them?",
                "share of the way from one run to the other",
                "held-out loss (nats)",
                lines[0]["fraction"].values,
                {"two orders": lines[0]["loss"].values.T, "two starts": lines[1]["loss"].values.T},
                within=SIZE,
            ),
            kit.Rows(
                "Where does the variance come from?",
                "share of the logits' variance",
                "source",
                ["start", "order", "the two\ntogether"],
                {"": shares},
            ),
        ],
        runs=seeds * (SIDE * SIDE + 1),
        diverged=int(np.isnan(grid[..., 0]).sum() + np.isnan(nudged[:, 0]).sum()),
    )
