"""The pieces of a lazy order, field for field as in the C API's `oe_order_part`."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _convert
from ._convert import Array

PER_RUN = ("indices", "sequence", "seeds", "left_out", "left_out_ranks", "rank_seeds")


class Kind(IntEnum):
    ARRAY = 0
    BLOCKS = 1
    ALTERNATING = 2


class Shuffle(IntEnum):
    NONE = 0
    EACH_EPOCH = 1
    ONCE = 2
    WITH_REPLACEMENT = 3


class Part(NamedTuple):
    kind: Kind
    indices: Array | None = None
    sizes: Array | None = None
    sequence: Array | None = None
    padded_as: Array | None = None
    block_length: int = 1
    epochs: int = 1
    first_epoch: int = 0
    shuffle: Shuffle = Shuffle.NONE
    draws: int = 0
    seeds: Array | None = None
    left_out: Array | None = None
    left_out_ranks: Array | None = None
    rank_seeds: Array | None = None

    def select(self, runs: Array) -> Part:
        """This part for the given runs. What all runs share stays shared."""
        per_run: dict[str, Any] = {name: getattr(self, name) for name in PER_RUN}
        chosen = {name: rows[runs] for name, rows in per_run.items() if rows is not None and len(rows) > 1}
        if self.sequence is not None and self.padded_as is None:  # so that no run's step numbers shift
            rows = np.sort(self.sequence)
            # These sort as the rows do, and unique(axis=0) is slow on long ones.
            as_bytes = np.ascontiguousarray(rows, ">u4").view(f"V{4 * rows.shape[1]}")
            chosen["padded_as"] = rows[np.unique(as_bytes, return_index=True)[1]]
        return self._replace(**chosen)

    def __str__(self) -> str:
        if self.sizes is None:
            assert self.indices is not None
            return f"array of length {self.indices.shape[1]}"
        what = f"{self.sizes[0]} examples" if len(self.sizes) == 1 else f"{len(self.sizes)} books"
        if self.kind is Kind.ALTERNATING:
            what += f" alternating every {self.block_length}"
        how = ("in sequence", "shuffled", "shuffled once", "with replacement")[self.shuffle]
        less = "" if self.left_out is None and self.left_out_ranks is None else ", some left out"
        return f"{what} {how}, " + (f"{self.draws} draws" if self.draws else f"epochs={self.epochs}") + less


def index_matrix(value: ArrayLike, name: str, columns: str) -> Array:
    return _convert.matrix(_convert.numbers(value, name, booleans=False), name, columns)
