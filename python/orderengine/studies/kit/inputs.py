"""The labelled data that studies train on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._data import Dataset
from ..._network import MLP
from ...analysis.shelf import AnyBook, Shelf, as_book, target_width


def digits() -> Dataset:
    """The 1,797 handwritten 8 x 8 digits of Alpaydin and Kaynak that scikit-learn ships, scaled from 0 to 1."""
    from sklearn.datasets import load_digits  # noqa: PLC0415

    x, y = load_digits(return_X_y=True)
    return Dataset(x / 16, y)


def threes_and_eights() -> tuple[Dataset, Dataset]:
    """Two books: the digits' threes, with label 0, and their eights, with label 1."""
    data = digits()
    threes, eights = data.x[data.y == 3], data.x[data.y == 8]
    return Dataset(threes, np.zeros(len(threes), int)), Dataset(eights, np.ones(len(eights), int))


def match(books: Sequence[AnyBook]) -> list[Dataset]:
    """The books, with named columns in one order, so that a network trained on one can be scored on another."""
    return Shelf(books, fewest=1).books


def join(books: Sequence[AnyBook]) -> Dataset:
    """The books end to end, as `orders.blocks` and `orders.alternating` expect them."""
    return Shelf(books, fewest=1).data


def hold_out(data: AnyBook, keep: int) -> tuple[Dataset, Dataset]:
    """`keep` examples to train on and the rest, chosen at random but the same every time."""
    data = as_book(data, "data")
    if not 0 < keep < len(data):
        raise ValueError(f"the data has {len(data)} examples, too few to train on {max(keep, 1)} and hold some out")
    kept, rest = np.split(np.random.default_rng(0).permutation(len(data)), [keep])
    parts = Dataset(data.x[kept], data.y[kept]), Dataset(data.x[rest], data.y[rest])
    for part in parts:
        part._names = data._names
    return parts


def classifier(data: AnyBook, hidden: Sequence[int], activation: str = "relu") -> MLP:
    """A network with an input for each of the data's features and an output for each of its classes."""
    data = as_book(data, "data")
    labels = data.y
    if target_width(data) != 1 or labels.min() < 0 or labels.max() < 1 or np.mod(labels, 1, dtype=np.float64).any():
        raise ValueError("the data's y must be class labels 0, 1 and so on, one for each example, with two or more")
    return MLP([data.x.shape[1], *hidden, int(labels.max()) + 1], activation=activation)
