"""A one-layer transformer groks modular addition (Nanda et al. 2023). When, and how much of that is luck?"""

import argparse
import itertools
import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from spread import print_spreads

import orderengine as oe
from orderengine import nn

DIM, HEADS, HIDDEN, WARMUP = 128, 4, 512, 10
RECORD_EVERY = 100
LEARNED = 0.99  # accuracy
FINAL_LOSS = 0.005  # held out, at which a run stops


def task(modulus: int, share: float) -> tuple[oe.Network, oe.Dataset, oe.Dataset]:
    """The network, and the source's own split of the sentences "a b =". The last token is "="."""
    pairs = list(itertools.product(range(modulus), repeat=2))
    random.Random(0).shuffle(pairs)
    table = oe.Dataset([(a, b, modulus) for a, b in pairs], [(a + b) % modulus for a, b in pairs])
    layers = [
        nn.Embedding(modulus + 1, DIM),
        nn.Positions(3, DIM),
        nn.Residual([nn.Attention(DIM, HEADS, bias=False)]),
        nn.Residual([nn.Linear(DIM, HIDDEN), nn.Activation("relu"), nn.Linear(HIDDEN, DIM)]),
        nn.Linear(DIM, modulus + 1, bias=False),
    ]
    seen = int(share * len(pairs))
    return oe.Network(layers), table[:seen], table[seen:]


def first_weights(net: oe.Network, seed: int) -> NDArray[np.float32]:
    """Normal, over the root of the dim, or for the head of the vocabulary. Biases are zero."""
    weights = np.random.default_rng(seed).standard_normal(net.n_params, np.float32)
    *body, head = net.unflatten(weights).values()
    for tensor in body:
        tensor[...] *= (tensor.ndim == 2) / np.sqrt(DIM)
    head /= np.sqrt(len(head))
    return weights


def main(arguments: Sequence[str] | None = None) -> dict[str, NDArray[np.float64]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modulus", type=int, default=113)
    parser.add_argument("--share", type=float, default=0.3, help="of the pairs, to train on")
    parser.add_argument("--runs", type=int, default=1, help="orders from one init, and as many inits on one order")
    parser.add_argument("--steps", type=int, default=20_000, help="at most")
    parser.add_argument("--lr", type=float, default=1e-3)
    options = parser.parse_args(arguments)
    if min(options.runs, options.steps, options.modulus - 1) < 1 or not options.lr > 0:
        parser.exit(2, "error: --runs and --steps must be at least 1, --modulus at least 2, and --lr above 0\n")
    if not 1 <= options.share * options.modulus**2 < options.modulus**2:
        parser.exit(2, "error: --share must leave a pair to train on, and one to hold out\n")

    net, seen, unseen = task(options.modulus, options.share)
    varied, fixed = list(range(1, options.runs + 1)), [0] * options.runs
    # Every step reads all the pairs, so another order changes nothing but the rounding of the gradient's sum.
    result = oe.train(
        net,
        seen,
        oe.orders.shuffled(len(seen), epochs=options.steps, seeds=varied + fixed),
        init=np.stack([first_weights(net, seed) for seed in fixed + varied]),
        optimizer=oe.AdamW(
            options.lr, (0.9, 0.98), weight_decay=1, schedule=np.minimum(np.arange(options.steps) / WARMUP, 1)
        ),
        batch_size=len(seen),
        held_out={"unseen": unseen, "seen": seen},
        record_every=RECORD_EVERY,
        stop_at_loss=FINAL_LOSS,
    )
    has_learned = np.asarray(result.held_out_accuracy) >= LEARNED
    grokked, memorised = np.where(has_learned.any(axis=1), result.steps[has_learned.argmax(axis=1)], np.nan).T
    print(f"First record with {LEARNED:.0%} right, of the pairs seen:", *(f"{step:,.0f}" for step in memorised))
    print("Of the pairs held out:", *(f"{step:,.0f}" for step in grokked))
    if missing := np.isnan(grokked).sum():
        print(f"{missing} of {len(grokked)} runs have not grokked; give them more --steps")
    elif options.runs > 1:
        print_spreads({"orders": grokked[: options.runs].tolist(), "inits": grokked[options.runs :].tolist()}, ",.0f")
    return {"memorised": memorised, "grokked": grokked}


if __name__ == "__main__":
    main()
