"""makemore's character MLP (Karpathy 2022), and how much of its loss is luck of the order or of the init."""

import argparse
import math
import random
import sys
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from spread import print_spreads

import orderengine as oe

PUBLISHED_LOSS = 2.107
CONTEXT, EMBEDDING, HIDDEN, BATCH = 3, 10, 200, 32
DEVIATIONS = {
    "embedding.weight": 1.0,
    "layers.0.weight": 5 / 3 / math.sqrt(CONTEXT * EMBEDDING),
    "layers.0.bias": 0.01,
    "layers.1.weight": 0.01,
    "layers.1.bias": 0.0,
}
RUNS_A_REPORT = 20
LONGEST_NAME = 50


def is_name(text: str) -> bool:
    return len(text) <= LONGEST_NAME and all(unicodedata.category(c)[0] in "LM" or c in " -.'\u2019" for c in text)


def read_names(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{str(path)!r} is not UTF-8 text; save it so, with one name a line") from None
    lines = [line.strip() for line in unicodedata.normalize("NFC", text).split("\n")]
    for number, line in enumerate(lines, 1):
        if not is_name(line):
            raise ValueError(f"line {number} of {str(path)!r} is {line[:60]!r}, but must be one name in UTF-8")
    names = [line for line in lines if line]
    if len(names) < 10:
        raise ValueError(f"a split of 80/10/10 needs at least 10 names, but {str(path)!r} has {len(names)}")
    return names


def split(names: list[str]) -> tuple[oe.MLP, oe.Dataset, oe.Dataset]:
    """The network, and the first 80% and next 10% of the names. Token 0 pads a name's start and marks its end."""
    tokens = {letter: token for token, letter in enumerate(sorted(set("".join(names))), 1)}

    def examples(part: list[str]) -> oe.Dataset:
        spelled = [[0] * CONTEXT + [tokens[letter] for letter in name] + [0] for name in part]
        windows = np.array([name[k : k + CONTEXT + 1] for name in spelled for k in range(len(name) - CONTEXT)])
        return oe.Dataset(windows[:, :-1], windows[:, -1])

    names = names.copy()
    random.Random(42).shuffle(names)  # the source's own split, so that the losses are on the same names
    first, second = int(0.8 * len(names)), int(0.9 * len(names))
    vocabulary = len(tokens) + 1
    net = oe.MLP([CONTEXT * EMBEDDING, HIDDEN, vocabulary], activation="tanh", embedding=(vocabulary, EMBEDDING))
    return net, examples(names[:first]), examples(names[first:second])


def first_weights(net: oe.MLP, seed: int) -> NDArray[np.float32]:
    weights = np.random.default_rng(seed).standard_normal(net.n_params, np.float32)
    for name, view in net.unflatten(weights).items():
        view[...] *= DEVIATIONS[name]
    return weights


def train(
    net: oe.MLP, data: oe.Dataset, inits: Sequence[int], orders: Sequence[int], steps: int, threads: int | None
) -> NDArray[np.floating]:
    """The final weights for these seeds. One seed on either side is shared by all runs."""
    return oe.train(
        net,
        data,
        oe.orders.with_replacement(len(data), steps * BATCH, seeds=orders),
        init=np.stack([first_weights(net, seed) for seed in inits]),
        optimizer=oe.SGD(0.1, schedule=np.where(np.arange(steps) < steps // 2, 1, 0.1)),
        batch_size=BATCH,
        threads=threads,
    ).weights


def main(arguments: Sequence[str] | None = None) -> dict[str, list[float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", type=Path, help="a UTF-8 file with one name a line")
    parser.add_argument("--runs", type=int, default=100, help="orders from one init, and as many inits on one order")
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args(arguments)
    try:
        if options.runs < 2 or options.steps < 1 or (options.threads is not None and options.threads < 1):
            raise ValueError("--runs must be at least 2, and --steps and --threads at least 1")
        net, training, validation = split(read_names(options.names))
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    print(f"{len(training):,} examples to train on and {len(validation):,} to validate", flush=True)

    losses: dict[str, list[float]] = {"orders": [], "inits": []}
    for first in range(0, options.runs, RUNS_A_REPORT):
        seeds = range(1, options.runs + 1)[first : first + RUNS_A_REPORT]  # without 0, so no run is in both samples
        for varied, (inits, orders) in {"orders": (range(1), seeds), "inits": (seeds, range(1))}.items():
            weights = train(net, training, inits, orders, options.steps, options.threads)
            found = oe.evaluate(net, weights, validation, threads=options.threads).loss.tolist()
            losses[varied] += found
            print(f"{varied} {seeds[0]} to {seeds[-1]}:", *(f"{loss:.5f}" for loss in found), file=sys.stderr)

    print(f"Validation loss; the published one, on makemore's names.txt, is {PUBLISHED_LOSS}")
    print_spreads(losses)
    return losses


if __name__ == "__main__":
    main()
