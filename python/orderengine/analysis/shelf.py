"""Checks a caller's books and lays them end to end."""

from __future__ import annotations

import math
import string
from collections.abc import Mapping, Sequence, Sized
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _columns, _convert, _native
from .._convert import Array
from .._data import Dataset, data_handle, joined, matched
from .._network import AnyNetwork, network_handle
from .scoring import require_scored

AnyBook: TypeAlias = Dataset | tuple[ArrayLike, ArrayLike]
Books: TypeAlias = Sequence[AnyBook] | Mapping[str, AnyBook]
PerBook: TypeAlias = Sequence[ArrayLike] | Mapping[str, ArrayLike]


def as_book(book: AnyBook, name: str) -> Dataset:
    if isinstance(book, Dataset):
        return book
    if not isinstance(book, tuple) or len(book) != 2:
        raise TypeError(f"{name} must be an orderengine.Dataset or a pair (x, y), got {_convert.describe(book)}")
    try:
        return Dataset(*book)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name}: {error}") from None


def target_width(book: Dataset) -> int:
    """Labels count as one number, whether they are a vector or a column."""
    return math.prod(book.y.shape[1:])


def default_names(count: int) -> list[str]:
    letters = string.ascii_uppercase
    return list(letters[:count]) if count <= len(letters) else [f"book {index}" for index in range(count)]


class Shelf:
    """Books with names, which are A, B, C and so on unless a mapping gives them.

    Named columns are put in the order of `like`'s, or else of the first book that names them.
    """

    def __init__(self, books: Books, argument: str = "books", fewest: int = 2, like: Dataset | None = None) -> None:
        if not isinstance(books, (Sequence, Mapping)):
            raise TypeError(f"{argument} must be a list or dict of books, got {_convert.describe(books)}")
        if len(books) < fewest:
            raise ValueError(f"{argument} has {len(books)}, but needs at least {fewest} books")
        if not isinstance(books, Mapping):
            books = dict(zip(default_names(len(books)), books, strict=True))
        self.names = [str(name) for name in books]
        given = [as_book(book, f"{argument}[{name!r}]") for name, book in books.items()]
        candidates = given if like is None else [like, *given]
        columns = _columns.leading(book.columns for book in candidates)
        leader = next((book for book in candidates if book.columns == columns), None)
        self.books = [
            matched(book, book if leader is None else leader, f"{argument}[{name!r}]")
            for name, book in zip(books, given, strict=True)
        ]
        self.sizes = [len(book) for book in self.books]
        for name, book in zip(self.names, self.books, strict=True):
            first = self.books[0]
            if (book.x.shape[1], target_width(book)) != (first.x.shape[1], target_width(first)):
                shape, wanted = (f"x {one.x.shape[1:]} and y {one.y.shape[1:]}" for one in (book, first))
                raise ValueError(
                    f"an example of {argument}[{name!r}] has {shape}, but one of {self.names[0]!r} has {wanted}"
                )

    def __len__(self) -> int:
        return len(self.books)

    def require_fit(self, net: AnyNetwork, weights: Array, argument: str) -> None:
        for name, book in zip(self.names, self.books, strict=True):
            try:
                _native.check_query(network_handle(net), weights, data_handle(book), True)
            except ValueError as error:
                raise ValueError(f"{argument}[{name!r}]: {error}") from None
            require_scored(net, book, f"{argument}[{name!r}]")

    def end_to_end(self, values: PerBook, name: str) -> Array:
        """One number an example, from a vector for each book."""
        if isinstance(values, Mapping):
            by_name = {str(key): each for key, each in values.items()}
            if sorted(by_name) != sorted(self.names):
                raise ValueError(f"{name} has the books {list(by_name)}, but needs one for each of {self.names}")
            values = [by_name[book] for book in self.names]
        if not isinstance(values, Sized) or len(values) != len(self):
            raise ValueError(
                f"{name} must have a vector for each of {len(self)} books, got {_convert.describe(values)}"
            )
        vectors = [_convert.numbers(each, f"{name}[{book!r}]") for book, each in zip(self.names, values, strict=True)]
        for book, size, vector in zip(self.names, self.sizes, vectors, strict=True):
            if vector.shape != (size,):
                raise ValueError(f"{name}[{book!r}] has shape {vector.shape}, but the book has {size} examples")
        return np.concatenate(vectors)

    def has_classes(self, net: AnyNetwork, weights: Array) -> bool:
        """Whether the network's answers can be right or wrong, as opposed to near or far."""
        return _native.check_query(network_handle(net), weights, data_handle(self.books[0]), True)

    @cached_property
    def data(self) -> Dataset:
        return joined(self.books)
