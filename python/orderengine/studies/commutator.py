"""Does the Lie bracket explain why two books don't commute, and how far?"""

from __future__ import annotations

import numpy as np

import orderengine as oe
from orderengine.studies import kit

BOOK_SIZE = 100
SMALL_RATES = np.array([1, 3, 10, 30])  # times lr, for the laws
MAP_RATES = np.array([1, 3, 10, 30, 100, 300, 1000])
MAP_STEPS = [1, 2, 4, 8, 16, 32]
A, B = 0, 1


def study(*, seeds: int = 12, lr: float = 1e-3, pair: tuple[oe.Dataset, oe.Dataset] | None = None) -> kit.Outcome:
    """`pair` is two books of labelled examples; by default threes and eights. `lr` is the smallest rate tried."""
    source, given = ("threes and eights", kit.threes_and_eights()) if pair is None else ("your books", kit.match(pair))
    net = kit.classifier(kit.join(given), [32], "tanh")
    books = [kit.hold_out(book, BOOK_SIZE)[0] for book in given]
    data, start = kit.join(books), net.init(range(seeds)).astype(np.float64)
    bracket = oe.bracket(net, start, books[A], books[B])
    has_diverged: list[bool] = []

    def delta(
        sequence: list[int], rates: np.ndarray, steps: int = 1, momentum: float = 0, nudge: bool = False
    ) -> np.ndarray:
        """`(rates, seeds, P)`, from `steps` full-batch steps on each book in turn."""
        init = np.tile(np.nextafter(start, np.inf) if nudge else start, (len(rates), 1))
        orders = oe.orders.blocks([BOOK_SIZE, BOOK_SIZE], sequence, epochs=steps)
        optimizer = oe.SGD(np.repeat(lr * rates, seeds), momentum)
        result = oe.train(net, data, orders, init=init, optimizer=optimizer, batch_size=BOOK_SIZE, dtype="float64")
        has_diverged.extend(~np.isfinite(np.linalg.norm(result.deltas, axis=-1)))
        return result.deltas.reshape(len(rates), seeds, -1)

    def predicted(rates: np.ndarray, steps: int = 1) -> np.ndarray:
        return np.asarray(np.multiply.outer((lr * rates * steps) ** 2, bracket))

    ab = delta([A, B], SMALL_RATES)
    gap = ab - delta([B, A], SMALL_RATES)
    carried = delta([A, B], SMALL_RATES, momentum=0.9) - delta([B, A], SMALL_RATES, momentum=0.9)
    laws = {  # each with the slope that theory gives
        "momentum": ("AB - BA with momentum", 1, carried),
        "sum": ("AB - added deltas", 2, ab - delta([A], SMALL_RATES) - delta([B], SMALL_RATES)),
        "gap": ("AB - BA", 2, gap),
        "residual": ("AB - BA - bracket", 3, gap - predicted(SMALL_RATES)),
        "palindrome": ("ABBA - BAAB", 3, delta([A, B, B, A], SMALL_RATES) - delta([B, A, A, B], SMALL_RATES)),
    }
    lengths = {label: np.linalg.norm(vectors, axis=-1) for label, _, vectors in laws.values()}
    rounding = delta([A, B], SMALL_RATES[:1], nudge=True)[0] - ab[0]
    gaps = [delta([A, B], MAP_RATES, steps) - delta([B, A], MAP_RATES, steps) for steps in MAP_STEPS]
    error = np.stack(
        [_over(gap - predicted(MAP_RATES, steps), gap) for gap, steps in zip(gaps, MAP_STEPS, strict=True)]
    )
    explained = np.where(lengths["AB - BA"][0] == 0, 0, 1 - error[0, 0])

    figures = {
        "gap": kit.Measure("Distance from AB to BA, over AB's delta", _over(gap[0], ab[0]), above=1e-6),
        "explained": kit.Measure("Share of that gap that the bracket predicts", explained, above=0.95),
        "rounding": kit.Measure("Distance that rounding causes", _over(rounding, ab[0]), below=1e-6, control=True),
        "error_far": kit.Measure(f"Bracket's relative error at {MAP_STEPS[-1]} steps of {100 * lr:g}", error[-1, 4]),
    }
    for name, (label, slope, _) in laws.items():
        if lengths[label].all():  # a length of zero has no slope
            slopes = np.diff(np.log(lengths[label][[0, -1]]), axis=0)[0] / np.log(SMALL_RATES[-1])
            figures[f"{name}_slope"] = kit.Measure(f"Log-log slope of {label} against the rate", slopes, expected=slope)
    return kit.Outcome(
        claim="Steps don't commute, because each one moves the point where the next gradient is taken.",
        finding=f"With one step a book at rate {lr:g}, the Lie bracket, which is that movement's effect, predicts a "
        f"share of {figures['explained']} of the gap between AB and BA. With {MAP_STEPS[-1]} steps at {100 * lr:g} its "
        f"error is {figures['error_far']} times the gap.",
        method=f"A {'-'.join(map(str, net.widths))} tanh network takes full-batch SGD steps in float64 on {source}, "
        f"{BOOK_SIZE} examples a book. AB means A first. The prediction of AB - BA is (rate x steps)² times the "
        "bracket at the start: B's Hessian times A's gradient, minus A's Hessian times B's gradient. The checks use "
        "one step at the smallest rate. The control moves every starting weight by one unit in the last place.",
        limits="The bracket is the first term of a series, so it predicts only while rate x steps is small.",
        expected_from="theory",
        figures=figures,
        panels=[
            kit.Curves(
                "How does each gap grow with the rate?",
                "learning rate",
                "distance in weights",
                lr * SMALL_RATES,
                lengths,
                log_x=lr > 0,
                log_y=True,
                within=(0, np.inf),
            ),
            kit.Grid(
                "Where does the bracket stop predicting?",
                "steps a book",
                "learning rate",
                [str(steps) for steps in MAP_STEPS],
                [f"{lr * rate:g}" for rate in MAP_RATES],
                "error / true gap",
                error.swapaxes(0, 1),
            ),
        ],
        runs=len(has_diverged),
        diverged=sum(has_diverged),
    )


def _over(vectors: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The ratio of lengths, where zero over zero is zero."""
    unit = np.linalg.norm(units, axis=-1)
    return np.asarray(np.linalg.norm(vectors, axis=-1) / np.where(unit == 0, 1, unit))
