"""nanoGPT's small character model (Karpathy 2023), and how much of its loss is luck of the order or of the init."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from spread import print_spreads

import orderengine as oe

PUBLISHED_LOSS = 1.88
CONTEXT, DIM, HEADS, LAYERS, BATCH, STEPS = 64, 128, 4, 4, 12, 2000
LR, BETAS, DECAY, CLIP_NORM = 1e-3, (0.9, 0.99), 0.1, 1.0


def read_text(path: Path) -> tuple[oe.Transformer, oe.Dataset, oe.Dataset]:
    """The network, every window of the first nine tenths, and the last tenth in pieces that don't overlap."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{str(path)!r} is not UTF-8 text") from None
    if len(text) <= 10 * CONTEXT:
        raise ValueError(f"{str(path)!r} has {len(text)} characters, but needs more than {10 * CONTEXT}")
    alphabet, tokens = np.unique(list(text), return_inverse=True)
    training, validation = (
        oe.Dataset(sliding_window_view(part[:-1], CONTEXT), sliding_window_view(part[1:], CONTEXT))
        for part in np.split(tokens, [int(0.9 * len(tokens))])
    )
    net = oe.Transformer(
        len(alphabet), CONTEXT, dim=DIM, heads=HEADS, layers=LAYERS, activation="gelu", bias=False, tied=True
    )
    return net, training, validation[::CONTEXT]


def rate_factors(steps: int) -> NDArray[np.float64]:
    """A warm-up over a twentieth of the steps that stops just short of 1, and then a cosine down to a tenth."""
    warmup = steps // 20
    factors = oe.schedules.cosine(warmup=warmup, end=0.1).to_array(steps)
    factors[:warmup] *= warmup / (warmup + 1)
    return factors


def batches(data: oe.Dataset, steps: int, seeds: Sequence[int]) -> oe.Orders:
    return oe.orders.with_replacement(len(data), steps * BATCH, seeds=seeds)


def train(
    net: oe.Transformer, data: oe.Dataset, inits: Sequence[int], orders: Sequence[int], steps: int
) -> NDArray[np.floating]:
    """The final weights for these seeds."""
    optimizer = oe.AdamW(
        LR, BETAS, weight_decay=DECAY, decay_scale={"*norm*": 0}, clip_norm=CLIP_NORM, schedule=rate_factors(steps)
    )
    order, init = batches(data, steps, orders), net.init(inits, "gpt2")
    return oe.train(net, data, order, init=init, optimizer=optimizer, batch_size=BATCH).weights


def main(arguments: Sequence[str] | None = None) -> dict[str, list[float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 file")
    parser.add_argument("--runs", type=int, default=8, help="orders from one init, and as many inits on one order")
    parser.add_argument("--steps", type=int, default=STEPS)
    options = parser.parse_args(arguments)
    try:
        if options.runs < 2 or options.steps < 1:
            raise ValueError("--runs must be at least 2, and --steps at least 1")
        net, training, validation = read_text(options.text)
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")

    varied, fixed = list(range(1, options.runs + 1)), [0] * options.runs  # without 0, so no run is in both samples
    weights = train(net, training, fixed + varied, varied + fixed, options.steps)
    found = oe.evaluate(net, weights, validation).loss.tolist()
    losses = {"orders": found[: options.runs], "inits": found[options.runs :]}
    print(f"Validation loss of {net.n_params:,} weights; the published one, on Tiny Shakespeare, is {PUBLISHED_LOSS}")
    print_spreads(losses)
    pieces = oe.evaluate(net, weights[0], validation, each=True).loss
    print(f"The source scores 20 batches, which adds a standard error of {pieces.std() / np.sqrt(20 * BATCH):.4f}")
    return losses


if __name__ == "__main__":
    main()
