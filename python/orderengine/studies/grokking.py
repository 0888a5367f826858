"""Does a model that has grokked book 1 take something else from book 2?"""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np

import orderengine as oe
from orderengine.studies import kit

MODULUS = 31
BATCH_SIZE = 48
SECOND_EPOCHS = 5
A, B = np.divmod(np.arange(MODULUS**2), MODULUS)


def study(*, seeds: int = 12, lr: float = 3e-3) -> kit.Outcome:
    """Both books are rows of the table of (a + b) mod 31: half of it, and a further fifth."""
    net = oe.MLP([2 * MODULUS, 128, MODULUS], activation="square", loss="mse", bias=False)
    x = np.hstack([np.eye(MODULUS)[A], np.eye(MODULUS)[B]])
    model = f"A {'-'.join(map(str, net.widths))} network with squares for activations"
    expected = {"memorised_at": 80, "grokked_at": 570}
    return _compare(net, model, x, net.init(range(seeds)), lr, (150, 900, 30), expected)


def on_transformer(*, seeds: int = 8, lr: float = 4e-3) -> kit.Outcome:
    """The same books, as sentences of three tokens: a, b and an equals sign."""
    net = oe.Transformer(MODULUS + 1, 3, dim=64, heads=4, layers=1, activation="relu", norm=None, outputs=MODULUS)
    x = np.column_stack([A, B, np.full_like(A, MODULUS)])
    model = f"A transformer of one layer without norms, with {net.n_params:,} weights,"
    init = net.init(range(seeds))
    for table in list(net.unflatten(init).values())[:2]:  # larger ones grok far later, and smaller ones never memorise
        table[...] *= 0.55
    return _compare(net, model, x, init, lr, (500, 6000, 300), {})


def _compare(
    net: oe.MLP | oe.Network,
    model: str,
    x: np.ndarray,
    init: np.ndarray,
    lr: float,
    timing: tuple[int, int, int],
    expected: Mapping[str, float],
) -> kit.Outcome:
    """`timing` is a step before grokking, one after it, and the steps between records."""
    seeds, (early, late, record_every) = len(init), timing
    branch_at = {"before": early, "after": late, "later": 2 * late - early}  # so that the control waits as long
    first, rest = kit.hold_out(oe.Dataset(x, (A + B) % MODULUS), 480)
    second, test = kit.hold_out(rest, 192)
    optimizer = oe.AdamW(lr, betas=(0.9, 0.98), weight_decay=1)
    first_order = oe.orders.shuffled(
        len(first), epochs=branch_at["later"] * BATCH_SIZE // len(first), seeds=range(seeds)
    )
    second_order = oe.orders.shuffled(len(second), epochs=SECOND_EPOCHS, seeds=range(seeds))

    state: np.ndarray | oe.State = init
    steps, seen, unseen, branches = [], [], [], []
    for span in itertools.pairwise([0, *branch_at.values()]):
        read = oe.train(
            net,
            first,
            first_order,
            init=state,
            optimizer=optimizer,
            batch_size=BATCH_SIZE,
            steps=span,
            snapshot_every=record_every // 3 if span[0] == 0 else record_every,
        )
        state = read.state
        steps += list(np.asarray(read.snapshot_steps))
        for weights in np.asarray(read.snapshots).swapaxes(0, 1):
            seen.append(np.asarray(oe.evaluate(net, weights, first).accuracy))
            unseen.append(np.asarray(oe.evaluate(net, weights, test).accuracy))
        branches.append(oe.train(net, second, second_order, init=state, optimizer=optimizer, batch_size=BATCH_SIZE))

    deltas = np.stack([branch.deltas for branch in branches])
    lengths = np.linalg.norm(deltas, axis=-1, keepdims=True)
    directions = deltas / np.where(lengths == 0, 1, lengths)
    cosine = (directions[:-1] * directions[1:]).sum(axis=-1)
    accuracy = np.array([oe.evaluate(net, branch.weights, test).accuracy for branch in branches])
    apart = np.linalg.norm(np.diff(deltas, axis=0), axis=-1)
    gain = np.diff(accuracy, axis=0)
    before, after = steps.index(branch_at["before"]), steps.index(branch_at["after"])

    def step_of(curve: list[np.ndarray]) -> np.ndarray:
        passed = np.greater(curve, 0.95)
        return np.where(passed.any(axis=0), np.take(steps, passed.argmax(axis=0)), np.nan)

    figures = {
        "apart": kit.Measure(
            "Distance between book 2's deltas: across grokking, over the control's",
            apart[0] / np.where(apart[1] == 0, 1, apart[1]),
            above=1.1,
            within=(0, np.inf),
        ),
        "gain": kit.Measure(
            "Rise in accuracy after book 2: across grokking, minus the control's", gain[0] - gain[1], above=0.1
        ),
        "memorised": kit.Measure(
            "Before: accuracy on book 1, minus held-out",
            seen[before] - unseen[before],
            above=0.8,
            control=True,
            within=(0, 1),
        ),
        "grokked": kit.Measure("After: held-out accuracy", unseen[after], above=0.9, control=True, within=(0, 1)),
        "cosine": kit.Measure("Cosine of book 2's deltas, before and after grokking", cosine[0], within=(-1, 1)),
        "control_cosine": kit.Measure("The same, after and later", cosine[1], within=(-1, 1)),
        "accuracy_before": kit.Measure(
            "Held-out accuracy after book 2, read before grokking", accuracy[0], within=(0, 1)
        ),
        "accuracy_after": kit.Measure("The same, read after grokking", accuracy[1], within=(0, 1)),
        "memorised_at": kit.Measure(
            "First recorded step with 95% on book 1", step_of(seen), expected=expected.get("memorised_at")
        ),
        "grokked_at": kit.Measure(
            "First recorded step with 95% held out", step_of(unseen), expected=expected.get("grokked_at")
        ),
    }
    return kit.Outcome(
        claim="If the model groks during book 1, a different model reads book 2.",
        finding=f"Book 2's deltas before and after grokking lie {figures['apart']} times as far apart as over an equal "
        f"wait later on; their cosine is {figures['cosine']}, against {figures['control_cosine']}. Book 2 leaves a "
        f"held-out accuracy of {figures['accuracy_before']} when read before, and {figures['accuracy_after']} after.",
        method=f"{model} learns (a + b) mod {MODULUS} "
        f"from half the pairs (book 1), by AdamW at rate {lr:g} with decay 1, in batches of {BATCH_SIZE}. At steps "
        f"{', '.join(map(str, branch_at.values()))} a copy, optimizer included, reads another fifth of the pairs (book "
        f"2) {SECOND_EPOCHS} times, always in the same order. The control compares the last two copies, which are as "
        "far apart as the first two. The remaining pairs are held out.",
        limits="One task that is known to grok. The control matches the steps waited, not how far the weights moved.",
        figures=figures,
        panels=[
            kit.Curves(
                "When does it grok book 1?",
                "steps of book 1",
                "accuracy",
                steps,
                {"book 1": seen, "held out": unseen},
                marks=branch_at,
                within=(0, 1),
            ),
            kit.Rows(
                "Does book 2 teach the same?",
                "distance between book 2's deltas",
                "readers compared",
                ["before\nand after", "after and\nlater\n(control)"],
                {"": apart},
                within=(0, np.inf),
            ),
        ],
        runs=seeds * len(branches),
        diverged=sum(int((branch.diverged_at >= 0).sum()) for branch in branches),
    )
