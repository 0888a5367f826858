"""Can a model read each book separately, and add the deltas?"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

import orderengine as oe
from orderengine.studies import kit

MARGIN = 0.02  # nats
ARMS = {
    "given": "A then B",
    "reversed": "B then A",
    "mixed": "mixed",
    "mean": "deltas\naveraged",
    "sum": "deltas\nadded",
}
STARTS = {"random": "random weights", "trained": "a model trained on both"}
EXPECTED = {"random": 0.815, "trained": 0.165}  # the cost of adding


def study(
    *,
    seeds: int = 8,
    lr: float = 0.1,
    books: Sequence[kit.Text] | None = None,
    encoding: str | None = None,
    steps: int = 2800,
) -> kit.Outcome:
    """`books` is two text files; by default a generated ship's log and cookbook. `steps` is the most a book."""
    text = kit.text_books(books, steps=steps, encoding=encoding)
    model = f"A character model of {text.net.n_params:,} weights (8 characters of context, two tanh layers of 128)"
    return _compare(text, oe.SGD(lr), seeds, model, EXPECTED, is_built_in=books is None)


def on_transformer(
    *,
    seeds: int = 8,
    lr: float = 0.003,
    books: Sequence[kit.Text] | None = None,
    encoding: str | None = None,
    steps: int = 700,
) -> kit.Outcome:
    """As `study`, by AdamW."""
    text = kit.text_books(books, steps=steps, encoding=encoding, net="transformer")
    model = f"A character transformer of {text.net.n_params:,} weights"
    return _compare(text, oe.AdamW(lr), seeds, model, {}, is_built_in=books is None)


def _compare(
    text: kit.TextBooks,
    optimizer: oe.Optimizer,
    seeds: int,
    model: str,
    expected: Mapping[str, float],
    is_built_in: bool,
) -> kit.Outcome:
    net, earlier = text.net, kit.join(text.earlier)
    random = net.init(range(seeds))
    mixed = oe.orders.shuffled(len(earlier), seeds=range(seeds, 2 * seeds))
    trained = oe.train(net, earlier, mixed, init=random, optimizer=optimizer, batch_size=text.batch_size).weights
    is_sound = np.isfinite(trained[:, 0])  # `commute` refuses a diverged start

    figures: dict[str, kit.Measure] = {}
    panels, diverged = [], int((~is_sound).sum())
    for (key, start), weights in zip(STARTS.items(), (random, trained), strict=True):
        usable = is_sound | (key == "random")
        result = oe.commute(
            net,
            text.later,
            held_out=text.held_out,
            init=np.where(usable[:, np.newaxis], weights, random),
            seeds=range(seeds),
            optimizer=optimizer,
            carry_optimizer=False,
            batch_size=text.batch_size,
        )
        result = result.where(result["seed"].copy(data=usable))
        by_book = result["loss"].sel(arm=list(ARMS))
        loss = dict(zip(result["arm"].values, result["loss"].values.mean(axis=1), strict=True))
        in_turn = (loss["given"] + loss["reversed"]) / 2
        diverged += int((~np.isfinite(by_book.values[:, 0])).sum())

        since = f"From {start},"
        figures |= {
            f"{key}_added": kit.Measure(
                f"{since} extra loss of adding the deltas",
                loss["sum"] - in_turn,
                above=MARGIN,
                expected=expected.get(key),
            ),
            f"{key}_learned": kit.Measure(
                f"{since} fall in loss from reading the books mixed",
                loss["before"] - loss["mixed"],
                above=0,
                control=True,
            ),
            f"{key}_in_turn": kit.Measure(f"{since} loss after reading in turn, mean of both orders", in_turn),
            f"{key}_averaged": kit.Measure(f"{since} extra loss of averaging the deltas", loss["mean"] - in_turn),
            f"{key}_mixed": kit.Measure(f"{since} extra loss of mixing the books", loss["mixed"] - in_turn),
            f"{key}_reader_change": kit.Measure(
                f"{since} distance between B's delta after A and B's delta alone", result["additivity_gap"].values
            ),
            f"{key}_reshuffle": kit.Measure(
                f"{since} distance that a reshuffle causes", result["control_distance"].sel(control="reshuffle").values
            ),
        }
        series = {"both books": by_book.values.mean(axis=1)}
        series |= {f"{'AB'[book]}: {name}": by_book.values[:, book] for book, name in enumerate(text.names)}
        panels.append(
            kit.Rows(
                f"Starting from {start}",
                "held-out loss (nats); lower is better",
                "how the books are read",
                list(ARMS.values()),
                series,
                within=(0, np.inf),
            )
        )

    return kit.Outcome(
        claim="Each book changes its reader, so the two deltas can't just be added.",
        finding=f"The books are {text.names[0]} and {text.names[1]}. Compared with reading them in turn, adding their "
        f"deltas changes the held-out loss by {figures['random_added']:+} nats from random weights, and by "
        f"{figures['trained_added']:+} from a model trained on both; more is worse. Averaging the deltas changes it by "
        f"{figures['random_averaged']:+} and {figures['trained_averaged']:+}.",
        method=f"{model} reads {text.later[0].y.size:,} characters of each book once, by {type(optimizer).__name__} at "
        f"rate {optimizer.lr:g} in batches of {text.batch_size}. "
        "It starts from random weights, or from one mixed pass over as much earlier text of both books. Extra loss is "
        "against the mean of the two orders, on the text that follows. Mixing is the control.",
        limits="Two books and one merge, with the rate not tuned for merging."
        + (" The built-in books are generated, and far simpler than real prose." if is_built_in else ""),
        expected_from="an earlier trial on the Iliad and The Wonderful Wizard of Oz",
        figures=figures,
        panels=panels,
        runs=seeds * (1 + len(STARTS) * len(ARMS)),
        diverged=diverged,
        notes=text.notes,
    )
