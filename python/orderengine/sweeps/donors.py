"""What a growing sweep takes over from a store that holds some of its cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._convert import Array
from . import sums
from .embedding import Embedding
from .grid import Block, block_shape
from .layout import FINISHED, PARTIAL, TAIL, spliced
from .location import Location
from .store import SweepStore


class Gift(NamedTuple):
    """`has` picks among a block's cells in C order, and `rows` has a row for each that it picks."""

    has: Array
    rows: dict[str, Array]
    nodes: sums.Nodes


@dataclass(frozen=True, eq=False)
class Donor:
    """A store, where its cells lie in the larger design, and which of its shards are finished."""

    location: Location
    fingerprint: str
    embedding: Embedding
    finished: Array

    @classmethod
    def of(cls, store: SweepStore, embedding: Embedding) -> Donor:
        finished = np.ones(len(store.grid), bool)
        finished[store.missing_shards()] = False
        return cls(store.location, store.attributes["fingerprint"], embedding, finished.reshape(store.grid.counts))

    @cached_property
    def store(self) -> SweepStore:
        store = SweepStore.open(self.location)
        if store.attributes["fingerprint"] != self.fingerprint:
            raise ValueError(f"{self.location} has changed while this sweep grew from it")
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        return Donor, tuple(getattr(self, field.name) for field in fields(self))

    def gift(self, block: Block, net: int, summed: int | None = None) -> Gift | None:
        """For a block of the larger design, whose network is `net`. The nodes are of sums along the axis `summed`."""
        places = [each[span] for each, span in zip(self.embedding.places, block, strict=True)]
        if not all((each >= 0).any() for each in places):
            return None
        store, own_net = self.store, int(self.embedding.nets[net])
        picks = [each[each >= 0] for each in places]
        has = np.zeros(block_shape(block), bool)
        done = self._are_finished(picks)
        has[np.ix_(*(each >= 0 for each in places))] = done
        if not done.any():
            return None
        kept = (name for name in store.shard_names(own_net) if name not in (FINISHED, *PARTIAL, *TAIL))
        rows = {name: self._read(store.name_for(name, own_net), picks)[done] for name in kept}
        return Gift(has.ravel(), rows, {} if summed is None else dict(self._nodes(places, own_net, summed)))

    def _are_finished(self, picks: list[Array]) -> Array:
        sides = dict(zip(self.store.axes, self.store.grid.shard, strict=True))
        spread = dict(zip(self.embedding.axes, np.ix_(*picks), strict=True))
        done = self.finished[tuple(spread[axis] // side for axis, side in sides.items())]
        return np.broadcast_to(done, tuple(map(len, picks)))

    def _read(self, name: str, picks: list[Array]) -> Array:
        """Along the larger design's axes, and then the array's own."""
        dims, axes = self.store.dims(name), self.embedding.axes
        chosen = dict(zip(axes, picks, strict=True))
        values = self.store.read(name, tuple(_index(chosen[dim]) if dim in chosen else slice(None) for dim in dims))
        shared = [dims.index(axis) for axis in axes if axis in dims]
        values = np.moveaxis(values, shared, range(len(shared)))
        values = np.expand_dims(values, [place for place, axis in enumerate(axes) if axis not in dims])
        return np.broadcast_to(values, (*map(len, picks), *values.shape[len(axes) :]))

    def _nodes(self, places: list[Array], net: int, axis: int) -> Iterator[tuple[tuple[int, int], sums.Moments]]:
        """Those of the store's sums that are nodes of the block's tree too."""
        store, along = self.store, places[axis]
        own = store.axes.index(str(self.embedding.axes[axis]))
        side, picks = store.grid.shard[own], [each[each >= 0] for each in places]
        for shard in np.unique(picks[axis] // side).tolist():
            first = shard * side
            length = min(side, store.grid.shape[own] - first)
            spans: dict[tuple[int, int], int | None] = {(0, length): None}
            if length.bit_count() > 1 and TAIL[0] in store.shard_names(net):
                spans |= {span: piece for piece, span in enumerate(sums.piece_spans(length))}
            done = self._are_finished(list(spliced(tuple(picks), axis, np.array([first]))))
            for (offset, size), piece in spans.items():
                start = int(np.argmax(along == first + offset))
                is_whole = np.array_equal(along[start : start + size], first + offset + np.arange(size))
                if is_whole and sums.is_node(start, size, len(along)):
                    yield (start, size), self._node(places, net, axis, shard, piece, done)

    def _node(
        self, places: list[Array], net: int, axis: int, shard: int, piece: int | None, done: Array
    ) -> sums.Moments:
        places = list(spliced(tuple(places), axis, np.array([shard])))
        arrays = []
        for name in PARTIAL if piece is None else TAIL:
            values = self._read(self.store.name_for(name, net), [each[each >= 0] for each in places])
            values = values if piece is None else values[..., piece, :]
            spread = np.full((*map(len, places), values.shape[-1]), np.nan)
            spread[np.ix_(*(each >= 0 for each in places))] = np.where(done[..., np.newaxis], values, np.nan)
            arrays.append(spread.squeeze(axis))
        return sums.Moments(*arrays)


def _index(positions: Array) -> Array | slice:
    """Zarr reads a slice much faster."""
    return slice(int(positions[0]), int(positions[-1]) + 1) if (np.diff(positions) == 1).all() else positions
