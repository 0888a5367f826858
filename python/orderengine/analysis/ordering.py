"""The best or worst order of more books than can be read in every order."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _convert, orders
from .._convert import Array, Seeds
from .._execution import Execution, Progress
from .._network import AnyNetwork, network_handle
from .._optimizer_base import Optimizer
from .intervals import with_bootstrap
from .order_search import search
from .reading_setup import progress_by_book, reader_of, starting_weights
from .readings import THEN, Reached, Reader, Reading
from .shelf import AnyBook, Books, PerBook, Shelf, as_book

if TYPE_CHECKING:
    import xarray

_BYTES_KEPT = 1 << 30
_COPIES = 4  # of a run's weights, with its moments
_ARMS = "found", "given", "random"


def best_order(
    net: AnyNetwork,
    books: Books,
    *,
    target: AnyBook,
    budget: int,
    optimizer: Optimizer,
    carry_optimizer: bool,
    worst: bool = False,
    seeds: Seeds = range(4),
    fresh_seeds: Seeds = range(1000, 1016),
    init: ArrayLike | None = None,
    init_scheme: str = "pytorch",
    batch_size: int = 1,
    epochs: int = 1,
    label_smoothing: float = 0,
    example_weights: PerBook | None = None,
    dtype: DTypeLike = "float32",
    backend: str = "auto",
    threads: int | None = None,
    progress: Progress = None,
) -> xarray.Dataset:
    """Searches for the order of the books after which the target's loss is lowest. Other arguments are `commute`'s.

    Args:
        budget: In readings of one book, each by all of `seeds`. An order costs only the books after a prefix that has
            been read before.
        worst: Look for the highest loss. Either way, an order on which a seed diverges is passed over.
        seeds: The search is on their mean loss.
        fresh_seeds: Others, which then read three orders outside the budget, so that luck isn't taken for a good order.
        init: One row of weights for all seeds.

    Returns:
        `order`: the books' names by position. `search_loss`: its loss on `seeds`, which flatters it. `loss`: by arm and
        fresh seed, for the order found, the one given and a random one for each seed. `gain`: the random order's loss
        less that of the one found. Both have a `_summary` with a 95% interval. `tried_loss`: of each order tried, in
        turn. The attribute `spent` counts the search's readings.
    """
    given = dict(locals())
    import xarray  # noqa: PLC0415

    network_handle(net)
    shelf = Shelf(books)
    scored = Shelf({"target": as_book(target, "target")}, "target", fewest=1, like=shelf.data)
    count, sign = len(shelf), -1 if _convert.flag(worst, "worst") else 1
    if (budget := _convert.integer(budget, "budget", 1)) < count:
        raise ValueError(f"budget is {budget}, but one order of {count} books costs {count} readings")
    keys, fresh = _convert.seed_array(seeds, "seeds"), _convert.seed_array(fresh_seeds, "fresh_seeds")
    if len(shared := np.intersect1d(keys, fresh)):
        raise ValueError(f"the seed {shared[0]} is among both seeds and fresh_seeds; give fresh_seeds others")
    if init is not None and len(_convert.matrix(init, "init", "P")) != 1:
        raise ValueError(f"init has shape {np.shape(init)}, but the fresh seeds need it too, so it must be one row")
    start, fresh_start = (starting_weights(net, init, init_scheme, each, dtype) for each in (keys, fresh))
    for argument, checked in (("books", shelf), ("target", scored)):
        checked.require_fit(net, start[:1], argument)
    reader = reader_of(given, shelf)

    def losses(weights: Array) -> Array:
        return reader.training.evaluate(weights, scored.data).loss

    call = Execution("searching", progress=progress)
    with call:
        reader.next_progress = progress_by_book(call.listener, budget + len(_ARMS) * count)
        trials = _Trials(reader, Reached.nothing_read(start, keys), keys, lambda weights: sign * losses(weights))
        search(trials, count, budget)
        found = trials.best()
        if math.isinf(trials.losses[found]):
            raise ValueError(f"training diverged on all {len(trials.losses)} orders that were tried; lower the rate")
        arms = np.broadcast_arrays(found, range(count), orders.shuffled(count, seeds=fresh).to_array(1))
        loss = np.array([losses(reader.read_each(readings, fresh_start, fresh)) for readings in arms])

    tried = sign * np.array(list(trials.losses.values()))
    result = xarray.Dataset(
        {
            "order": ("position", [shelf.names[book] for book in found]),
            "search_loss": sign * trials.losses[found],
            "loss": (("arm", "seed"), loss),
            "gain": ("seed", loss[2] - loss[0]),
            "tried_loss": ("tried", np.where(np.isfinite(tried), tried, np.nan)),
        },
        coords={
            "arm": list(_ARMS),
            "seed": fresh,
            "tried": [THEN.join(shelf.names[book] for book in reading) for reading in trials.losses],
        },
        attrs={"optimizer": repr(optimizer), "carry_optimizer": int(reader.carries_optimizer), "spent": trials.spent},
    )
    return with_bootstrap(result)


@dataclass
class _Trials:
    """Trains orders from their longest kept prefix. The prefixes used last are kept, and the best order's always."""

    reader: Reader
    start: Reached
    seeds: Array
    score: Callable[[Array], Array]
    losses: dict[Reading, float] = field(default_factory=dict)
    spent: int = 0
    _kept: dict[Reading, Reached] = field(default_factory=dict)

    def cost(self, reading: Reading) -> int:
        known = 0
        while reading[: known + 1] in self._kept:  # never a whole order
            known += 1
        return len(reading) - known

    def make(self, reading: Reading) -> None:
        known = len(reading) - self.cost(reading)
        reached = self._kept.get(reading[:known], self.start)
        for place in range(known, len(reading)):
            reached = self.reader.read_on(reached, np.array([0]), np.array([reading[place]]), self.seeds)
            self._kept[reading[: place + 1]] = reached
        del self._kept[reading]
        self.spent += len(reading) - known
        losses = self.score(reached.weights[0])
        self.losses[reading] = math.fsum(losses / len(losses)) if np.isfinite(losses).all() else math.inf
        for used in (reading, self.best()):
            for prefix in (used[:length] for length in range(len(used) - 1, 0, -1)):
                self._kept[prefix] = self._kept.pop(prefix)
        while len(self._kept) > max(len(reading), _BYTES_KEPT // (_COPIES * reached.weights.nbytes)):
            del self._kept[next(iter(self._kept))]

    def best(self) -> Reading:
        return min(self.losses, key=self.losses.__getitem__)
