"""Rules that turn the deltas of several books into one, and their score against reading the books in turn."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _convert, orders
from .._convert import Array
from .._network import AnyNetwork
from .._queries import evaluate, hvp
from .arguments import one_for_each, one_number, run_weights
from .geometry import distance, length, ratio
from .scoring import require_scored
from .shelf import AnyBook, Books, Shelf, as_book
from .sums import average, dot, total

if TYPE_CHECKING:
    import xarray

NEEDING_DATA = ("fisher", "second_order")  # methods that must be told what each delta has read


def merge(deltas: ArrayLike, method: str = "sum", *, scale: ArrayLike = 1.0, **options: Any) -> Array:
    """Turns deltas `(..., books, P)` into `(..., P)`, times `scale`. A diverged book makes its merge NaN.

    `scale` is one number, or an array that broadcasts to the shape of `deltas`. One for each book, `(books,)` or
    `(books, 1)`, multiplies that book's delta before the merge. An array that could be read in two ways is refused.

    Methods, and their options:
        sum, mean: With `scale`, task arithmetic.
        ties: Keeps the largest `density=0.2` of each delta, elects each weight's sign by the sum, and takes the mean
            of the entries that agree with it (Yadav et al. 2023). Among equally large entries a fixed shuffle chooses.
        dare: Drops each entry with probability `drop=0.9`, divides by 1 - drop, and sums (Yu et al. 2024). The same
            `seed=0` drops the same entries along every leading axis.
        fisher: The mean, weighted by `fisher=`, which has the shape of `deltas` (Matena and Raffel 2022).
        adasum: Pairs a and b into (1 - a.b / 2|a|^2) a + (1 - a.b / 2|b|^2) b, up a binary tree (Maleki et al. 2021).
        second_order: Corrects the sum towards reading the books in `order=`, by default as given, under plain SGD. It
            needs `net=`, the starting `weights=`, `books=`, `lr=` and each book's `steps=`. Book b turns what was read
            before it, D, into delta_b + (1 - lr steps H_b / k)^k D. H_b is taken halfway along delta_b, and k is
            `substeps=1`. `steps` may be `(..., books)` too.
    """
    if method not in _METHODS:
        raise ValueError(f"method is {method!r}, but must be one of {', '.join(map(repr, _METHODS))}")
    given = _convert.numbers(deltas, "deltas")
    if given.ndim < 2 or not given.size:
        raise ValueError(f"deltas has shape {given.shape}, but must be (..., books, P)")
    try:
        inspect.signature(_METHODS[method]).bind(given, **options)
    except TypeError as error:
        raise TypeError(f"the {method!r} merge: {error}") from None
    rows = given if given.dtype == np.float32 else given.astype(np.float64, copy=False)
    is_finite = np.expand_dims(np.isfinite(rows).all(axis=(-2, -1)), -1)
    of_books, of_merge = _scales(scale, rows.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = rows if of_books is None else (rows * of_books).astype(rows.dtype, copy=False)
        return np.where(is_finite, of_merge * _METHODS[method](scaled, **options), np.nan).astype(rows.dtype)


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return len(shape) <= len(to) and all(size in (1, other) for size, other in zip(shape[::-1], to[::-1], strict=False))


def _scales(scale: ArrayLike, shape: tuple[int, ...]) -> tuple[Array | None, Any]:
    """What multiplies the books' deltas, if they differ in it, and what multiplies their merge."""
    factors, (*leading, books, params) = _convert.numbers(scale, "scale"), shape
    if factors.size == 1:
        return None, one_number(scale, "scale")
    of_books = (
        factors[:, np.newaxis] if factors.shape == (books,) else factors if _broadcasts(factors.shape, shape) else None
    )
    is_by_result = _broadcasts(factors.shape, (*leading, params))
    is_by_weight = is_by_result and factors.shape in ((params,), (1, params)) and factors.shape != (books,)
    is_by_book = of_books is not None and not is_by_weight
    if is_by_book and is_by_result:
        raise ValueError(
            f"scale has shape {factors.shape}, which fits the books of deltas {shape} and another axis too; give it "
            f"every axis, such as {(*[1] * len(leading), books, 1)} for a scale for each book"
        )
    if not is_by_book and not is_by_result:
        raise ValueError(
            f"scale has shape {factors.shape}, but must be one number, one for each of {books} books, or broadcast to "
            f"the shape of deltas, {shape}"
        )
    return (of_books, 1.0) if is_by_book else (None, factors)


def for_books(rule: Mapping[str, Any], books: int, chosen: Array | slice = slice(None)) -> dict[str, Any]:
    """`rule` for `(runs, chosen books, P)` deltas, in which a scale for each book can't be taken for one a run."""
    scale = _convert.numbers(rule.get("scale", 1), "scale")
    if books == 1 or (scale.shape != (books,) and scale.shape[-2:-1] != (books,)):
        return dict(rule)
    return {**rule, "scale": scale.reshape(-1, books, scale.shape[-1] if scale.ndim > 1 else 1)[:, chosen]}


def _sum(deltas: Array) -> Array:
    return total(deltas, -2)


def _mean(deltas: Array) -> Array:
    return average(deltas, -2)


def _ties(deltas: Array, density: float = 0.2) -> Array:
    density = one_number(density, "density")
    if not 0 < density <= 1:
        raise ValueError(f"density is {density}, but must be above 0 and at most 1")
    trimmed = np.where(_largest(np.abs(deltas), max(1, round(density * deltas.shape[-1]))), deltas, 0)
    agrees = np.sign(trimmed) * np.sign(_sum(trimmed))[..., np.newaxis, :] > 0
    return np.asarray(_sum(trimmed * agrees) / np.maximum(agrees.sum(axis=-2), 1))


