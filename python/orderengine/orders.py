"""Orders as small values that the engine expands as it goes, so a million runs need no index array.

A batch never spans two epochs, two books read as blocks, or two concatenated orders: the short last batch is kept.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert, _native
from ._convert import RunSelection, Seeds
from ._execution import Execution
from ._order_parts import Kind, Part, Shuffle, index_matrix

__all__ = [
    "Orders",
    "alternating",
    "blocks",
    "concatenate",
    "folds",
    "leave_out",
    "sequential",
    "shuffled",
    "shuffled_once",
    "subsets",
    "with_replacement",
]

_SLOTS_AT_ONCE = 1 << 22


class Orders:
    """One order for each run. Make them with this module's functions; `a + b` concatenates, `a[i]` selects runs."""

    __array_ufunc__ = None  # so that `array + orders` concatenates too

    def __init__(self, parts: tuple[Part, ...]) -> None:
        self._parts = parts
        self._handle = _native.Orders(parts)

    @property
    def runs(self) -> int:
        return self._handle.runs

    def n_steps(self, batch_size: int = 1) -> int:
        """The number of steps at this batch size, empty ones included."""
        return self._handle.steps(_convert.integer(batch_size, "batch_size", 1))

    def to_array(self, batch_size: int = 1) -> NDArray[np.int64]:
        """The `(runs, steps * batch_size)` array that trains to the same bits, with -1 in empty slots."""
        with Execution("expanding") as execution:
            return self._handle.expand(_convert.integer(batch_size, "batch_size", 1), execution)

    def membership(self, n: int | None = None) -> NDArray[np.bool_]:
        """`(runs, n)`: whether the run reads the example at all. By default n is as many as the orders cover."""
        covered = max(_covered(part) for part in self._parts)
        n = covered if n is None else _convert.integer(n, "n", covered)
        _native.check_memory(self.runs * (n + 1), "the membership")
        is_read = np.zeros((self.runs, n + 1), bool)  # empty slots mark the last column
        repeats = (Shuffle.NONE, Shuffle.EACH_EPOCH, Shuffle.ONCE)
        once = Orders(tuple(part._replace(epochs=1) if part.shuffle in repeats else part for part in self._parts))
        slots = once.n_steps()
        at_once = max(1, _SLOTS_AT_ONCE // max(slots, 1))
        with Execution("expanding", progress=False) as execution:
            for first, start in itertools.product(range(0, self.runs, at_once), range(0, slots, _SLOTS_AT_ONCE)):
                rows = is_read[first : first + at_once]
                window = once._handle.window(1, first, len(rows), start, min(start + _SLOTS_AT_ONCE, slots), execution)
                np.put_along_axis(rows, window, True, axis=1)
        return is_read[:, :n]

    def __len__(self) -> int:
        return self.runs

    def __getitem__(self, selection: RunSelection) -> Orders:
        runs = _convert.select_runs(selection, self.runs)
        parts = tuple(part.select(runs) for part in self._parts)
        if self.runs == 1 and len(runs) > 1:  # a part with no slots carries the number of runs
            parts += (Part(Kind.ARRAY, np.empty((len(runs), 0), np.int64)),)
        return Orders(parts)

    def __add__(self, other: Orders | ArrayLike) -> Orders:
        return concatenate(self, other)

    def __radd__(self, other: ArrayLike) -> Orders:
        return concatenate(other, self)

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[np.int64]:
        raise TypeError("the array of lazy orders depends on the batch size; call to_array(batch_size)")

    def __repr__(self) -> str:
        return f"Orders({self.runs} runs: {'; then '.join(map(str, self._parts))})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Orders, (self._parts,)


def sequential(n: int, *, epochs: int = 1) -> Orders:
    """Examples 0 to n - 1 in turn: one order, which broadcasts over runs."""
    return blocks([_convert.integer(n, "n", 1)], epochs=epochs)


def shuffled(n: int, *, epochs: int = 1, seeds: Seeds, first_epoch: int = 0) -> Orders:
    """A new permutation each epoch, one run a seed. `first_epoch` continues an earlier order."""
    return Orders((_one_book(n, epochs, seeds, first_epoch),))


def shuffled_once(n: int, *, epochs: int = 1, seeds: Seeds) -> Orders:
    """The first epoch of `shuffled`, repeated."""
    return Orders((_one_book(n, epochs, seeds, 0)._replace(shuffle=Shuffle.ONCE),))


def with_replacement(n: int, length: int | None = None, *, epochs: int = 1, seeds: Seeds) -> Orders:
    """`length` independent uniform draws an epoch; n of them by default."""
    draws = 0 if length is None else _convert.integer(length, "length", 1)
    return Orders((_one_book(n, epochs, seeds, 0)._replace(shuffle=Shuffle.WITH_REPLACEMENT, draws=draws),))


def blocks(
    sizes: Iterable[int],
    sequence: ArrayLike | None = None,
    *,
    epochs: int = 1,
    seeds: Seeds | None = None,
    first_epoch: int = 0,
) -> Orders:
    """Whole books, one after another.

    A book's shuffle depends on the seed, the book's number and its own epoch, never on its place in the sequence.

    Args:
        sizes: The number of examples in each book. The books lie end to end in the data.
        sequence: The book numbers to read, `(visits,)` or `(runs, visits)`; by default each book once. A book read
            again goes on to its next epoch. Runs with shorter books get empty steps up to the longest run's end.
        epochs: Passes over a book at each visit.
        seeds: One a run. Without them each book is read as it lies.
        first_epoch: The number of each book's first pass.
    """
    part = _books(Kind.BLOCKS, sizes, epochs, seeds, first_epoch)
    if sequence is not None:
        part = part._replace(sequence=_convert.frozen(index_matrix(sequence, "sequence", "visits"), "sequence"))
    return Orders((part,))


def alternating(
    sizes: Iterable[int], block_length: int = 1, *, epochs: int = 1, seeds: Seeds | None = None, first_epoch: int = 0
) -> Orders:
    """`block_length` examples from each book in turn, skipping books that have run out.

    A batch may span blocks. The other arguments, and each book's shuffle, are those of `blocks`.
    """
    part = _books(Kind.ALTERNATING, sizes, epochs, seeds, first_epoch)
    return Orders((part._replace(block_length=_convert.integer(block_length, "block_length", 1)),))


def subsets(n: int, *, keep: ArrayLike, seeds: Seeds, epochs: int = 1, order_seeds: Seeds | None = 0) -> Orders:
    """One run a seed, on a random subset of the examples. Under one seed, a smaller subset lies within a larger.

    As in `leave_out` and `folds`, the order is `shuffled(n, epochs=epochs, seeds=order_seeds)` with the slots of the
    left-out examples empty, so that two runs differ in the data alone. `membership()` says what each run reads.

    Args:
        keep: An integer is a number of examples, and a float a share of them, rounded. One for all runs, or one a run.
        order_seeds: One for all runs, or one a run. None reads the examples as they lie.
    """
    part = _retraining(n, epochs, order_seeds)
    kept = np.atleast_1d(_convert.numbers(keep, "keep", booleans=False))
    counts = np.rint(kept * np.float64(n)) if kept.dtype.kind == "f" else kept
    if kept.ndim != 1:
        raise ValueError(f"keep has shape {kept.shape}, but must be one number or one number a run")
    if len(wrong := kept[~((counts >= 1) & (kept <= (1 if kept.dtype.kind == "f" else n)))]):
        raise ValueError(f"keep is {wrong[0]}, but must be from 1 to {n} examples, or a share up to 1.0 that holds one")
    ranks = np.column_stack([counts.astype(np.int64), np.full(len(counts), n)])
    return Orders((part._replace(left_out_ranks=ranks, rank_seeds=_convert.seed_array(seeds, "seeds")),))


def leave_out(n: int, examples: ArrayLike, *, epochs: int = 1, order_seeds: Seeds | None = 0) -> Orders:
    """One run for each entry of `examples`, without that example, or for each row or list, without those.

    -1 stands for none, so `[-1, 3, 7]` begins with the run that reads everything. See `subsets` for the order.
    """
    part = _retraining(n, epochs, order_seeds)
    if isinstance(examples, (list, tuple)) and any(
        isinstance(group, (list, tuple, range, np.ndarray)) for group in examples
    ):
        groups = [_convert.integers(np.atleast_1d(group), f"examples[{run}]", -1) for run, group in enumerate(examples)]
        longest = max(map(len, groups))
        examples = np.array([group + (-1,) * (longest - len(group)) for group in groups], np.int64)
    rows = np.atleast_1d(_convert.numbers(examples, "examples", booleans=False))
    if rows.ndim > 2 or not len(rows):
        raise ValueError(
            f"examples has shape {rows.shape}, but must be (runs,) or (runs, count), with at least one run"
        )
    if len(wrong := rows[~((rows >= -1) & (rows < n) & (rows == np.floor(rows)))]):
        raise ValueError(f"examples has {wrong[0]}, but each must be a number from 0 to {n - 1}, or -1 for none")
    return Orders(
        (part._replace(left_out=_convert.frozen(rows[:, np.newaxis] if rows.ndim == 1 else rows, "examples")),)
    )


def folds(n: int, k: int, *, epochs: int = 1, seed: int | None = 0, order_seeds: Seeds | None = 0) -> Orders:
    """k runs, each without one of k folds, whose sizes differ by at most one. See `subsets` for the order.

    `seed` deals the examples into the folds. With None, each fold is a stretch of the data.
    """
    part = _retraining(n, epochs, order_seeds)
    places = np.arange(_convert.integer(k, "k", 2, n) + 1)
    ends = places * (n // k) + np.minimum(places, n % k)
    seeds = None if seed is None else _convert.seed_array(_convert.integer(seed, "seed", 0, 2**64 - 1), "seed")
    return Orders((part._replace(left_out_ranks=np.column_stack([ends[:-1], ends[1:]]), rank_seeds=seeds),))


def concatenate(*orders: Orders | ArrayLike) -> Orders:
    """Each order after the one before it, padded to a whole step. Arrays will do too, and one run broadcasts."""
    pieces: Any = orders
    if len(orders) == 1 and isinstance(pieces[0], (list, tuple)) and not any(map(np.isscalar, pieces[0])):
        pieces = pieces[0]  # given as one list, like np.concatenate
    if not len(pieces):
        raise ValueError("orders is empty, but concatenate needs at least one")
    parts: list[Part] = []
    for piece in pieces:
        if isinstance(piece, Orders):
            parts += piece._parts
        else:
            parts.append(Part(Kind.ARRAY, _convert.frozen(index_matrix(piece, "orders", "length"), "orders")))
    return Orders(tuple(parts))


def _books(kind: Kind, sizes: Iterable[int], epochs: int, seeds: Seeds | None, first_epoch: int) -> Part:
    books = _convert.integers(sizes, "sizes", 1)
    if not books:
        raise ValueError("sizes is empty, but needs at least one book")
    return Part(
        kind,
        sizes=np.array(books, np.int64),
        epochs=_convert.integer(epochs, "epochs", 1),
        first_epoch=_convert.integer(first_epoch, "first_epoch"),
        shuffle=Shuffle.NONE if seeds is None else Shuffle.EACH_EPOCH,
        seeds=None if seeds is None else _convert.seed_array(seeds, "seeds"),
    )


def _retraining(n: int, epochs: int, order_seeds: Seeds | None) -> Part:
    seeds = None if order_seeds is None else _convert.seed_array(order_seeds, "order_seeds")
    return _books(Kind.BLOCKS, [_convert.integer(n, "n", 1)], epochs, seeds, 0)


def _covered(part: Part) -> int:
    return int(np.max(np.asarray(part.indices), initial=-1)) + 1 if part.sizes is None else int(part.sizes.sum())


def _one_book(n: int, epochs: int, seeds: Seeds | None, first_epoch: int) -> Part:
    if seeds is None:
        raise TypeError("seeds must be an integer or a sequence of integers, got None")
    return _books(Kind.BLOCKS, [_convert.integer(n, "n", 1)], epochs, seeds, first_epoch)


def as_orders(orders: Orders | ArrayLike) -> Orders:
    """Lazy orders as they are, or an array, which is read in place on the host or a GPU."""
    if isinstance(orders, Orders):
        return orders
    indices = _convert.matrix_anywhere(orders, "orders", "length", booleans=False)
    return Orders((Part(Kind.ARRAY, cast(_convert.Array, indices)),))
