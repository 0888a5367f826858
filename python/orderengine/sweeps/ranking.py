"""A store's best and worst runs."""

from __future__ import annotations

import numpy as np

from .._convert import Array
from .design import Design
from .grid import cells
from .store import SweepStore


def measure_of(store: SweepStore) -> str:
    """The variable that ranks its runs."""
    stored: str | None = store.description["keep"]["rank_by"]
    return stored or ("final_loss" if store.description["held_out"] is None else "held_out_loss")


def sign_of(measure: str) -> int:
    """Times which lower is better."""
    return -1 if measure == "held_out_accuracy" else 1


def extremes(
    store: SweepStore, design: Design, count: int, *, worst: bool = False, at: dict[int, int] | None = None
) -> tuple[Array, Array]:
    """The scores and `(axes, runs)` positions of the best healthy runs. The earlier cell wins a tie.

    Args:
        at: Positions along some axes, to which the runs must keep.
    """
    measure = measure_of(store)
    sign = sign_of(measure) * (-1 if worst else 1)
    scores, positions = np.empty(0), np.empty((len(store.axes), 0), np.int64)
    for block in store.grid.blocks_at(at or {}):
        more = store.read(measure, block).ravel()
        usable = ~np.isnan(more) & (store.read("diverged_at", block).ravel() == -1)
        usable &= ~design.repeats(cells(block))
        if len(scores) == count:
            usable &= sign * more <= sign * scores[-1]
        scores, positions = np.append(scores, more[usable]), np.hstack([positions, cells(block)[:, usable]])
        chosen = np.lexsort([*positions[::-1], sign * scores])[:count]
        scores, positions = scores[chosen], positions[:, chosen]
    return scores, positions
