"""What is left of book A after a block of book B?"""

from __future__ import annotations

import numpy as np

import orderengine as oe
from orderengine.studies import kit

BOOK_SIZE = 100
BLOCKS = [100, 50, 25, 10, 5, 1]
EXPECTED = {"100": 0.50, "25": 0.54, "10": 0.89, "1": 0.95, "shuffled": 0.94}


def study(*, seeds: int = 100, lr: float = 0.05, pair: tuple[oe.Dataset, oe.Dataset] | None = None) -> kit.Outcome:
    """`pair` is two books of more than 100 labelled examples; by default threes and eights."""
    source, given = (
        ("threes (A) and eights (B)", kit.threes_and_eights()) if pair is None else ("your books", kit.match(pair))
    )
    net = kit.classifier(kit.join(given), [32, 32])
    books, tests = zip(*(kit.hold_out(book, BOOK_SIZE) for book in given), strict=True)
    data, start = kit.join(books), net.init(range(seeds))
    orders = {str(block): oe.orders.alternating([BOOK_SIZE] * 2, block, seeds=range(seeds)) for block in BLOCKS}
    orders["shuffled"] = oe.orders.shuffled(len(data), seeds=range(seeds))

    finals = [oe.train(net, data, order, init=start, optimizer=oe.SGD(lr)).weights for order in orders.values()]
    on_a, on_b = (np.array([oe.evaluate(net, weights, test).accuracy for weights in finals]) for test in tests)
    accuracy = dict(zip(orders, (on_a + on_b) / 2, strict=True))

    figures = {
        "a_after_b": kit.Measure("Accuracy on A after 100 As and then 100 Bs", on_a[0], below=0.1, within=(0, 1)),
        "alternating_gain": kit.Measure(
            "Accuracy with strict turns, minus two blocks", accuracy["1"] - accuracy["100"], above=0.1, within=(-1, 1)
        ),
        "learned": kit.Measure("Accuracy with a shuffle", accuracy["shuffled"], above=0.7, control=True, within=(0, 1)),
        "b_after_b": kit.Measure("Accuracy on B after 100 As and then 100 Bs", on_b[0], within=(0, 1)),
    }
    for name, values in accuracy.items():
        key, label = (name, "a shuffle") if name == "shuffled" else (f"block_{name}", f"blocks of {name}")
        figures[key] = kit.Measure(f"Accuracy with {label}", values, within=(0, 1), expected=EXPECTED.get(name))
    return kit.Outcome(
        claim='100 As and then 100 Bs teach "everything is B"; you must alternate.',
        finding=f"After 100 As and then 100 Bs, accuracy is {figures['a_after_b']} on A and {figures['b_after_b']} on "
        f"B. Over both it is {figures['block_1']} with strict turns, and {figures['shuffled']} shuffled.",
        method=f"A {'-'.join(map(str, net.widths))} ReLU network reads {BOOK_SIZE} examples each of {source} once, one "
        f"at a time, by SGD at rate {lr:g}. The books take turns in blocks, A first. The control shuffles the same "
        "examples. Accuracy is on each book's other examples.",
        limits="Books with one label each are the worst case. Any mixing counts as alternating here, a shuffle too.",
        figures=figures,
        panels=[
            kit.Rows(
                "How long may a block be?",
                "held-out accuracy",
                "examples in a block",
                list(orders),
                {"both books": list(accuracy.values()), "on A": on_a, "on B": on_b},
                within=(0, 1),
            )
        ],
        runs=seeds * len(orders),
        diverged=int(np.isnan(on_a).sum()),
    )
