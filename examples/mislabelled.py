"""Flips some labels, and finds them by each example's influence on the loss of clean held-out data."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from idx_images import CLASSES, read_images
from matplotlib.figure import Figure
from numpy.typing import NDArray

import orderengine as oe

FLIPPED, BATCH, EPOCHS, DRAWN = 0.05, 50, 5, (3, 8)


def draw(data: oe.Dataset, true_labels: NDArray[np.integer], worst: NDArray[np.intp], path: Path) -> None:
    figure = Figure(figsize=(10, 5), layout="constrained")
    figure.suptitle("The examples that hurt most, with the label that each was given. Red ones had been flipped.")
    side = round(data.x.shape[1] ** 0.5)
    for axes, example in zip(figure.subplots(*DRAWN).flat, worst, strict=False):
        given, true = data.y[example], true_labels[example]
        axes.imshow(data.x[example].reshape(side if side**2 == data.x.shape[1] else 1, -1), cmap="gray_r")
        axes.set_title(
            f"{given}" if given == true else f"{given}, was {true}", color="black" if given == true else "firebrick"
        )
        axes.set_axis_off()
    figure.savefig(path)


def main(arguments: Sequence[str] | None = None) -> dict[str, float]:
    """For each ranking, the share of the flipped labels among as many of its worst examples."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the four IDX files of MNIST or Fashion-MNIST")
    parser.add_argument("--examples", type=int, default=5000, help="to train on")
    parser.add_argument("--runs", type=int, default=4, help="whose influences and losses are averaged")
    parser.add_argument("--picture", type=Path, default=Path("mislabelled.png"))
    options = parser.parse_args(arguments)
    try:
        if options.runs < 1 or options.examples < 100:
            raise ValueError("--runs must be at least 1, and --examples at least 100")
        training, test = read_images(options.folder)
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")

    random = np.random.default_rng(0)
    clean, held_out = (
        training[random.permutation(len(training))[: options.examples]],
        test[random.permutation(len(test))[:2000]],
    )
    is_flipped = random.permutation(len(clean)) < round(FLIPPED * len(clean))
    data = oe.Dataset(clean.x, (clean.y + is_flipped * random.integers(1, CLASSES, len(clean))) % CLASSES)

    net, seeds = oe.MLP([data.x.shape[1], 128, 64, CLASSES], activation="tanh"), range(options.runs)
    orders, init = oe.orders.shuffled(len(data), epochs=EPOCHS, seeds=seeds), net.init(seeds)
    optimizer = oe.SGD(0.02, momentum=0.9, schedule=oe.schedules.linear())
    influence = oe.influence(net, data, orders, init=init, optimizer=optimizer, batch_size=BATCH, target=held_out)
    weights = oe.train(net, data, orders, init=init, optimizer=optimizer, batch_size=BATCH).weights
    scores = {"influence": influence.by_example[:, 0], "training loss": oe.evaluate(net, weights, data, each=True).loss}

    rankings = {name: np.argsort(-by_run.mean(axis=0), kind="stable") for name, by_run in scores.items()}
    count = int(is_flipped.sum())
    print(f"{count} of {len(data):,} labels are flipped. Found among the worst {count}, and the worst {2 * count}:")
    for name, ranking in rankings.items():
        found = np.cumsum(is_flipped[ranking]) / count
        print(f"  by {name}: {found[count - 1]:.0%} and {found[2 * count - 1]:.0%}")
    draw(data, clean.y, rankings["influence"], options.picture)
    print(f"Picture: {options.picture}")
    return {name: float(is_flipped[ranking[:count]].mean()) for name, ranking in rankings.items()}


if __name__ == "__main__":
    main()
