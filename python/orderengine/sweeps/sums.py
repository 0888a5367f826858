"""Sums whose order is fixed by the problem, so that neither sharding nor a library's version changes a bit."""

from __future__ import annotations

import functools
import hashlib
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from .._convert import Array
from .._network import MLP
from .._queries import predict

PROJECTED_COLUMNS = 2048


def project(rows: Array, healthy: Array, size: int, seed: int, threads: int | None) -> Array:
    """`rows` times a matrix of uniform entries with variance 1 / size. The engine's products have a fixed order."""
    total = np.zeros((len(rows), size))
    for first in range(0, rows.shape[1], PROJECTED_COLUMNS):
        columns = np.where(healthy[:, np.newaxis], rows[:, first : first + PROJECTED_COLUMNS], 0)
        layer = MLP([columns.shape[1], size], loss="mse", bias=False)
        key = hashlib.sha256(f"projection {seed} {first}".encode()).digest()
        matrix = layer.init(int.from_bytes(key[:8], "little"))
        product = predict(layer, matrix, columns, dtype=rows.dtype, backend="cpu", threads=threads, progress=False)
        total += product[0].astype(np.float64) * math.sqrt(3 * columns.shape[1] / size)
    total[~healthy] = np.nan
    return total.astype(rows.dtype)


class Moments(NamedTuple):
    """The number of `runs`, their `mean` and their sum of squared deviations. All have the same number of axes."""

    runs: Array
    mean: Array
    squares: Array

    def part(self, index: int | slice) -> Moments:
        return Moments(*(array[index] for array in self))

    def joined(self, later: Moments) -> Moments:
        runs = self.runs + later.runs
        gap, share = later.mean - self.mean, later.runs / np.maximum(runs, 1)
        return Moments(runs, self.mean + gap * share, self.squares + later.squares + gap * gap * (self.runs * share))


Nodes: TypeAlias = dict[tuple[int, int], Moments]  # by first run and length, with NaN runs where one is unknown


def _either(first: Moments, second: Moments) -> Moments:
    return Moments(*(np.where(np.isnan(first.runs), *pair[::-1]) for pair in zip(first, second, strict=True)))


def merged(first: Nodes, second: Nodes) -> Nodes:
    return first | {span: _either(first[span], node) if span in first else node for span, node in second.items()}


def is_node(start: int, length: int, runs: int) -> bool:
    """Whether the tree over so many runs has a node for these."""
    if start < 0 or start + length > runs or start % (1 << (length - 1).bit_length()):
        return False
    return length.bit_count() == 1 or start + length == runs


def piece_spans(length: int) -> list[tuple[int, int]]:
    """The first run and the length of each power of two that so many runs are made of, from the largest down."""
    sizes = [1 << bit for bit in reversed(range(length.bit_length())) if length >> bit & 1]
    return list(zip(itertools.accumulate(sizes, initial=0), sizes, strict=False))


@dataclass(frozen=True, eq=False)
class Tree:
    """Joins neighbours along the first axis until one is left.

    Attributes:
        counts: 1 for a healthy run, 0 for one that diverged, and NaN for one whose delta isn't at hand.
        known: Nodes that were worked out before.
    """

    deltas: Array
    counts: Array
    known: Nodes

    def whole_and_pieces(self) -> tuple[Moments, list[Moments]]:
        spans = piece_spans(len(self.counts))
        pieces = [self._full(*span) for span in spans]
        whole = pieces[-1]
        for (start, _), piece in zip(spans[-2::-1], pieces[-2::-1], strict=True):
            whole = self._or_known(start, len(self.counts) - start, piece.joined(whole))
        return whole, pieces

    def _or_known(self, start: int, length: int, node: Moments) -> Moments:
        return _either(self.known[start, length], node) if (start, length) in self.known else node

    def _full(self, start: int, length: int) -> Moments:
        """Over a power of two."""
        if (node := self.known.get((start, length))) is not None and not np.isnan(node.runs).any():
            return node
        if any(start <= first < start + length and size < length for first, size in self.known):
            half = length // 2
            return self._or_known(start, length, self._full(start, half).joined(self._full(start + half, half)))
        counts = self.counts[start : start + length, ..., np.newaxis]
        mean = np.where(counts == 1, self.deltas[start : start + length], 0).astype(np.float64)
        level = Moments(counts, mean, np.broadcast_to(0.0, mean.shape))
        while len(level.runs) > 1:
            level = level.part(slice(0, None, 2)).joined(level.part(slice(1, None, 2)))
        return self._or_known(start, length, level.part(0))


def join_shards(shards: Iterable[Moments]) -> Moments:
    """The rest of the same tree, from shards whose length is a power of two."""
    pending: list[Moments] = []
    for number, node in enumerate(shards, 1):
        pending.append(node)
        for _ in range((number & -number).bit_length() - 1):
            pending[-2:] = [pending[-2].joined(pending[-1])]
    return functools.reduce(lambda later, earlier: earlier.joined(later), reversed(pending))
