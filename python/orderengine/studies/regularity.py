"""Is strict alternation worse than a shuffle? On a classifier, and where momentum can resonate with its period."""

from __future__ import annotations

import numpy as np

import orderengine as oe
from orderengine.studies import kit

BOOK_SIZE = 100
BLOCKS = range(1, 31)
MOMENTA = [0, 0.5, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99]
TESTED = MOMENTA.index(0.98)
STEPS, WINDOW = 3000, 300
EXPECTED = {1: 0, 4: 0, 6: 1, 7: 1, 8: 1, 14: 1, 30: 0}  # which block lengths blow up at the tested momentum


def study(
    *,
    seeds: int = 100,
    lr: float = 0.05,
    pair: tuple[oe.Dataset, oe.Dataset] | None = None,
    curvatures: tuple[float, float] = (1.8, 0.2),
) -> kit.Outcome:
    """`pair` is the classifier's two books, as in `forgetting`. `curvatures` are those of the two quadratic books."""
    source, given = ("threes and eights", kit.threes_and_eights()) if pair is None else ("your books", kit.match(pair))
    net = kit.classifier(kit.join(given), [32, 32])
    books, tests = zip(*(kit.hold_out(book, BOOK_SIZE) for book in given), strict=True)
    data, test, start = kit.join(books), kit.join(tests), net.init(range(seeds))
    orders = (
        oe.orders.alternating([BOOK_SIZE] * 2, seeds=range(seeds)),
        oe.orders.shuffled(len(data), seeds=range(seeds)),
    )
    finals = [oe.train(net, data, order, init=start, optimizer=oe.SGD(lr)).weights for order in orders]
    accuracy = np.array([oe.evaluate(net, weights, test).accuracy for weights in finals])
    blows_up = _blow_ups(seeds, lr, curvatures)
    regular, shuffled = blows_up[TESTED, :-1], blows_up[TESTED, -1]

    at = f"at momentum {MOMENTA[TESTED]}"
    figures = {
        "shuffle_gain": kit.Measure(
            "Classifier's accuracy shuffled, minus strict ABAB", accuracy[1] - accuracy[0], above=0.01, within=(-1, 1)
        ),
        "resonant_blocks": kit.Measure(
            f"Block lengths that blow up the quadratic {at}", regular.sum(axis=0), above=0.5, within=(0, len(BLOCKS))
        ),
        "learned": kit.Measure("Classifier's accuracy shuffled", accuracy[1], above=0.7, control=True, within=(0, 1)),
        "shuffled_blow_ups": kit.Measure(
            f"Share of shuffles that blow it up {at}", shuffled, below=0.1, control=True, within=(0, 1)
        ),
        "strict": kit.Measure("Classifier's accuracy with strict ABAB", accuracy[0], within=(0, 1), expected=0.95),
    }
    label = f"Share of shuffles that blow it up at momentum {MOMENTA[-1]}"
    figures["shuffled_at_most_momentum"] = kit.Measure(label, blows_up[-1, -1], within=(0, 1))
    for block, expected in EXPECTED.items():
        label = f"Share of runs that blow it up with blocks of {block}"
        figures[f"block_{block}"] = kit.Measure(label, regular[BLOCKS.index(block)], within=(0, 1), expected=expected)
    resonant = ", ".join(str(block) for block, row in zip(BLOCKS, regular, strict=True) if row.mean() > 0.5)
    return kit.Outcome(
        claim="Alternate, but not too regularly.",
        finding=f"The classifier's accuracy is {figures['strict']} with strict ABAB and {figures['learned']} shuffled. "
        f"On a quadratic {at}, {f'blocks of {resonant} blow up' if resonant else 'no block length blows up'}, and "
        f"{shuffled.sum()} of {seeds} shuffles blow up (at {MOMENTA[-1]}, {blows_up[-1, -1].sum()} do).",
        method=f"The classifier is that of the forgetting study, on {source}, by plain SGD at rate {lr:g}. The "
        f"quadratic has one weight, and two books with curvatures {curvatures[0]:g} and {curvatures[1]:g}, which take "
        f"turns in blocks for {STEPS:,} steps at the same rate. A seed picks where in the period a run begins. A run "
        f"blows up, and counts as diverged, unless its loss over the last {WINDOW} steps is at most twice that "
        "over the first. The control for both is a shuffle.",
        limits="Resonance is shown on a single weight, with more momentum than is usual, and not on a network.",
        figures=figures,
        panels=[
            kit.Rows(
                "Does strict ABAB hurt a classifier?",
                "held-out accuracy",
                "order",
                ["strict\nABAB", "shuffled\n(control)"],
                {"": accuracy},
                within=(0, 1),
            ),
            kit.Grid(
                "Where does momentum resonate?",
                "examples in a block (S: shuffled)",
                "momentum",
                [*(str(block) if block in (1, 4, 7, 10, 14, 20, 25) else "" for block in BLOCKS), "S"],
                [f"{momentum:g}" for momentum in MOMENTA],
                "share of runs that blow up",
                blows_up,
            ),
        ],
        runs=accuracy.size + blows_up.size,
        diverged=int(np.isnan(accuracy).sum() + blows_up.sum()),
    )


def _blow_ups(seeds: int, lr: float, curvatures: tuple[float, float]) -> np.ndarray:
    """`(momenta, block lengths and then a shuffle, seeds)`."""
    if len(curvatures) != 2 or min(curvatures) < 0:
        raise ValueError(f"curvatures is {curvatures}, but must be two numbers, neither negative")
    net = oe.MLP([1, 1], loss="mse", bias=False)
    data = oe.Dataset(np.sqrt(np.divide(curvatures, 2))[:, np.newaxis], np.zeros(2))  # (w x)² has curvature 2 x²
    times = np.arange(STEPS) + np.random.default_rng(0).integers(2**20, size=(seeds, 1))
    shuffled = oe.orders.shuffled(STEPS, seeds=range(seeds)).to_array() % 2
    optimizer = oe.SGD(lr, np.repeat(MOMENTA, seeds))
    columns = []
    for block in [*BLOCKS, None]:
        orders = np.tile((shuffled if block is None else times // block % 2).astype(np.int8), (len(MOMENTA), 1))
        loss = oe.train(net, data, orders, init=[1.0], optimizer=optimizer, dtype="float64", record_every=WINDOW).loss
        columns.append(~(loss[:, -1] <= 2 * loss[:, 0]).reshape(len(MOMENTA), seeds))
    return np.stack(columns, axis=1)
