"""How well influence predicts retraining on Fashion-MNIST, by activation, optimizer, rate and length.

Usage: python -m benchmarks.trust FOLDER, which holds the four IDX files.
"""

from __future__ import annotations

import runpy
import sys
from pathlib import Path

import numpy as np

import orderengine as oe

from . import output

EXAMPLES, BATCH, TARGETS = 5000, 50, 8
DROPPED = (0.01, 0.1)
FALLING = oe.schedules.linear()
# The activation, the optimizer and the epochs.
RUNS = [
    ("tanh", oe.SGD(0.02, 0.9, schedule=FALLING), 5),
    ("tanh", oe.SGD(0.02, 0.9), 5),
    ("tanh", oe.SGD(0.1, 0.9, schedule=FALLING), 5),
    ("tanh", oe.SGD(0.02, 0.9, schedule=FALLING), 20),
    ("gelu", oe.SGD(0.02, 0.9, schedule=FALLING), 5),
    ("relu", oe.SGD(0.02, 0.9, schedule=FALLING), 5),
    ("relu", oe.SGD(0.1, 0.9, schedule=FALLING), 5),
    ("tanh", oe.Adam(0.001, schedule=FALLING), 5),
    ("tanh", oe.Adam(0.001, eps=1e-4, schedule=FALLING), 5),
    ("relu", oe.Adam(0.001, schedule=FALLING), 5),
    ("relu", oe.Adam(0.001, eps=1e-4, schedule=FALLING), 5),
]


def main(folder: Path) -> None:
    training, test = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "idx_images.py"))["read_images"](
        folder
    )
    random = np.random.default_rng(0)
    data = training[random.permutation(len(training))[:EXAMPLES]]
    targets = [test[index] for index in random.permutation(len(test))[:TARGETS]]
    rows = []
    for activation, optimizer, epochs in RUNS:
        net = oe.MLP([784, 128, 64, 10], activation=activation)
        orders, init = oe.orders.shuffled(EXAMPLES, epochs=epochs, seeds=0), net.init(0)
        weights = oe.train(net, data, orders, init=init, optimizer=optimizer, batch_size=BATCH).weights
        check = oe.analysis.check_influence(
            net, data, orders, target=targets, dropped=DROPPED, init=init, optimizer=optimizer, batch_size=BATCH
        )
        rule = f"{type(optimizer).__name__} at {optimizer.lr}" + (
            f", eps {optimizer.eps}" if isinstance(optimizer, oe.Adam) else ""
        )
        cells = [f"{mean:.2f} ({low:.2f} to {high:.2f})" for mean, low, high in check["correlation"].values]
        slopes = ", ".join(f"{slope:.2f}" for slope in check["slope"].sel(statistic="mean").values)
        loss = oe.evaluate(net, weights, test).loss[0]
        rows.append(
            [
                activation,
                rule + ("" if optimizer.schedule else ", constant"),
                str(epochs),
                f"{loss:.2f}",
                *cells,
                slopes,
            ]
        )
        print(*rows[-1], sep=" | ", file=sys.stderr)
    shares = [f"Correlation, {share:.0%} dropped" for share in DROPPED]
    output.print_table(["Activation", "Optimizer", "Epochs", "Test loss", *shares, "Slopes"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