def _largest(sizes: Array, count: int) -> Array:
    """A mask of each row's `count` largest. A shuffle settles draws, since their places would favour a layer."""
    least = np.partition(sizes, -count)[..., -count, np.newaxis]
    is_kept = (sizes >= least) & (sizes > 0)
    crowded = is_kept.sum(axis=-1) > count
    if crowded.any():
        turns = orders.shuffled(sizes.shape[-1], seeds=0).to_array()[0]
        for row in map(tuple, np.argwhere(crowded)):
            drawn = turns[sizes[row][turns] == least[row]]
            is_kept[row][drawn[count - is_kept[row].sum() :]] = False
    return np.asarray(is_kept)


def _dare(deltas: Array, drop: float = 0.9, seed: int = 0) -> Array:
    drop = one_number(drop, "drop")
    if not 0 <= drop < 1:
        raise ValueError(f"drop is {drop}, but must be at least 0 and below 1")
    return np.asarray(_sum(deltas * (np.random.default_rng(seed).random(deltas.shape[-2:]) >= drop)) / (1 - drop))


def _fisher(deltas: Array, fisher: ArrayLike) -> Array:
    shares = _convert.numbers(fisher, "fisher")
    if shares.shape not in (deltas.shape, deltas.shape[-2:]) or (shares < 0).any():
        raise ValueError(f"fisher has shape {shares.shape}, but must be {deltas.shape} numbers, none negative")
    whole = total(shares, -2, np.float64)
    return np.where(whole == 0, _mean(deltas), ratio(total(deltas * shares, -2, np.float64), whole))


def _adasum(deltas: Array) -> Array:
    half = deltas.shape[-2] // 2
    if half == 0:
        return deltas[..., 0, :]
    pair = _adasum(deltas[..., :half, :]), _adasum(deltas[..., half:, :])
    first, second = ((1 - ratio(dot(*pair), 2 * dot(one, one)))[..., np.newaxis] * one for one in pair)
    return np.asarray(first + second)


def _second_order(
    deltas: Array,
    net: AnyNetwork,
    weights: ArrayLike,
    books: Books,
    lr: ArrayLike,
    steps: ArrayLike = 1,
    order: Sequence[int] | None = None,
    substeps: int = 1,
    threads: int | None = None,
) -> Array:
    shelf, (*leading, count, params) = Shelf(books, fewest=1), deltas.shape
    if len(shelf) != count:
        raise ValueError(f"books has {len(shelf)}, but deltas has {count}")
    first, *later = sequence = range(count) if order is None else _convert.integers(order, "order")
    if sorted(sequence) != list(range(count)):
        raise ValueError(f"order is {order}, but must name each of the {count} books once")
    for name, book_data in zip(shelf.names, shelf.books, strict=True):
        require_scored(net, book_data, f"books[{name!r}]")
    taken = _convert.numbers(steps, "steps")
    taken = taken if taken.shape == (*leading, count) else one_for_each(taken, "steps", count, "books")
    times = one_for_each(lr, "lr", count, "books") * taken.reshape(-1, count).astype(np.float64)
    times /= _convert.integer(substeps, "substeps", 1)
    times = times.astype(np.result_type(times[0, 0], deltas))  # as one number multiplies: NumPy 1 keeps float32
    start, wanted = _convert.numbers(weights, "weights"), (*leading, params)
    start = start[0] if start.shape == (1, params) else start
    if start.shape[-1:] != (params,) or not _broadcasts(start.shape, wanted):
        raise ValueError(f"weights has shape {start.shape}, but must be ({params},) or the merge's shape, {wanted}")
    start, rows = np.broadcast_to(start, wanted).reshape(-1, params), deltas.reshape(-1, count, params)
    merged = rows[:, first]
    for book in later:
        for _ in range(substeps):
            bent = hvp(net, start + rows[:, book] / 2, shelf.books[book], merged, dtype=deltas.dtype, threads=threads)
            merged = merged - times[:, book, np.newaxis] * bent
        merged = merged + rows[:, book]
    return merged.reshape(*leading, params)


_METHODS: dict[str, Callable[..., Array]] = {
    "sum": _sum,
    "mean": _mean,
    "ties": _ties,
    "dare": _dare,
    "fisher": _fisher,
    "adasum": _adasum,
    "second_order": _second_order,
}


def score_merge(
    net: AnyNetwork, weights: ArrayLike, merged: ArrayLike, sequential: ArrayLike, data: AnyBook
) -> xarray.Dataset:
    """A merged delta against the delta of the true sequential run, both from `weights`: in weights, and in loss."""
    import xarray  # noqa: PLC0415

    start, ours, truth = run_weights(net, weights=weights, merged=merged, sequential=sequential)
    gap = np.broadcast_to(distance(ours, truth), max(map(len, (start, ours, truth))))
    data = as_book(data, "data")
    require_scored(net, data, "data")
    loss, sequential_loss = (
        np.broadcast_to(evaluate(net, start + delta, data).loss, gap.shape) for delta in (ours, truth)
    )
    scores = {
        "distance": gap.copy(),
        "relative_distance": ratio(gap, length(truth)),
        "loss": loss,
        "loss_gap": loss - sequential_loss,
    }
    return xarray.Dataset({name: ("run", values) for name, values in scores.items()})
