"""The product of a sweep's axes, and its division into shards."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

Block: TypeAlias = tuple[slice, ...]


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def block_shape(block: Block) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in block)


@dataclass(frozen=True)
class Grid:
    """Cells of a `shape`, in blocks of `shard` that are numbered in C order."""

    shape: tuple[int, ...]
    shard: tuple[int, ...]

    @classmethod
    def divide(cls, shape: tuple[int, ...], most: int, reduced: int | None = None, apart: Container[int] = ()) -> Grid:
        """Shards of at most `most` cells, filled from the last axis.

        Args:
            reduced: An axis to fill first. It is cut at a power of two, where the tree of its sums has a node.
            apart: The axes whose cells can't share a shard.
        """
        shard = [1] * len(shape)
        for axis in sorted(range(len(shape)), key=lambda axis: (axis != reduced, -axis)):
            if axis in apart:
                continue
            if shape[axis] <= most:
                shard[axis] = shape[axis]
            elif axis == reduced:
                shard[axis] = 1 << (most.bit_length() - 1)
            else:
                shard[axis] = ceil_div(shape[axis], ceil_div(shape[axis], most))
            most = most // shard[axis] if shard[axis] == shape[axis] else 1
        return cls(shape, tuple(shard))

    @property
    def counts(self) -> tuple[int, ...]:
        """The shards along each axis."""
        return tuple(map(ceil_div, self.shape, self.shard))

    @property
    def runs(self) -> int:
        return math.prod(self.shape)

    @property
    def shard_runs(self) -> int:
        return math.prod(self.shard)

    def __len__(self) -> int:
        return math.prod(self.counts)

    def __iter__(self) -> Iterator[Block]:
        return map(self.block, range(len(self)))

    def blocks_at(self, at: Mapping[int, int]) -> Iterator[Block]:
        """Each shard's share of the cells that are at these positions along some axes."""
        spans = [
            [slice(at[axis], at[axis] + 1)]
            if axis in at
            else [slice(first, min(first + side, length)) for first in range(0, length, side)]
            for axis, (side, length) in enumerate(zip(self.shard, self.shape, strict=True))
        ]
        return itertools.product(*spans)

    def position(self, shard: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(shard, self.counts)))

    def block(self, shard: int) -> Block:
        sides = zip(self.position(shard), self.shard, self.shape, strict=True)
        return tuple(slice(place * side, min((place + 1) * side, length)) for place, side, length in sides)


def cells(block: Block) -> np.ndarray[tuple[int, int], np.dtype[np.int64]]:
    """`(axes, runs)`: the position of each of a block's runs, in C order."""
    shape = block_shape(block)
    starts = np.array([span.start for span in block], np.int64)
    return np.indices(shape, np.int64).reshape(len(shape), math.prod(shape)) + starts[:, np.newaxis]
