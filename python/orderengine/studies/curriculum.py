"""Must easy examples come first? The task is parity, which is hard to learn from uniform inputs alone."""

from __future__ import annotations

import numpy as np

import orderengine as oe
from orderengine.studies import kit

INPUTS = 30
SPARSE, UNIFORM = 16_000, 64_000
SPARSE_CHANCE = 0.06  # that a sign is -1
BATCH_SIZE = 32
EXPECTED = {"first": 0.91, "shuffled": 0.74, "last": 0.51, "none": 0.50}
LABELS = {"first": "sparse first", "shuffled": "shuffled in", "last": "sparse last", "none": "no sparse"}


def study(*, seeds: int = 32, lr: float = 0.2, signs: int = 8) -> kit.Outcome:
    """The label is the parity of the first `signs` of 30 signs."""
    if signs not in range(1, INPUTS + 1):
        raise ValueError(f"signs is {signs!r}, but must be a whole number from 1 to {INPUTS}")
    random = np.random.default_rng(0)

    def examples(count: int, chance: float) -> oe.Dataset:
        is_negative = random.random((count, INPUTS)) < chance
        return oe.Dataset(np.where(is_negative, -1, 1).astype(np.float32), is_negative[:, :signs].sum(axis=1) % 2)

    # The third book stands in for the sparse one in the control.
    data = kit.join([examples(SPARSE, SPARSE_CHANCE), examples(UNIFORM, 0.5), examples(SPARSE, 0.5)])
    test, sizes, net = examples(2000, 0.5), [SPARSE, UNIFORM, SPARSE], oe.MLP([INPUTS, 64, 2])
    orders = {
        "first": oe.orders.blocks(sizes, [0, 1], seeds=range(seeds)),
        "shuffled": oe.orders.shuffled(SPARSE + UNIFORM, seeds=range(seeds)),
        "last": oe.orders.blocks(sizes, [1, 0], seeds=range(seeds)),
        "none": oe.orders.blocks(sizes, [2, 1], seeds=range(seeds)),
    }
    start, optimizer = net.init(range(seeds)), oe.SGD(lr)
    results = [
        oe.train(
            net, data, order, init=start, optimizer=optimizer, batch_size=BATCH_SIZE, held_out=test, record_every=100
        )
        for order in orders.values()
    ]
    curves = {arm: np.asarray(result.held_out_accuracy).T for arm, result in zip(orders, results, strict=True)}
    final = {arm: curve[-1] for arm, curve in curves.items()}

    figures = {
        "first_over_last": kit.Measure(
            "Accuracy with sparse first, minus sparse last", final["first"] - final["last"], above=0.05, within=(-1, 1)
        ),
        "first_over_shuffled": kit.Measure(
            "Sparse first, minus shuffled in", final["first"] - final["shuffled"], above=0.05, within=(-1, 1)
        ),
        "needed": kit.Measure(
            "Accuracy when shuffled in (near chance, if first is a must)",
            final["shuffled"],
            below=0.6,
            within=(0, 1),
        ),
        "learned": kit.Measure("Accuracy with sparse first", final["first"], above=0.6, control=True, within=(0, 1)),
    }
    for arm, label in LABELS.items():
        figures[arm] = kit.Measure(f"Final accuracy ({label})", final[arm], within=(0, 1), expected=EXPECTED[arm])
    return kit.Outcome(
        claim="Prerequisites must come first.",
        finding=f"Accuracy is {figures['first']} with the easy, sparse examples first, {figures['shuffled']} with them "
        f"shuffled in, {figures['last']} with them last and {figures['none']} without them. Chance is 0.5.",
        method=f"A {INPUTS}-64-2 ReLU network learns the parity of {signs} of {INPUTS} signs in one pass over "
        f"{SPARSE + UNIFORM:,} examples, by SGD at rate {lr:g} in batches of {BATCH_SIZE}. A fifth of them are the "
        f"prerequisite: sparse examples, in which a sign is -1 with chance {SPARSE_CHANCE}. The control has uniform "
        "ones in their place. Accuracy is on fresh uniform examples.",
        limits="Parity is chosen because a curriculum is known to help there. Most data has no clear prerequisite.",
        figures=figures,
        panels=[
            kit.Curves(
                "When is parity learned?",
                "steps",
                "held-out accuracy",
                results[0].steps,
                {LABELS[arm]: curve for arm, curve in curves.items()},
                within=(0, 1),
            ),
            kit.Rows(
                "Where does each order end?",
                "held-out accuracy",
                "place of the sparse examples",
                list(LABELS.values()),
                {"": list(final.values())},
                within=(0, 1),
            ),
        ],
        runs=seeds * len(orders),
        diverged=sum(int((result.diverged_at >= 0).sum()) for result in results),
    )
